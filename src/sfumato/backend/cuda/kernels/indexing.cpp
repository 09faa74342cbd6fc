// Gathers, scatters, sorting, resizing and pooling.

#include "sfumato/backend/cuda/kernels/pieces.h"

namespace sfumato::cuda {
namespace {

/// The sorted rows of `x`, as I64 in its shape with one more axis: the key, then the place.
View sorted_rows(Recipe& recipe, const View& x, int axis, bool descending) {
  const Walk walk = Walk::like(x).without({axis});
  const int64_t length = x.shape[axis];
  Shape shape = x.shape;
  shape.push_back(2);
  Axes order = walk.order();
  order.insert(order.end(), {axis, static_cast<int>(x.shape.size())});
  const auto entries = [&] {
    return recipe.scratch({DType::I64, shape}, dense_strides(shape, order));
  };

  const device::Runs runs = runs_of(walk.count(), length, 1);
  View sorted = entries();
  add_launch(recipe, instance("sort.cuh", "start_sort", x.dtype), by_packs(runs),
             {value(runs), value(int64_t{descending ? -1 : 0}), rows(x, walk, axis),
              pointer(sorted.address)});
  if (length <= device::kFirstSortedRun) return sorted;
  View spare = entries();
  for (int64_t width = device::kFirstSortedRun; width < length; width *= 2) {
    add_launch(recipe, instance("sort.cuh", "merge", "Entry"), by_packs(runs),
               {value(runs), value(width), pointer(sorted.address), pointer(spare.address)});
    std::swap(sorted, spare);
  }
  return sorted;
}

/// One of the two fields of sorted rows.
View field(const View& sorted, int index) {
  View part = sorted.slice(-1, index, index + 1);
  part.shape.pop_back();
  part.strides.pop_back();
  return part;
}

}  // namespace

void gather(Recipe& recipe, const View& x, int axis, const View& indices, const View& to) {
  const Walk walk = Walk::like(to);
  const View source = held(x, {axis});
  const View chosen = indices.broadcast_to(to.shape);
  const int width = pack_width(to.dtype);
  const device::Runs runs = walk.runs(width, {source.strides, to.strides}, {chosen.strides});
  const auto [from_type, to_type] = moved_types(x.dtype, to.dtype);
  add_launch(recipe, instance("picking.cuh", "gather", width, from_type, to_type), by_packs(runs),
             {value(runs), value(device::Choice{x.shape[axis], x.strides[axis]}), fault(),
              strided(source, walk), strided(chosen, walk), strided(to, walk)});
}

void scatter(Recipe& recipe, Fn combine, const View& x, int axis, const View& indices,
             const View& to) {
  const Walk walk = Walk::like(to);
  const View source = held(x, {axis});
  View sorted =
      held(field(sorted_rows(recipe, indices, axis, false), 0), {axis}).broadcast_to(to.shape);
  for (int64_t& stride : sorted.strides) stride /= 2;  // The kernel counts whole entries.
  const Strides coordinate = coordinate_along(axis, to.shape.size());
  const int width = pack_width(to.dtype);
  const device::Runs runs =
      walk.runs(width, {source.strides, to.strides}, {sorted.strides, coordinate});
  add_launch(
      recipe,
      instance("sort.cuh", "scatter", total_named(combine, x.dtype), width, x.dtype, to.dtype),
      by_packs(runs),
      {value(runs), value(device::Choice{to.shape[axis], x.strides[axis]}), value(x.shape[axis]),
       value(walk.indexer(coordinate)), fault(), strided(source, walk), strided(sorted, walk),
       strided(to, walk)});
}

void argsort(Recipe& recipe, const op::Sort& settings, const View& x, const View& to) {
  copy(recipe, field(sorted_rows(recipe, x, settings.axis, settings.descending), 1), to);
}

void resize_nearest(Recipe& recipe, const View& from, const View& to) {
  const Walk walk = Walk::like(to);
  const View source = held(from, {2, 3});
  const auto along = [&](int axis) {
    const float step = static_cast<float>(from.shape[axis]) / static_cast<float>(to.shape[axis]);
    return value(device::Resampling{walk.indexer(coordinate_along(axis, 4)), from.strides[axis],
                                    from.shape[axis] - 1, step});
  };
  const int width = pack_width(to.dtype);
  const device::Runs runs = walk.runs(width, {source.strides, to.strides},
                                      {coordinate_along(2, 4), coordinate_along(3, 4)});
  const auto [from_type, to_type] = moved_types(from.dtype, to.dtype);
  add_launch(recipe, instance("picking.cuh", "resize_nearest", width, from_type, to_type),
             by_packs(runs),
             {value(runs), along(2), along(3), strided(source, walk), strided(to, walk)});
}

void max_pool(Recipe& recipe, const PoolOptions& options, bool places, const View& x,
              const View& to) {
  const Walk walk = Walk::like(to);
  const int rank = static_cast<int>(x.shape.size());
  View source = x;
  std::vector<Strides> coordinates;
  std::array<device::PoolAxis, 3> axes{};
  axes.fill({.length = 1, .kernel = 1, .stride = 1, .dilation = 1});
  for (int axis = 2; axis < rank; ++axis) {
    source.strides[axis] = 0;
    axes[axis + 3 - rank] = {walk.indexer(coordinates.emplace_back(coordinate_along(axis, rank))),
                             x.strides[axis],
                             x.shape[axis],
                             options.kernel[axis - 2],
                             options.stride[axis - 2],
                             options.padding[axis - 2],
                             options.dilation[axis - 2]};
  }
  const int width = pack_width(x.dtype);
  const device::Runs runs = walk.runs(width, {source.strides, to.strides}, coordinates);
  add_launch(recipe, instance("picking.cuh", "max_pool", places, width, x.dtype, to.dtype),
             by_packs(runs),
             {value(runs), value(axes[0]), value(axes[1]), value(axes[2]), strided(source, walk),
              strided(to, walk)});
}

}  // namespace sfumato::cuda
