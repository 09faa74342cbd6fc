#include "sfumato/backend/cuda/kernels/launching.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace sfumato::cuda {
namespace {

constexpr int64_t kResidentThreads = 2048;  // Of a multiprocessor.

}  // namespace

std::string type_list(std::span<const View> views) {
  std::vector<DType> types;
  for (const View& view : views) types.push_back(view.dtype);
  return fmt::to_string(fmt::join(types, ", "));
}

std::pair<DType, DType> moved_types(DType from, DType to) {
  if (from != to) return {from, to};
  constexpr std::array kBySize{DType::U8, DType::F16, DType::F32, DType::I64};
  const DType same = kBySize[std::countr_zero(static_cast<uint64_t>(size_of(from)))];
  return {same, same};
}

int64_t power_of_two_for(int64_t count, int64_t largest) {
  return std::min<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)), largest);
}

Grid by_teams(const Target& target, int64_t rows, int64_t packs, int largest) {
  // Larger teams finish a row sooner. Once the GPU is full, they only spend longer on their totals.
  int64_t size = power_of_two_for(ceil_div(packs, 2), largest);
  while (size > device::kWarp && packs < 4 * size &&
         rows * size > target.multiprocessors * kResidentThreads) {
    size /= 2;
  }
  return {ceil_div(rows, device::kThreads / size), size};
}

Grid by_teams_along(const Target& target, const View& x, int axis, int width, int largest) {
  const Walk walk = Walk::like(x);
  const int64_t rows = walk.without({axis}).count();
  const bool alone = walk.innermost() != axis && rows >= target.multiprocessors * device::kWarp;
  return by_teams(target, rows, ceil_div(x.shape[axis], width), alone ? 1 : largest);
}

void add_launch(Recipe& recipe, Source source, const Grid& grid,
                std::vector<Parameter> parameters) {
  if (grid.blocks == 0) return;
  require(grid.blocks <= std::numeric_limits<int32_t>::max(),
          "{}: the tensor needs {} blocks of threads, which is more than CUDA can start",
          source.entry, grid.blocks);
  size_t bytes = 0;
  for (const Parameter& parameter : parameters) bytes += round_up(parameter.bytes.size(), 8);
  require(bytes <= Launch::kParameterBytes && parameters.size() <= Launch::kMostParameters,
          "{}: there are more operands than a CUDA kernel takes", source.entry);
  const auto narrow = [](int64_t count) { return static_cast<uint32_t>(count); };
  recipe.launches.push_back({std::move(source),
                             {narrow(grid.blocks), narrow(grid.splits), 1},
                             {narrow(grid.width), narrow(device::kThreads / grid.width), 1},
                             std::move(parameters)});
}

}  // namespace sfumato::cuda
