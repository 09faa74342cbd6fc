#include <utility>

#include "sfumato/backend/cuda/kernels/pieces.h"

namespace sfumato::cuda {
namespace {

constexpr int kDraws = 4;  // From each counter.

void launch_draws(Recipe& recipe, Source source, uint32_t stream, const View& keys, const View& to,
                  std::vector<Parameter> rest) {
  const int64_t samples = keys.shape[0];
  const device::Runs runs = runs_of(samples, element_count(to.shape) / samples, kDraws);
  rest.insert(rest.begin(), {value(runs), value(stream), rows(keys, {keys.shape, {0}}, 1)});
  rest.push_back(row(to.address));
  add_launch(recipe, std::move(source), by_packs(runs), std::move(rest));
}

}  // namespace

void random_uniform(Recipe& recipe, uint32_t stream, const View& keys, const View& to) {
  launch_draws(recipe, instance("random.cuh", "random_uniform", to.dtype), stream, keys, to, {});
}

void dropout(Recipe& recipe, const op::Dropout& settings, View x, const View& keys,
             const View& to) {
  if (!same_strides(x.shape, x.strides, to.strides)) {
    const View dense = recipe.scratch({x.dtype, x.shape});
    copy(recipe, std::exchange(x, dense), dense);
  }
  launch_draws(recipe, instance("random.cuh", "dropout", x.dtype, to.dtype), settings.stream, keys,
               to, {value(settings.rate), row(x.address)});
}

}  // namespace sfumato::cuda
