#pragma once

#include "sfumato/backend/cpu/threads.h"

namespace sfumato::cpu {

/// A product cut into tasks: blocks of rows, times parts of the panels. Each task packs its own
/// rows and fetches its own panels, so every cut one way repeats the work of the other.
struct Grid {
  struct Products {
    int64_t rows;
    int64_t panels;
    int64_t depth;
    int64_t most_rows;  ///< Of a block.
    int64_t count = 1;
  };

  /// The one with which these threads should end soonest.
  static Grid of(const Products& products, const Threads& threads);

  int64_t blocks = 1;
  int64_t parts = 1;
};

}  // namespace sfumato::cpu
