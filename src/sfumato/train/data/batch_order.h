#pragma once

#include <cstdint>
#include <vector>

#include "sfumato/train/data/buckets.h"
#include "sfumato/train/data/dataset.h"

namespace sfumato {

/// Which images make each batch, as a pure function of the seed and the batch's number.
///
/// A batch is always full and from one bucket. Where a bucket's images do not fill its last batch,
/// the batch borrows from the next epoch, so over a run each image counts exactly as its repeats
/// say.
class BatchOrder {
 public:
  struct Batch {
    ImageSize size;
    std::vector<size_t> images;  ///< Indices into Dataset::images.
    int64_t epoch = 0;
  };

  BatchOrder(const Dataset& dataset, const Buckets& buckets, int64_t batch_size, uint64_t seed);

  /// For `count` images that are all brought to one size.
  BatchOrder(int64_t count, ImageSize size, int64_t batch_size, uint64_t seed);

  /// The buckets that hold images, and so need a plan.
  std::vector<ImageSize> sizes() const;

  /// Batch `number`, from 0. Any may be asked for; in sequence each takes constant time on average.
  /// One thread may call it at a time.
  Batch operator()(int64_t number);

 private:
  /// A bucket's images as an endless stream: one shuffled pass over them after another.
  struct Stream {
    ImageSize size;
    std::vector<size_t> images;  ///< Each as often as it repeats.
    int64_t pass = -1;
    std::vector<size_t> shuffled;  ///< For `pass`.
  };
  /// A batch, as a place in a stream.
  struct Slot {
    size_t stream;
    int64_t start;
  };

  int64_t batches_before(int64_t epoch, const Stream& stream) const;
  int64_t batches_before(int64_t epoch) const;
  void enter_epoch_of(int64_t number);
  size_t image_at(size_t stream, int64_t position);

  int64_t batch_size_;
  uint64_t seed_;
  std::vector<Stream> streams_;
  int64_t epoch_ = 0;
  int64_t epoch_start_ = 0;
  std::vector<Slot> slots_;  ///< The batches of `epoch_`.
};

}  // namespace sfumato
