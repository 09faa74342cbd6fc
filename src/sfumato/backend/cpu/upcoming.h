#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "sfumato/backend/cpu/simd/multiply.h"

namespace sfumato::cpu {

/// Lists memory that is needed soon, for the matrix kernel to fetch while it computes. What does
/// not fit the list is left to the hardware.
class Upcoming {
 public:
  static constexpr int64_t kCapacity = 8192;

  explicit Upcoming(const void** entries) : entries_(entries) {}

  void add(const void* start, int64_t bytes) {
    const int64_t count =
        std::min((bytes + simd::kPrefetchBytes - 1) / simd::kPrefetchBytes, kCapacity - count_);
    const void** entries = entries_ + std::exchange(count_, count_ + count);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      entries[i] = static_cast<const std::byte*>(start) + i * simd::kPrefetchBytes;
    }
  }

  /// An even share of what is left, for the first of `products` products.
  std::span<const void* const> take(int64_t products = 1) {
    const std::span share(entries_ + taken_, (count_ - taken_) / products);
    taken_ += std::ssize(share);
    if (taken_ == count_) taken_ = count_ = 0;
    return share;
  }

 private:
  const void** entries_;
  int64_t count_ = 0;
  int64_t taken_ = 0;
};

}  // namespace sfumato::cpu
