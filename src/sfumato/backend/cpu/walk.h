#pragma once

#include <algorithm>
#include <array>

#include "sfumato/core/layout.h"

namespace sfumato::cpu {

/// Reads a strided tensor as one sequence, which takes its axes in a given order.
class Walk {
 public:
  static constexpr int kMostAxes = 16;

  Walk(DType dtype, const Shape& shape, const Strides& strides, const Axes& order);

  /// Whether the sequence lies in memory as it is.
  bool is_dense() const { return axes_ == 1 && (strides_[0] == 1 || lengths_[0] == 1); }

  /// After how many elements the sequence repeats itself, if it is one value or one row throughout.
  std::optional<int64_t> period() const {
    if (axes_ == 1 && strides_[0] == 0) return 1;
    return axes_ == 2 && strides_[1] == 0 ? std::optional(lengths_[0]) : std::nullopt;
  }

  /// Copies the elements [start, start + count).
  void copy(const std::byte* source, int64_t start, int64_t count, std::byte* target) const;

  /// The same, converting them.
  void read(const std::byte* source, int64_t start, int64_t count, float* target) const;

 private:
  /// Calls `visit(offset, runs, done)` for the runs along the innermost axis, several at a time.
  template <class Visit>
  void for_all_runs(int64_t start, int64_t count, const Visit& visit) const;

  DType dtype_;
  int64_t element_size_;
  int axes_ = 0;  ///< Neighbours that one stride describes are merged. The innermost comes first.
  std::array<int64_t, kMostAxes> lengths_{};
  std::array<int64_t, kMostAxes> strides_{};
};

}  // namespace sfumato::cpu
