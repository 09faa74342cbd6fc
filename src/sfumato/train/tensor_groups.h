#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "sfumato/core/tensor.h"

namespace sfumato {

/// A group holds at most this much, unless one tensor alone holds more.
inline constexpr int64_t kGroupBytes = int64_t{4} << 20;

/// Cuts a list into groups of neighbours, each as [begin, end), so that small tensors are handled
/// together and large ones a few at a time.
inline std::vector<std::pair<size_t, size_t>> tensor_groups(const TensorTypes& types) {
  std::vector<std::pair<size_t, size_t>> groups;
  for (size_t begin = 0, end = 0; begin < types.size(); begin = end) {
    for (int64_t bytes = 0; end < types.size(); ++end) {
      bytes += types[end].bytes();
      if (bytes > kGroupBytes && end > begin) break;
    }
    groups.emplace_back(begin, end);
  }
  return groups;
}

}  // namespace sfumato
