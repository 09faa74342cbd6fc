#pragma once

#include <fmt/ranges.h>

#include "sfumato/backend/cuda/kernels/kernels.h"
#include "sfumato/backend/cuda/kernels/walk.h"

// What the files that make launches share: parameters as device/tensors.cuh declares them, and
// the shapes of grids.

namespace sfumato::cuda {

using Parameter = Launch::Parameter;

/// A struct of these fields, which need no padding between them.
template <class... Fields>
Parameter value(const Fields&... fields) {
  Parameter parameter;
  for (const auto bytes : {std::span<const std::byte>(std::as_bytes(std::span(&fields, 1)))...}) {
    parameter.bytes.insert(parameter.bytes.end(), bytes.begin(), bytes.end());
  }
  return parameter;
}

/// The same, after an address.
template <class... Fields>
Parameter pointer(const Address& address, const Fields&... fields) {
  return {value(uint64_t{0}, fields...).bytes, address};
}

inline Parameter fault() { return pointer({Address::Base::Fault}); }

inline Parameter strided(const View& view, const Walk& walk) {
  return pointer(view.address, walk.indexer(view.strides));
}

/// `walk` is over the other axes.
inline Parameter rows(const View& view, const Walk& walk, int axis) {
  return pointer(view.address, walk.indexer(view.strides), view.strides[axis]);
}

inline Parameter row(const Address& address, int64_t step = 1) { return pointer(address, step); }

/// "name<arguments...>" in `file`.
template <class... Arguments>
Source instance(std::string file, std::string_view name, const Arguments&... arguments) {
  return {std::move(file),
          fmt::format("{}<{}>", name, fmt::join({fmt::to_string(arguments)...}, ", "))};
}

/// The types of some views, as template arguments.
std::string type_list(std::span<const View> views);

/// Elements in a pack, so that it has 16 bytes of F32 or of a 16-bit type.
inline int pack_width(DType dtype) { return size_of(dtype) <= 2 ? 8 : 4; }

/// The type that kernels compute in.
inline DType wide_type(DType dtype) {
  return is_floating(dtype) ? promote(dtype, DType::F32) : DType::I64;
}

/// The types for a kernel that only moves elements. With no conversion to make, one instance serves
/// all types of a size.
std::pair<DType, DType> moved_types(DType from, DType to);

struct Grid {
  int64_t blocks;
  int64_t width = device::kThreads;  ///< blockDim.x; blockDim.y makes up the rest of a block.
  int64_t splits = 1;                ///< gridDim.y
};

/// A thread for each pack.
inline Grid by_packs(const device::Runs& runs) { return {ceil_div(runs.packs, device::kThreads)}; }

/// A team for each of `rows`, of a size that suits the `packs` of a row, and at most `largest`.
Grid by_teams(const Target& target, int64_t rows, int64_t packs, int largest = device::kThreads);

/// The same for the rows of `x` along an axis. Where neighbours in memory are in different rows,
/// a thread for each row coalesces better.
Grid by_teams_along(const Target& target, const View& x, int axis, int width,
                    int largest = device::kThreads);

/// The least power of two that is at least `count`, but at most `largest`.
int64_t power_of_two_for(int64_t count, int64_t largest);

/// Adds nothing if the grid is empty.
void add_launch(Recipe& recipe, Source source, const Grid& grid, std::vector<Parameter> parameters);

}  // namespace sfumato::cuda
