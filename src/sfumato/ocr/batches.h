#pragma once

#include <mutex>
#include <set>

#include "sfumato/core/tensor.h"
#include "sfumato/ocr/word_data.h"
#include "sfumato/train/data/batch_order.h"

namespace sfumato::ocr {

/// The batches of a training run: pictures, targets, and the keys for dropout. Where several
/// processes train, each makes only its own rows.
class Batches {
 public:
  /// `data` must outlive it.
  Batches(const WordData& data, AbinetConfig model, int64_t size, double augmentation,
          uint64_t seed);

  TensorTypes types() const;

  /// One thread may call it at a time.
  Tensors operator()(int64_t number);

  /// A picture that was not tried beforehand may be damaged. It gives way to the next, and this
  /// tells of each such picture once.
  std::vector<std::string> take_notes();

 private:
  /// Moves `sample` on to the one that it gives.
  Image sound_picture(int64_t& sample);

  const WordData& data_;
  AbinetConfig model_;
  int64_t size_;
  double augmentation_;
  uint64_t seed_;
  int64_t first_row_;
  int64_t rows_;
  BatchOrder order_;
  std::set<int64_t> damaged_;
  std::mutex mutex_;  ///< For the notes.
  std::vector<std::string> notes_;
};

}  // namespace sfumato::ocr
