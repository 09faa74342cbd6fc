#include "sfumato/devices/known_answer.h"

#include <algorithm>
#include <cmath>

#include "sfumato/autodiff/grad.h"
#include "sfumato/compiler/compile.h"
#include "sfumato/core/torch_generator.h"
#include "sfumato/ops/autocast.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

constexpr int64_t kBatch = 2;
constexpr int64_t kSide = 8;
constexpr int64_t kWidth = 64;
constexpr int64_t kHeads = 2;
constexpr int64_t kGroups = 8;

/// A plan runs directly, is then recorded, and is then replayed.
constexpr uint64_t kRuns = 3;

enum Input : uint8_t { Image, Filter, Gain, Bias, Projection, Mixing, Gating };

Tensors draw_inputs(uint64_t seed) {
  TorchGenerator random(seed);
  const auto weight = [&](const Shape& shape) {
    const int64_t terms = element_count(shape) / shape[0];
    return random.normal(shape) / std::sqrt(static_cast<double>(terms));
  };
  return {random.normal({kBatch, kWidth, kSide, kSide}),
          weight({kWidth, kWidth, 3, 3}),
          random.normal({kWidth}) * 0.2 + 1.0,
          random.normal({kWidth}) * 0.5,
          weight({3 * kWidth, kWidth}),
          weight({kWidth, kWidth}),
          weight({2 * kWidth, kWidth})};
}

/// Each linear layer with a bias and a residual is one call of cuBLASLt, with 16-bit operands and
/// an F32 result. PyTorch avoids that combination, so it must stay among what is checked.
Tensor block(const Tensors& given) {
  const Tensor& gain = given[Gain];
  const Tensor& bias = given[Bias];
  const Tensor image = conv(silu(group_norm(given[Image], kGroups, gain, bias)), given[Filter],
                            bias, {.padding = {1}});
  Tensor tokens = transpose(reshape(image, {kBatch, kWidth, kSide * kSide}));

  const Tensor projected = linear(layer_norm(tokens, gain, bias), given[Projection]);
  const Shape by_head{kBatch, kSide * kSide, 3 * kHeads, kWidth / kHeads};
  const Tensors heads = split(transpose(reshape(projected, by_head), 1, 2), 1, 3);
  const Tensor attended = transpose(attention(heads[0], heads[1], heads[2]), 1, 2);
  tokens = linear(reshape(attended, tokens.shape()), given[Mixing], bias) + tokens;

  const Tensors halves = split(linear(layer_norm(tokens, gain, bias), given[Gating]), -1, 2);
  return linear(halves[0] * gelu(halves[1]), given[Mixing], bias) + tokens;
}

/// The block's result, and then the gradient of its squares by each input.
Tensors with_gradients(const Tensors& given) {
  Tensors results = grad([](const Tensors& x) { return sum(square(block(x))) / 16.0; })(given);
  results.insert(results.begin(), block(given));
  return results;
}

/// The largest difference, as a share of the largest value. A NaN counts as infinite.
float error_of(const std::vector<float>& actual, const std::vector<float>& expected) {
  float difference = 0;
  float largest = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::isnan(actual[i])) return INFINITY;
    difference = std::max(difference, std::abs(actual[i] - expected[i]));
    largest = std::max(largest, std::abs(expected[i]));
  }
  return difference / largest;
}

void compare(const Backend& backend, const Compiled& function, const Tensors& inputs,
             const Tensors& expected) {
  const float tolerance = backend.precision() == Precision::F16 ? 0.01F : 0.08F;
  const BackendScope scope(backend);
  const Tensors actual = function(inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    const float error = error_of(actual[i].to_vector(), expected[i].to_vector());
    require(error <= tolerance, "in {}, {} differs from the CPU's by {:.0f}%", backend.precision(),
            i == 0 ? "a result" : "a gradient", 100 * error);
  }
}

}  // namespace

void check_known_answers(const Backend& backend) {
  const BackendScope cpu(default_backend());
  const Autocast exact(DType::F32);
  const Compiled on_cpu = compile(with_gradients);
  const Compiled in_f16 = compile(with_gradients);
  const Compiled in_bf16 = compile(with_gradients);
  for (uint64_t run = 0; run < kRuns; ++run) {
    const Tensors inputs = draw_inputs(run);
    const Tensors expected = on_cpu(inputs);
    compare(backend.with_precision(Precision::F16), in_f16, inputs, expected);
    compare(backend.with_precision(Precision::BF16), in_bf16, inputs, expected);
  }
}

}  // namespace sfumato
