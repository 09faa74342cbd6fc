#include "sfumato/backend/cuda/kernels/pieces.h"

namespace sfumato::cuda {
namespace {

/// What both directions of attention's softmax launch with.
struct ScoreRows {
  ScoreRows(const Target& target, const Scores& scores)
      : keys(static_cast<int>(scores.products.shape.size()) - 1),
        walk(scores.products.shape, all_axes(keys)),
        width(pack_width(scores.products.dtype)) {
    const Shape& shape = scores.products.shape;
    require(!scores.mask || scores.mask->dtype == DType::F32, "attention: the mask must be f32");
    grid = by_teams(target, walk.count(), ceil_div(shape[keys], width));
    const device::ScoreRule rule{shape[keys - 1], scores.first_query,
                                 static_cast<float>(scores.scale), scores.causal ? 1 : 0};
    // Without a mask, the kernel ignores what stands in its place.
    parameters = {value(device::Extent{walk.count(), shape[keys]}), value(rule),
                  of(scores.products),
                  of(scores.mask.value_or(scores.products).broadcast_to(shape))};
  }

  Parameter of(const View& view) const { return rows(view, walk, keys); }

  void launch(Recipe& recipe, Source source, std::vector<Parameter> rest) const {
    rest.insert(rest.begin(), parameters.begin(), parameters.end());
    add_launch(recipe, std::move(source), grid, std::move(rest));
  }

  int keys;  ///< The axis.
  Walk walk;
  int width;
  Grid grid{};
  std::vector<Parameter> parameters;
};

}  // namespace

void softmax(Recipe& recipe, const op::Softmax& settings, const View& x, const View& to) {
  const auto [axis, logarithmic] = settings;
  const Walk walk = Walk::like(x).without({axis});
  const int width = pack_width(x.dtype);
  add_launch(recipe, instance("softmax.cuh", "softmax", logarithmic, width, x.dtype, to.dtype),
             by_teams_along(recipe.target, x, axis, width),
             {value(device::Extent{walk.count(), x.shape[axis]}), rows(x, walk, axis),
              rows(to, walk, axis)});
}

void attention_softmax(Recipe& recipe, const Scores& scores, const View& weights,
                       const View& log_sum) {
  const ScoreRows each(recipe.target, scores);
  each.launch(recipe,
              instance("softmax.cuh", "attention_softmax", scores.mask.has_value(), each.width,
                       scores.products.dtype, weights.dtype),
              {each.of(weights), strided(log_sum, each.walk)});
}

void attention_softmax_gradient(Recipe& recipe, const Scores& scores, const ScoresGradient& views) {
  const ScoreRows each(recipe.target, scores);
  const std::array tensors{views.output, views.output_gradient, views.weights_gradient,
                           views.weights, views.products_gradient};
  std::vector rest{strided(views.log_sum, each.walk), value(views.output.shape.back())};
  for (const View& view : tensors) rest.push_back(each.of(view));
  each.launch(recipe,
              instance("softmax.cuh", "attention_softmax_gradient", scores.mask.has_value(),
                       each.width, scores.products.dtype, type_list(tensors)),
              std::move(rest));
}

}  // namespace sfumato::cuda
