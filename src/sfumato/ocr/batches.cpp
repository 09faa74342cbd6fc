#include "sfumato/ocr/batches.h"

#include <algorithm>

#include "sfumato/models/abinet.h"
#include "sfumato/ocr/augmentation.h"
#include "sfumato/ocr/pictures.h"
#include "sfumato/ops/random.h"
#include "sfumato/train/parallel/process_group.h"

namespace sfumato::ocr {

Batches::Batches(const WordData& data, AbinetConfig model, int64_t size, double augmentation,
                 uint64_t seed)
    : data_(data),
      model_(std::move(model)),
      size_(size),
      augmentation_(augmentation),
      seed_(seed),
      first_row_(ProcessGroup::world().rows_of(size).first),
      rows_(ProcessGroup::world().rows_of(size).count),
      order_(data.size(), model_.size, size, seed) {
  order_(0);  // Its tables are then in the process, when that is measured for the memory plan.
}

TensorTypes Batches::types() const {
  return {model_.input_type(rows_),
          {DType::I64, {rows_, model_.positions()}},
          {DType::I64, {rows_, 2}}};
}

Tensors Batches::operator()(int64_t number) {
  const std::vector<size_t> samples = order_(number).images;
  const int64_t first = number * size_ + first_row_;
  std::vector<Image> pictures;
  std::vector<int64_t> targets;
  for (int64_t row = 0; row < rows_; ++row) {
    auto sample = static_cast<int64_t>(samples[first_row_ + row]);
    pictures.push_back(
        augment(sound_picture(sample), model_.size, augmentation_, seed_, first + row));
    std::ranges::copy(data_.spelling(sample), std::back_inserter(targets));
    targets.push_back(Alphabet::kEnd);
    targets.resize((row + 1) * model_.positions(), Abinet::kNoTarget);
  }
  return {to_tensor(pictures), Tensor::from(targets, {rows_, model_.positions()}),
          sample_keys(seed_, first, rows_)};
}

Image Batches::sound_picture(int64_t& sample) {
  // More than a stray file or two: a disk has gone, or the data were changed.
  constexpr int kMostInARow = 8;
  for (int tries = 1;; ++tries, sample = (sample + 1) % data_.size()) {
    try {
      return data_.picture(sample);
    } catch (const Error& error) {
      if (tries == kMostInARow || data_.size() <= WordData::kTriedForTraining) throw;
      if (!damaged_.insert(sample).second) continue;
      const std::scoped_lock lock(mutex_);
      notes_.push_back(fmt::format("{}. The next sample takes its place.", error.what()));
    }
  }
}

std::vector<std::string> Batches::take_notes() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(notes_, {});
}

}  // namespace sfumato::ocr
