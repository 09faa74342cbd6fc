#pragma once

#include <algorithm>
#include <span>

#include "sfumato/backend/cpu/simd/multiply.h"

namespace sfumato::cpu::simd {

/// Fetches a list of `Upcoming` at an even pace.
struct Prefetcher {
  /// It is through after `steps` calls of `advance`.
  Prefetcher(std::span<const void* const> upcoming, int64_t steps)
      : next(upcoming.data()),
        end(next + upcoming.size()),
        pace(upcoming.empty() ? 0 : (std::ssize(upcoming) + steps - 1) / steps) {}

  [[gnu::always_inline]] void advance() {
    for (const auto* stop = next + std::min(pace, end - next); next < stop; ++next) {
      __builtin_prefetch(*next, 0, 2);
      __builtin_prefetch(static_cast<const char*>(*next) + kPrefetchBytes / 2, 0, 2);
    }
  }

  const void* const* next;
  const void* const* end;
  int64_t pace;
};

}  // namespace sfumato::cpu::simd
