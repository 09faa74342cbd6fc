// Reductions and running sums.

#include <algorithm>

#include "sfumato/backend/cuda/kernels/pieces.h"

namespace sfumato::cuda {
namespace {

constexpr int64_t kResidentBlocks = 8;  // Of a multiprocessor.
constexpr int64_t kFewestSteps = 4;     // Of a thread, for a split to be worth its totals.
constexpr int64_t kPacksInLine = 8;     // Of the cache, which has 128 bytes.

/// Chooses the kernel and the grid by the layout of the first input.
class Fold {
 public:
  Fold(const Target& target, std::span<const View> inputs, const Axes& axes)
      : inputs_(inputs),
        width_(pack_width(inputs[0].dtype)),
        kept_(Walk::like(inputs[0]).without(axes)),
        folded_(Walk::like(inputs[0]).only(axes)),
        in_rows_(Walk::like(inputs[0]).innermost() == folded_.innermost()) {
    std::vector<Strides> layouts;
    for (const View& input : inputs) layouts.push_back(input.strides);
    runs_ = (in_rows_ ? folded_ : kept_).runs(width_, layouts);
    int64_t steps = 0;
    if (in_rows_) {
      grid_ = by_teams(target, kept_.count(), runs_.packs);
      steps = runs_.packs / grid_.width;
    } else {
      const int64_t height =
          power_of_two_for(folded_.count() / kFewestSteps,
                           device::kThreads / power_of_two_for(runs_.packs, kPacksInLine));
      grid_ = {ceil_div(runs_.packs, device::kThreads / height), device::kThreads / height};
      steps = folded_.count() / height;
    }
    const int64_t room = kResidentBlocks * target.multiprocessors / std::max(grid_.blocks, {1});
    grid_.splits = std::max(std::min(room, steps / kFewestSteps), {1});
  }

  int64_t splits() const { return grid_.splits; }

  /// The input's shape with the folded axes of length 1, and one more axis for the splits.
  Shape partials_shape() const {
    Shape shape = inputs_[0].shape;
    for (const int axis : folded_.order()) shape[axis] = 1;
    shape.push_back(splits());
    return shape;
  }

  /// The splits of a result are written side by side, as elements of `type`.
  void launch(Recipe& recipe, const Total& total, std::string_view type, const Address& address,
              const Strides& strides) const {
    std::vector parameters{in_rows_ ? value(device::Extent{kept_.count()}) : value(folded_.count()),
                           value(runs_), pointer(address, kept_.indexer(strides), int64_t{1})};
    for (const View& input : inputs_) {
      parameters.push_back(
          pointer(input.address, kept_.indexer(input.strides), folded_.indexer(input.strides)));
    }
    add_launch(recipe,
               instance(std::string(total.file), in_rows_ ? "fold_rows" : "fold_columns",
                        total.name, width_, type, type_list(inputs_)),
               grid_, std::move(parameters));
  }

 private:
  std::span<const View> inputs_;
  int width_;
  Walk kept_;
  Walk folded_;
  bool in_rows_;
  device::Runs runs_{};
  Grid grid_{};
};

}  // namespace

std::string total_named(Fn combine, DType elements) {
  return fmt::format("{}<{}>", combine == Fn::Add ? "Sum" : "Max", wide_type(elements));
}

void reduce(Recipe& recipe, Fn combine, const View& x, const Axes& axes, const View& to) {
  const DType wide = wide_type(x.dtype);
  const Total total{"fold.cuh", total_named(combine, x.dtype)};
  const Fold fold(recipe.target, {&x, 1}, axes);
  if (fold.splits() == 1) {
    return fold.launch(recipe, total, format_as(to.dtype), to.address, to.strides);
  }
  const View partials = recipe.scratch({wide, fold.partials_shape()});
  fold.launch(recipe, total, format_as(wide), partials.address, partials.strides);
  View results = to;
  results.shape.push_back(1);
  results.strides.push_back(0);
  reduce(recipe, combine, partials, {static_cast<int>(x.shape.size())}, results);
}

Partials fold_in_parts(Recipe& recipe, const Total& total, std::span<const View> inputs,
                       const Axes& axes) {
  const Fold fold(recipe.target, inputs, axes);
  const Shape shape = fold.partials_shape();
  const View floats = recipe.scratch({DType::F32, {element_count(shape), total.floats}});
  fold.launch(recipe, total, total.name, floats.address, row_major(shape));
  return {floats.address, fold.splits()};
}

void cumsum(Recipe& recipe, const View& x, int axis, const View& to) {
  const Walk walk = Walk::like(x).without({axis});
  const int width = pack_width(x.dtype);
  add_launch(recipe, instance("fold.cuh", "cumsum", width, x.dtype, to.dtype),
             by_teams_along(recipe.target, x, axis, width, device::kWarp),
             {value(device::Extent{walk.count(), x.shape[axis]}), rows(x, walk, axis),
              rows(to, walk, axis)});
}

}  // namespace sfumato::cuda
