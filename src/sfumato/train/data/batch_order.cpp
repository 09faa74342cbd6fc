#include "sfumato/train/data/batch_order.h"

#include <map>
#include <numeric>
#include <random>
#include <utility>

#include "sfumato/core/error.h"

namespace sfumato {
namespace {

/// Fisher and Yates' shuffle. The standard fixes the bits of this engine and of seed_seq, but not
/// those of std::shuffle or of any distribution.
template <class T>
void shuffle(std::vector<T>& items, uint64_t seed, uint64_t list, uint64_t round) {
  std::seed_seq key = {seed, seed >> 32, list, round, round >> 32};
  std::mt19937_64 engine(key);
  for (size_t count = items.size(); count > 1; --count) {
    std::swap(items[count - 1], items[engine() % count]);
  }
}

}  // namespace

BatchOrder::BatchOrder(const Dataset& dataset, const Buckets& buckets, int64_t batch_size,
                       uint64_t seed)
    : batch_size_(batch_size), seed_(seed) {
  require(batch_size > 0 && !dataset.images.empty(), "{} images make no batches of {}",
          dataset.images.size(), batch_size);
  std::map<ImageSize, std::vector<size_t>> members;
  for (size_t i = 0; i < dataset.images.size(); ++i) {
    std::vector<size_t>& bucket = members[buckets.nearest(dataset.images[i].size)];
    bucket.insert(bucket.end(), dataset.images[i].repeats, i);
  }
  for (auto& [size, images] : members) streams_.push_back({size, std::move(images)});
}

BatchOrder::BatchOrder(int64_t count, ImageSize size, int64_t batch_size, uint64_t seed)
    : batch_size_(batch_size), seed_(seed) {
  require(batch_size > 0 && count > 0, "{} images make no batches of {}", count, batch_size);
  std::vector<size_t>& images = streams_.emplace_back(size, std::vector<size_t>(count)).images;
  std::iota(images.begin(), images.end(), 0);
}

std::vector<ImageSize> BatchOrder::sizes() const {
  std::vector<ImageSize> sizes;
  sizes.reserve(streams_.size());
  for (const Stream& stream : streams_) sizes.push_back(stream.size);
  return sizes;
}

int64_t BatchOrder::batches_before(int64_t epoch, const Stream& stream) const {
  return (epoch * std::ssize(stream.images) + batch_size_ - 1) / batch_size_;
}

int64_t BatchOrder::batches_before(int64_t epoch) const {
  int64_t count = 0;
  for (const Stream& stream : streams_) count += batches_before(epoch, stream);
  return count;
}

void BatchOrder::enter_epoch_of(int64_t number) {
  // An epoch takes its length in batches to within one for each stream, so this estimate, which is
  // never too low, needs few corrections.
  int64_t epoch_images = 0;
  for (const Stream& stream : streams_) epoch_images += std::ssize(stream.images);
  epoch_ = number * batch_size_ / epoch_images;
  while (batches_before(epoch_) > number) --epoch_;
  epoch_start_ = batches_before(epoch_);

  slots_.clear();
  for (size_t i = 0; i < streams_.size(); ++i) {
    const int64_t end = batches_before(epoch_ + 1, streams_[i]);
    for (int64_t batch = batches_before(epoch_, streams_[i]); batch < end; ++batch) {
      slots_.push_back({i, batch * batch_size_});
    }
  }
  shuffle(slots_, seed_, streams_.size(), epoch_);
}

size_t BatchOrder::image_at(size_t stream, int64_t position) {
  Stream& source = streams_[stream];
  const int64_t pass = position / std::ssize(source.images);
  if (pass != source.pass) {
    source.pass = pass;
    source.shuffled = source.images;
    shuffle(source.shuffled, seed_, stream, pass);
  }
  return source.shuffled[position % std::ssize(source.images)];
}

BatchOrder::Batch BatchOrder::operator()(int64_t number) {
  require(number >= 0, "there is no batch {}", number);
  if (number < epoch_start_ || number >= epoch_start_ + std::ssize(slots_)) enter_epoch_of(number);
  const auto [stream, start] = slots_[number - epoch_start_];
  Batch batch = {.size = streams_[stream].size, .epoch = epoch_};
  for (int64_t i = 0; i < batch_size_; ++i) batch.images.push_back(image_at(stream, start + i));
  return batch;
}

}  // namespace sfumato
