#include "sfumato/backend/cpu/grid.h"

#include <algorithm>

#include "sfumato/core/shape.h"

namespace sfumato::cpu {
namespace {

// In units of one row times one panel.
constexpr int64_t kRowCost = 1;
constexpr int64_t kPanelCost = 8;

}  // namespace

Grid Grid::of(const Products& products, const Threads& threads) {
  const auto [rows, panels, depth, most_rows, count] = products;
  const int64_t busy =
      std::clamp<int64_t>(threads.pieces(count * rows * panels, depth), 1, threads.count());
  const auto time_of = [&](Grid grid) {
    const int64_t height = ceil_div(products.rows, grid.blocks);
    const int64_t width = ceil_div(products.panels, grid.parts);
    return ceil_div(products.count * grid.blocks * grid.parts, busy) *
           (height * width + kRowCost * height + kPanelCost * width);
  };
  const int64_t fewest_blocks = ceil_div(rows, most_rows);
  Grid best{fewest_blocks, 1};
  for (int64_t parts = 1; parts <= std::min(panels, busy); ++parts) {
    // As many blocks as fit in the turns that the fewest would take.
    const int64_t turns = ceil_div(count * fewest_blocks * parts, busy);
    const Grid grid{std::min(turns * busy / (count * parts), rows), parts};
    if (time_of(grid) < time_of(best)) best = grid;
  }
  return best;
}

}  // namespace sfumato::cpu
