#include "sfumato/backend/cuda/kernels/pieces.h"

namespace sfumato::cuda {
namespace {

constexpr const char* kFile = "norm.cuh";

const Total kMoments{kFile, "Moments", 3};
const Total kJointMoments{kFile, "JointMoments", 5};
const Total kGradientSums{kFile, "GradientSums", 2};

Axes pixel_axes(const View& x) {
  const Axes axes = all_axes(x.shape.size());
  return {axes.begin() + 2, axes.end()};
}

Axes all_but_channels(const View& x) {
  Axes axes = pixel_axes(x);
  axes.push_back(0);
  return axes;
}

/// F32 [N, C, 1, ...]
View scratch_per_channel(Recipe& recipe, const View& x) {
  Shape shape = x.shape;
  for (const int axis : pixel_axes(x)) shape[axis] = 1;
  return recipe.scratch({DType::F32, shape});
}

/// Launches a kernel that totals the partial results of each channel into two vectors.
void finish(Recipe& recipe, std::string_view kernel, const Partials& partials,
            std::span<const View> results) {
  const int64_t channels = results[0].shape[0];
  add_launch(recipe, instance(kFile, kernel, type_list(results)),
             by_teams(recipe.target, channels, partials.splits),
             {value(device::Extent{channels, partials.splits}), pointer(partials.address),
              pointer(results[0].address), pointer(results[1].address)});
}

/// What the kernels that have a team for each group launch with.
struct GroupTeams {
  GroupTeams(const Target& target, const op::GroupNorm& settings, const View& x, int64_t splits)
      : shape{x.shape[0], x.shape[1]},
        channels(shape, {0, 1}),
        groups{shape[0] * settings.groups, shape[1] / settings.groups, splits, settings.epsilon},
        grid(by_teams(target, groups.count, groups.channels * splits)) {}

  Parameter of(const View& vector) const { return strided(vector.broadcast_to(shape), channels); }

  Shape shape;
  Walk channels;
  device::Groups groups;
  Grid grid;
};

/// What both directions of a layer norm launch with.
struct LayerRows {
  LayerRows(const Target& target, const View& x, DType result)
      : walk(x.shape, {0}),
        width(std::max(pack_width(x.dtype), pack_width(result))),
        extent{x.shape[0], x.shape[1]},
        grid(by_teams(target, extent.rows, ceil_div(extent.length, width))) {}

  Parameter of(const View& view) const {
    return view.shape.size() == 1 ? row(view.address, view.strides[0]) : rows(view, walk, 1);
  }

  Walk walk;
  int width;
  device::Extent extent;
  Grid grid;
};

}  // namespace

void layer_norm(Recipe& recipe, double epsilon, std::span<const View> inputs, const View& to) {
  const LayerRows each(recipe.target, inputs[0], to.dtype);
  add_launch(recipe, instance(kFile, "layer_norm", each.width, type_list(inputs), to.dtype),
             each.grid,
             {value(each.extent), value(static_cast<float>(epsilon)), each.of(inputs[0]),
              each.of(inputs[1]), each.of(inputs[2]), each.of(to)});
}

void layer_norm_gradient(Recipe& recipe, double epsilon, std::span<const View> inputs,
                         std::span<const View> results) {
  const View& x = inputs[0];
  const View& dy = inputs[2];
  const LayerRows each(recipe.target, x, results[0].dtype);
  const View mean = recipe.scratch({DType::F32, {x.shape[0], 1}});
  const View inverse_deviation = recipe.scratch({DType::F32, {x.shape[0], 1}});
  add_launch(
      recipe,
      instance(kFile, "layer_norm_gradient", each.width, type_list(inputs), results[0].dtype),
      each.grid,
      {value(each.extent), value(static_cast<float>(epsilon)), each.of(x), each.of(inputs[1]),
       each.of(dy), each.of(results[0]), pointer(mean.address),
       pointer(inverse_deviation.address)});
  const std::array terms{x, dy, mean.broadcast_to(x.shape),
                         inverse_deviation.broadcast_to(x.shape)};
  finish(recipe, "finish_gradient_sums", fold_in_parts(recipe, kGradientSums, terms, {0}),
         results.subspan(1));
}

void group_norm_coefficients(Recipe& recipe, const op::GroupNorm& settings,
                             std::span<const View> inputs, std::span<const View> results) {
  const View& x = inputs[0];
  const Partials partials = fold_in_parts(recipe, kMoments, {&x, 1}, pixel_axes(x));
  const GroupTeams each(recipe.target, settings, x, partials.splits);
  add_launch(
      recipe,
      instance(kFile, "group_coefficients", type_list(inputs.subspan(1)), type_list(results)),
      each.grid,
      {value(each.groups), pointer(partials.address), each.of(inputs[1]), each.of(inputs[2]),
       pointer(results[0].address), pointer(results[1].address)});
}

void group_norm(Recipe& recipe, const op::GroupNorm& settings, const View& x, const View& weight,
                const View& bias, Fn activation, const View& to) {
  const std::array affine{scratch_per_channel(recipe, x), scratch_per_channel(recipe, x)};
  group_norm_coefficients(recipe, settings, std::array{x, weight, bias}, affine);
  scale_and_shift(recipe, x, affine[0], affine[1], activation, to);
}

void group_norm_gradient(Recipe& recipe, const op::GroupNorm& settings,
                         std::span<const View> inputs, std::span<const View> results) {
  const View& x = inputs[0];
  const View& dy = inputs[2];
  const Partials partials = fold_in_parts(recipe, kJointMoments, std::array{x, dy}, pixel_axes(x));
  const GroupTeams each(recipe.target, settings, x, partials.splits);
  const View dy_scale = scratch_per_channel(recipe, x);
  const View x_scale = scratch_per_channel(recipe, x);
  const View shift = scratch_per_channel(recipe, x);
  // The samples of a channel lie side by side, as its partial sums.
  const int64_t samples = x.shape[0];
  const Address sums =
      recipe.scratch({DType::F32, {x.shape[1], samples, kGradientSums.floats}}).address;
  add_launch(recipe, instance(kFile, "group_gradient_coefficients", inputs[1].dtype), each.grid,
             {value(each.groups), pointer(partials.address), each.of(inputs[1]),
              pointer(sums, each.channels.indexer({1, samples})), pointer(dy_scale.address),
              pointer(x_scale.address), pointer(shift.address)});
  const op::Program gradient{
      .instructions = {
          {Fn::Multiply, {0, 1}}, {Fn::Add, {5, 2}}, {Fn::Multiply, {3, 4}}, {Fn::Add, {6, 7}}}};
  map(recipe, gradient, std::array{x, x_scale, shift, dy, dy_scale}, results[0]);
  finish(recipe, "finish_gradient_sums", {sums, samples}, results.subspan(1));
}

void batch_statistics(Recipe& recipe, const View& x, std::span<const View> results) {
  finish(recipe, "finish_statistics", fold_in_parts(recipe, kMoments, {&x, 1}, all_but_channels(x)),
         results);
}

void batch_norm_sums(Recipe& recipe, std::span<const View> inputs, std::span<const View> results) {
  const View& x = inputs[0];
  const std::array terms{x, inputs[2],
                         along_axis(inputs[1], 1, x.shape.size()).broadcast_to(x.shape)};
  finish(recipe, "finish_gradient_sums",
         fold_in_parts(recipe, kGradientSums, terms, all_but_channels(x)), results);
}

}  // namespace sfumato::cuda
