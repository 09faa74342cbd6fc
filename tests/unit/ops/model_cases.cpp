// The table's rows for what classifiers and recognisers need beyond a diffusion model's ops.

#include <cmath>

#include "ops/cases.h"
#include "sfumato/autodiff/checkpoint.h"
#include "sfumato/ops/ops.h"
#include "sfumato/ops/shared_batch.h"
#include "sfumato/ops/sort.h"

namespace sfumato::test {
namespace {

using enum DType;

Input flags(Shape shape, double high = 2) { return typed(Bool, std::move(shape), 0, high); }
Input indices(Shape shape, double length) { return typed(I64, std::move(shape), 0, length); }

Case activation(const std::string& name, Tensor (*function)(const Tensor&)) {
  return {name, {data({3, 37}, -8, 8)}, [=](In x) { return function(x[0]); }};
}

// clang-format off
Cases activation_cases() {
  return {
      activation("selu", selu), activation("mish", mish), activation("log_sigmoid", log_sigmoid),
      activation("hardsigmoid", hardsigmoid), activation("hardswish", hardswish),
      activation("gelu_tanh", gelu_tanh), activation("ceil", ceil),
      activation("hardtanh", [](const Tensor& x) { return hardtanh(x, -2, 3); }),
      {"prelu", {data({2, 5, 7}), weight({5, 1})}, [](In x) { return leaky_relu(x[0], x[1]); }},
      {"elu_wide", {data({99}, -200, 200)}, [](In x) { return elu(x[0], 0.5); }},
      {"softplus_wide", {data({99}, -200, 200)}, [](In x) { return softplus(x[0], 0.5); }},
      {"glu", {data({3, 10, 4})}, [](In x) { return glu(x[0], 1); }},
      {"logic", {flags({5, 300}), data({300}), indices({5, 1}, 2)},
       [](In x) { return logical_xor(logical_and(x[0], relu(x[1])), logical_or(x[2], x[0])); }},
      {"compare_f16", {typed(F16, {300}, 0.099, 0.101)}, [](In x) { return greater(x[0], 0.1); }},
      {"where_integers", {flags({3, 1}), typed(I32, {3, 300}, -9, 9)},
       [](In x) { return where(x[0], x[1], -100); }},
  };
}

Cases lane_cases() {
  const Input block = data({3, 70, 6});
  return {
      {"slice_steps", {block}, [](In x) { return slice(slice(x[0], 1, 3, 69, 4), 2, 0, 5, 2); }},
      {"flip", {block}, [](In x) { return flip(x[0], {0, -1}); }},
      {"gather", {block, indices({3, 9, 6}, 70)}, [](In x) { return gather(x[0], 1, x[1]); }},
      {"gather_part", {block, typed(I32, {5, 67, 2}, 0, 3)},
       [](In x) { return gather(x[0], 0, x[1]); }},
      {"gather_bytes", {typed(U8, {4, 9}, 0, 256), indices({4, 20}, 9)},
       [](In x) { return gather(x[0], -1, x[1]); }},
      {"gather_none", {block, indices({3, 0, 6}, 1)}, [](In x) { return gather(x[0], 1, x[1]); }},
      {"scatter", {data({4, 7}), indices({3, 9}, 7), data({5, 9})},
       [](In x) { return scatter(x[0], 1, x[1], x[2]); }},
      {"scatter_value", {data({4, 7}), indices({2, 7}, 4), data({})},
       [](In x) { return scatter(x[0], 0, x[1], x[2]); }},
      {"scatter_add", {block, indices({8, 70, 5}, 3), data({8, 70, 6})},
       [](In x) { return scatter_add(x[0], 0, x[1], x[2]); }},
      {"scatter_add_integers", {indices({9}, 5), indices({40}, 9), typed(I64, {40}, -9, 9)},
       [](In x) { return scatter_add(x[0], 0, x[1], x[2]); }},
      {"cumsum_first", {block}, [](In x) { return cumsum(x[0], 0); }},
      {"cumsum_last", {data({4, 33})}, [](In x) { return cumsum(x[0], -1); }},
      {"cumsum_flags", {flags({4, 33})}, [](In x) { return cumsum(x[0], 1); }},
      {"argmax", {block}, [](In x) { return argmax(x[0], 1); }},
      {"argmin_ties", {typed(U8, {9, 30}, 0, 3)}, [](In x) { return argmin(x[0], 1, true); }},
      {"argmax_nan", {data({9, 4})}, [](In x) { return argmax(sqrt(x[0]), 1); }},
      {"argmax_is_label", {data({40, 3}), typed(I32, {40}, 0, 3)},
       [](In x) { return equal(argmax(x[0], 1), x[1]); }},
      {"argsort", {block}, [](In x) { return argsort(x[0], 1); }},
      {"min", {block}, [](In x) { return min(x[0], {0, 2}); }},
      {"any_and_all", {flags({40, 2, 2})}, [](In x) { return any(all(x[0], {2}), {1}); }},
      {"var", {block}, [](In x) { return var(x[0], {1}); }},
      {"logsumexp", {data({4, 77}, 95, 105)}, [](In x) { return logsumexp(x[0], {1}); }, 1e-4},
      {"softmax_long", {data({2, 1100}, -5, 5)}, [](In x) { return softmax(x[0], 1); }},
      rough({"softmax_hidden", {data({3, 19}), flags({19})},
             [](In x) { return softmax(where(x[1], x[0], -INFINITY), 1); }}),
      {"log_softmax", {data({4, 77}, -5, 5)}, [](In x) { return log_softmax(x[0], -1); }},
  };
}

Case transposed(const std::string& name, Shape x, Shape filters, const ConvOptions& options,
                const Shape& extra) {
  const int64_t count = filters[1] * options.groups;
  return {"conv_transpose_" + name, {data(std::move(x)), weight(std::move(filters)), weight({count})},
          [=](In in) { return conv_transpose(in[0], in[1], in[2], options, extra); }, kWinograd};
}

Case max_pooled(const std::string& name, const Input& x, const PoolOptions& options) {
  return {"max_pool_" + name, {x}, [=](In in) { return max_pool(in[0], options); }};
}

Case averaged(const std::string& name, Shape x, const PoolOptions& options, bool counts_padding) {
  return {"avg_pool_" + name, {data(std::move(x))},
          [=](In in) { return avg_pool(in[0], options, counts_padding); }};
}

Case resampled(const std::string& name, Shape x, const InterpolateOptions& options) {
  return {"interpolate_" + name, {data(std::move(x))},
          [=](In in) { return interpolate(in[0], options); }};
}

Cases spatial_cases() {
  constexpr auto kLinear = InterpolateOptions::Mode::Linear;
  return {
      transposed("1d", {2, 4, 7}, {4, 3, 4}, {.stride = {3}, .padding = {1}, .groups = 2}, {2}),
      transposed("2d", {2, 5, 4, 3}, {5, 7, 3, 3}, {.stride = {2}, .padding = {1}}, {1, 0}),
      transposed("unstrided", {1, 5, 4, 6}, {5, 7, 3, 3}, {}, {0}),
      transposed("dilated", {1, 3, 4, 5}, {3, 2, 2, 3}, {.padding = {3, 0}, .dilation = {3}}, {2}),
      transposed("cropped", {1, 2, 9, 8}, {2, 3, 2, 1}, {.stride = {2, 1}, .padding = {3}}, {0}),
      transposed("3d", {1, 3, 2, 3, 4}, {3, 3, 3, 3, 3}, {.stride = {1, 2, 1}}, {0}),
      max_pooled("1d", data({2, 3, 17}), {.kernel = {4}, .stride = {3}, .dilation = {2}}),
      max_pooled("2d", data({2, 19, 6, 4}), {.kernel = {3}, .stride = {2}, .padding = {1}}),
      max_pooled("3d", data({1, 2, 5, 4, 7}), {.kernel = {2, 1, 3}, .ceil_mode = true}),
      max_pooled("ties", typed(I32, {1, 2, 6, 6}, 0, 2), {.kernel = {2}}),
      {"max_pool_indices_of_nan", {data({1, 19, 6, 6}, -0.1, 1)},
       [](In x) { return max_pool_indices(floor(sqrt(x[0]) * 3), {.kernel = {3}, .stride = {1}}); }},
      averaged("1d", {2, 3, 17}, {.kernel = {4}, .padding = {2}}, false),
      averaged("2d", {2, 19, 6, 4}, {.kernel = {3}, .stride = {2}, .padding = {1}, .ceil_mode = true},
               true),
      averaged("overlapping", {1, 1, 5, 6}, {.kernel = {3}, .stride = {1}, .padding = {1}}, false),
      averaged("3d", {1, 2, 5, 4, 7}, {.kernel = {2, 1, 3}}, true),
      {"adaptive_avg_pool", {data({2, 3, 6, 7, 2})},
       [](In x) { return adaptive_avg_pool(x[0], {2, 3, 5}); }},
      resampled("nearest_1d", {2, 3, 7}, {.scale = {1.7}}),
      resampled("nearest_2d", {2, 3, 4, 5}, {.size = {7, 3}}),
      resampled("linear", {2, 3, 7}, {.size = {12}, .mode = kLinear, .align_corners = true}),
      resampled("bilinear", {2, 3, 4, 5}, {.scale = {2.5, 0.7}, .mode = kLinear}),
      resampled("trilinear", {1, 2, 3, 1, 4}, {.size = {3}, .mode = kLinear}),
  };
}

Case masked(const std::string& name, int64_t queries, int64_t keys, const Input& mask,
            bool causal = false) {
  return {"attention_mask_" + name,
          {data({2, 2, queries, 5}), data({2, 2, keys, 5}), data({2, 2, keys, 3}), mask},
          [=](In x) { return attention(x[0], x[1], x[2], {.mask = x[3], .causal = causal}); },
          kLongSum};
}

Cases attention_cases() {
  return {
      masked("of_keys", 70, 110, flags({2, 1, 1, 110})),
      masked("of_pairs", 70, 110, flags({70, 110})),
      masked("of_queries", 9, 7, flags({2, 2, 9, 1})),
      masked("sparse", 20, 200, flags({2, 20, 200}, 1.005)),
      masked("causal", 70, 70, flags({2, 1, 1, 70}), true),
      masked("learnt", 6, 7, data({2, 6, 7}, -3, 3)),
      masked("in_f16", 6, 7, typed(F16, {7}, -3, 3)),
      {"attention_mask_lowest", {data({1, 2, 5, 8}), data({1, 2, 150, 8}), data({1, 2, 150, 8})},
       [](In x) {
         const Tensor mask = where(less(arange(150), 120), std::numeric_limits<float>::lowest(), 0);
         return attention(x[0], x[1], x[2], {.mask = mask, .scale = 0.7});
       }},
      {"attention_dropout", {data({2, 2, 5, 4}), data({2, 2, 7, 4}), flags({5, 7}, 1.3)},
       [](In x) {
         return attention(x[0], x[1], x[1],
                          {.mask = x[2], .dropout = 0.3, .random = {sample_keys(1, 0, 2)}});
       }},
      {"dropout", {data({6, 7, 53}), indices({3, 2}, 1e15)},
       [](In x) { return dropout(x[0], 0.3, {x[1], 5}); }},
      {"dropout_f16", {typed(F16, {2, 33}), indices({2, 2}, 9)},
       [](In x) { return dropout(x[0], 0.5, {x[1]}); }},
  };
}

Tensor by_batch(In x) { return batch_norm(x[0], batch_statistics(x[0]), x[1], x[2]); }

/// The first of two ranks that have the same samples. test_parallel.py starts real ones.
class Twins final : public Collectives {
 public:
  int rank() const override { return 0; }
  int size() const override { return 2; }
  void sum(const float* values, float* sums, int64_t count) override {
    for (int64_t i = 0; i < count; ++i) sums[i] = 2 * values[i];
  }
  std::vector<std::string> gather(const std::string& mine) override { return {mine, mine}; }
  std::vector<double> poll(double mine) override { return {mine, mine}; }
};

Tensor summed_over_twins(In x) {
  static Twins twins;
  const SharedBatch shared(twins, x[0]);
  return sum_over_ranks(x[0]);
}

Case normalized(const std::string& name, const Input& x, double tolerance = kLongSum) {
  return {"batch_norm_" + name, {x, weight({x.shape[1]}), weight({x.shape[1]})}, by_batch, tolerance};
}

/// A batch norm in training, and `end` of that and of a residual.
Case trained(const std::string& name, const Shape& x, Tensor (*end)(const Tensor&, const Tensor&)) {
  return {"batch_norm_" + name, {data(x), weight({x[1]}, 4), weight({x[1]}, 4), data(x)},
          [=](In in) { return end(by_batch(in), in[3]); }, kLongSum};
}

/// A convolution, a batch norm for inference, and `end` of that and of a residual.
Case folded(const std::string& name, const Shape& x, const Shape& filters, const ConvOptions& options,
            Tensor (*end)(const Tensor&, const Tensor&)) {
  const Shape vector{filters[0]};
  const Tensor y = conv(Tensor::placeholder({F32, x}), Tensor::placeholder({F32, filters}), {}, options);
  const double bound = 4 / std::sqrt(element_count(filters) / filters[0]);
  return {"folded_" + name,
          {data(x), weight(filters, bound), weight(vector), weight(vector), data(vector, 0.1, 1),
           data(y.shape())},
          [=](In in) {
            const Tensor product = conv(in[0], in[1], in[2], options);
            return end(batch_norm(product, {in[2] * 0.5, in[4]}, in[3], in[2]), in[5]);
          },
          kWinograd};
}

Cases norm_cases() {
  const auto rectified = [](const Tensor& y, const Tensor&) { return relu6(y * 2); };
  const auto residual = [](const Tensor& y, const Tensor& x) { return relu(y + x); };
  const auto added_last = [](const Tensor& y, const Tensor& x) { return relu6(y) + x; };
  const auto scaled_last = [](const Tensor& y, const Tensor& x) {
    return relu(y) * mean(x, {0, 2, 3}, true) + max(x, {0, 2, 3}, true);
  };
  return {
      normalized("rows", data({9, 21})), normalized("1d", data({2, 3, 11})),
      normalized("2d", data({3, 37, 12, 11})), normalized("3d", data({2, 2, 3, 2, 4})),
      normalized("large_mean", data({2, 20, 9, 9}, 299, 301), 3e-4),
      normalized("f16", typed(F16, {4, 5, 3})),
      rough({"all_reduce", {data({2, 3, 4, 5})}, summed_over_twins}),
      {"batch_norm_checkpoint", {data({4, 5, 3}), weight({5}), weight({5})},
       [](In x) { return checkpoint([&] { return relu(by_batch(x)); }); }},
      trained("relu", {3, 21, 10, 9}, [](const Tensor& y, const Tensor&) { return relu(y); }),
      trained("relu6", {2, 37, 5, 7}, [](const Tensor& y, const Tensor&) { return relu6(y); }),
      trained("residual", {2, 19, 3, 4}, residual), trained("added_last", {9, 5, 3}, added_last),
      trained("used_twice", {2, 8, 3, 3}, [](const Tensor& y, const Tensor&) { return relu(y) * y; }),
      trained("masked_alike", {2, 8, 3, 3}, [](const Tensor& y, const Tensor&) {
        return where(less_equal(relu(y), 1), 0, y);
      }),
      folded("1x1", {2, 19, 3, 4}, {37, 19, 1, 1}, {}, residual),
      folded("3x3", {2, 8, 5, 6}, {19, 8, 3, 3}, {.padding = {1}}, residual),
      folded("3x3_two_passes", {1, 330, 2, 3}, {5, 330, 3, 3}, {.padding = {1}}, residual),
      folded("stem", {1, 3, 15, 14}, {16, 3, 7, 7}, {.stride = {2}, .padding = {3}}, added_last),
      folded("depthwise", {2, 115, 4, 5}, {115, 1, 3, 3}, {.padding = {1}, .groups = 115}, residual),
      folded("depthwise_strided", {1, 19, 7, 6}, {19, 1, 3, 2},
             {.stride = {2}, .padding = {1}, .dilation = {2, 1}, .groups = 19}, added_last),
      folded("grouped", {1, 4, 5, 5}, {8, 1, 3, 3}, {.groups = 4}, rectified),
      folded("scaled_twice", {1, 4, 3, 3}, {5, 4, 1, 1}, {}, scaled_last),
  };
}

/// The input has a second use, so its gradient is added to another.
Case branched(const std::string& name, Shape x, Shape filters, const ConvOptions& options) {
  return {"conv_branched_" + name, {data(std::move(x)), weight(std::move(filters))},
          [=](In in) { return conv(in[0], in[1], {}, options) * mean(square(in[0])); }, kWinograd};
}

// Sizes that take several blocks, passes or chunks, with a rest.
Cases convolution_cases() {
  return {
      branched("1x1_wide", {1, 300, 2, 3}, {275, 300, 1, 1}, {}),
      branched("1x1_deep", {1, 800, 2, 2}, {70, 800, 1, 1}, {}),
      branched("1x1_many_pixels", {2, 5, 23, 21}, {18, 5, 1, 1}, {}),
      branched("1x1_strided", {2, 7, 6, 5}, {33, 7, 1, 1}, {.stride = {2}}),
      branched("strided_deep", {2, 90, 4, 5}, {87, 90, 3, 3}, {.stride = {2}, .padding = {1}}),
      branched("strided_dilated", {1, 4, 11, 9}, {6, 4, 3, 2},
               {.stride = {3, 2}, .padding = {4, 0}, .dilation = {2}}),
      branched("3x3_many_filters", {1, 17, 3, 5}, {150, 17, 3, 3}, {.padding = {1}}),
      branched("depthwise_long_rows", {2, 37, 3, 41}, {37, 1, 3, 3}, {.padding = {1}, .groups = 37}),
      branched("depthwise_halving", {2, 16, 8, 13}, {16, 1, 3, 3},
               {.stride = {2}, .padding_after = {1}, .groups = 16}),
      branched("depthwise_5x5", {1, 9, 6, 7}, {9, 1, 5, 5}, {.padding = {2}, .groups = 9}),
  };
}

Cases loss_cases() {
  const Input x = data({5, 7}, -3, 3);
  const auto options = [](In in, Reduction reduction) {
    return ClassLossOptions{in[2], 1, 0.1, reduction};
  };
  return {
      {"cross_entropy", {x, indices({5}, 7)}, [](In in) { return cross_entropy(in[0], in[1]); }},
      {"cross_entropy_weighted", {data({3, 4, 5}), typed(I32, {3, 5}, 0, 4), data({4}, 0.5, 2)},
       [=](In in) { return cross_entropy(in[0], in[1], options(in, Reduction::Mean)); }},
      {"cross_entropy_soft", {x, data({5, 7}, 0, 0.3), data({7}, 0.5, 2)},
       [=](In in) { return cross_entropy(in[0], in[1], options(in, Reduction::None)); }},
      {"nll_one_sample", {data({7}), indices({}, 7)}, [](In in) { return nll_loss(in[0], in[1]); }},
      {"mse", {x, x}, [](In in) { return mse_loss(in[0], in[1]); }},
      {"l1", {x, x}, [](In in) { return l1_loss(in[0], in[1], Reduction::Sum); }},
      {"huber", {x, x}, [](In in) { return huber_loss(in[0], in[1], Reduction::None, 2); }},
      {"smooth_l1", {x, x}, [](In in) { return smooth_l1_loss(in[0], in[1], Reduction::Mean, 2); }},
      {"binary_cross_entropy", {data({5, 7}, -99, 99), data({5, 7}, 0, 1), data({7}, 0.5, 2)},
       [](In in) {
         return binary_cross_entropy_with_logits(in[0], in[1], Reduction::None, in[2], in[2]);
       }},
  };
}
// clang-format on

}  // namespace

Cases model_cases() {
  return joined({activation_cases(), lane_cases(), spatial_cases(), attention_cases(), norm_cases(),
                 convolution_cases(), loss_cases()});
}

}  // namespace sfumato::test
