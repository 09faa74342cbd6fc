// The CPU's integer products, beside its F32 ones and beside BF16's rounding.

#include <gmock/gmock.h>

#include <cmath>

#include "sfumato/autodiff/grad.h"
#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/backend/cpu/precision.h"
#include "sfumato/compiler/plan.h"
#include "sfumato/core/torch_generator.h"
#include "sfumato/ops/autocast.h"
#include "sfumato/ops/ops.h"
#include "support/tensors.h"

namespace sfumato::test {
namespace {

/// A function of activations and a frozen weight, which sums over one axis of each.
struct Product {
  const char* name;
  Shape input;
  int input_axis;
  Shape weight;  ///< Axis 1 is summed over.
  Tensor (*function)(const Tensor& x, const Tensor& weight);
};

void PrintTo(const Product& product, std::ostream* out) { *out << product.name; }

Tensor linear_of(const Tensor& x, const Tensor& weight) { return matmul(x, transpose(weight)); }
Tensor padded_conv(const Tensor& x, const Tensor& weight) {
  return conv(x, weight, {}, {.padding = {weight.size(2) / 2}});
}

// Depths of one run and of several, and heights that leave every size of tile.
const std::array kProducts{
    Product{"linear", {2, 23, 96}, 2, {64, 96}, linear_of},
    Product{"deep_linear", {281, 704}, 1, {352, 704}, linear_of},
    Product{"very_deep_linear", {5, 2688}, 1, {32, 2688}, linear_of},
    Product{"gated",
            {31, 128},
            1,
            {192, 128},
            [](const Tensor& x, const Tensor& weight) {
              const Tensors halves = split(linear_of(x, weight), -1, 2);
              return halves[0] * sigmoid(halves[1]);
            }},
    Product{"pointwise", {2, 64, 5, 7}, 1, {32, 64, 1, 1}, padded_conv},
    Product{"strided",
            {1, 64, 9, 8},
            1,
            {32, 64, 3, 3},
            [](const Tensor& x, const Tensor& weight) {
              return conv(x, weight, {}, {.stride = {2}, .padding = {1}});
            }},
    Product{"winograd", {2, 64, 13, 10}, 1, {96, 64, 3, 3}, padded_conv},
    Product{"wide_winograd", {1, 608, 7, 9}, 1, {352, 608, 3, 3}, padded_conv},
    Product{"doubled",
            {1, 320, 5, 6},
            1,
            {32, 320, 3, 3},
            [](const Tensor& x, const Tensor& weight) {
              return padded_conv(resize_nearest(x, 10, 12), weight);
            }},
};

/// `factor` for one channel in 29 and 1 for the rest, along `axis` of `like`.
Tensor outliers(const Tensor& like, int axis, float factor) {
  Shape shape(like.rank(), 1);
  shape[axis] = like.size(axis);
  std::vector<float> factors(shape[axis], 1);
  for (size_t i = 3; i < factors.size(); i += 29) factors[i] = factor;
  return Tensor::from(factors, shape);
}

Tensor through_bf16(const Tensor& x) { return cast(cast(x, DType::BF16), DType::F32); }

double distance(const Tensor& actual, const Tensor& expected) {
  return std::sqrt(sum(square(actual - expected)).item() / sum(square(expected)).item());
}

/// The function's result, and its gradients for a fixed cotangent.
Function with_gradients(const std::function<Tensor(const Tensors&)>& function) {
  return [=](const Tensors& inputs) {
    const Tensor y = function(inputs);
    const Tensor cotangent = TorchGenerator(7).normal(y.shape());
    const auto loss = [&](const Tensors& x) { return sum(function(x) * cotangent); };
    Tensors results = value_and_grad(loss, inputs).gradients;
    results.insert(results.begin(), y);
    return results;
  };
}

/// Compares the errors of Int16 with those of `in_bf16`, whose activations are rounded for it.
void expect_no_worse_than_bf16(const Function& function, const Function& in_bf16,
                               const Tensors& inputs) {
  const Tensors exact = run_compiled(cpu_backend(), function, inputs);
  const Tensors narrow = run_compiled(cpu_backend(Precision::Int16), function, inputs);
  const Autocast autocast(DType::BF16);
  const Tensors rounded = run_eager(cpu_backend(), in_bf16, inputs);
  EXPECT_GT(distance(narrow[0], exact[0]), 1e-5) << "no integer kernel ran";
  for (size_t i = 0; i < exact.size(); ++i) {
    EXPECT_LE(distance(narrow[i], exact[i]), distance(rounded[i], exact[i])) << "result " << i;
  }
}

int64_t count_not_finite(const Tensor& x) {
  return std::ranges::count_if(x.to_vector<float>(), [](float v) { return !std::isfinite(v); });
}

class Integers : public testing::Test {
 protected:
  TorchGenerator random{1};
};

class IntegerProduct : public Integers, public testing::WithParamInterface<Product> {
 protected:
  Function product_with(const Tensor& frozen) const {
    return with_gradients([=, function = GetParam().function](const Tensors& inputs) {
      return function(inputs[0], frozen);
    });
  }

  void check(const Tensor& input, const Tensor& frozen) const {
    expect_no_worse_than_bf16(product_with(frozen), product_with(through_bf16(frozen)), {input});
  }

  Tensor x = random.normal(GetParam().input);
  Tensor weight = random.normal(GetParam().weight) / 16;
};

TEST_P(IntegerProduct, IsNoWorseThanBf16) {
  check(x, weight);
  check(x * 1e-12, cast(weight, DType::F16));
}

TEST_P(IntegerProduct, IsNoWorseWithChannelsAHundredTimesTheRest) {
  const Tensor uneven = x * outliers(x, GetParam().input_axis, 100);
  check(uneven, weight);
  check(uneven, weight * outliers(weight, 1, 0.01));
  check(x, weight * outliers(weight, 0, 100));
}

// Equal values make each dot product as large as the lengths allow, and a single one makes an
// element so.
TEST_P(IntegerProduct, NeverOverflows) {
  const auto forth_and_back = [&](const Tensor& frozen) -> Function {
    return [=, function = GetParam().function](const Tensors& inputs) {
      const auto loss = [&](const Tensors& in) { return sum(function(in[0], frozen)); };
      return Tensors{function(inputs[0], frozen), value_and_grad(loss, inputs).gradients[0]};
    };
  };
  const Tensor flat = full(x.shape(), -3);
  const Tensor spiked = flat * outliers(x, GetParam().input_axis, 1e4);
  const Tensor even = full(weight.shape(), -1e-3);
  for (const Tensor& input : {flat, spiked}) {
    for (const Tensor& frozen : {even, even * outliers(weight, 0, 30), pow(weight * 4, 9)}) {
      const Tensors exact = run_eager(cpu_backend(), forth_and_back(frozen), {input});
      const Tensors narrow =
          run_eager(cpu_backend(Precision::Int16), forth_and_back(frozen), {input});
      for (size_t i = 0; i < exact.size(); ++i) EXPECT_LT(distance(narrow[i], exact[i]), 0.05) << i;
    }
  }
}

TEST_P(IntegerProduct, KeepsZerosNanAndInfinity) {
  for (const Precision precision : {Precision::Int16, Precision::Int8}) {
    const BackendScope scope(cpu_backend(precision));
    const auto function = GetParam().function;
    EXPECT_EQ(max(abs(function(x * 0, weight))).item(), 0);
    EXPECT_EQ(max(abs(function(x, weight * 0))).item(), 0);
    for (const float poison : {NAN, INFINITY}) {
      const auto spoilt = [&](const Tensor& tensor) {
        std::vector<float> values = tensor.to_vector<float>();
        values[values.size() / 3] = poison;
        return Tensor::from(values, tensor.shape());
      };
      EXPECT_GT(count_not_finite(function(spoilt(x), weight)), 0);
      EXPECT_GT(count_not_finite(function(x, spoilt(weight))), 0);
    }
  }
}

TEST_P(IntegerProduct, IsTheSameHoweverTheWeightIsStored) {
  const Tensor exact = through_bf16(cast(weight, DType::F16));
  const BackendScope scope(cpu_backend(Precision::Int16));
  const Tensor expected = GetParam().function(x, exact);
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
    const Tensor typed = cast(exact, dtype);
    const Tensor by_channel = transpose(as_row_major(transpose(typed, 0, 1)), 0, 1);
    for (const Tensor& stored : {typed, by_channel}) {
      EXPECT_TRUE(close(GetParam().function(x, stored), expected, 0));
    }
  }
}

TEST_P(IntegerProduct, InInt8IsWithinTwoPercent) {
  const Tensors inputs{x * outliers(x, GetParam().input_axis, 100)};
  const Function function = product_with(weight * outliers(weight, 1, 0.01));
  const Tensors exact = run_compiled(cpu_backend(), function, inputs);
  const Tensors narrow = run_compiled(cpu_backend(Precision::Int8), function, inputs);
  for (size_t i = 0; i < exact.size(); ++i) EXPECT_LT(distance(narrow[i], exact[i]), 0.02) << i;
}

INSTANTIATE_TEST_SUITE_P(, IntegerProduct, testing::ValuesIn(kProducts),
                         testing::PrintToStringParamName());

const Function kAttention =
    with_gradients([](const Tensors& qkv) { return attention(qkv[0], qkv[1], qkv[2]); });

TEST_F(Integers, AttentionIsNoWorseThanBf16) {
  for (const auto [queries, keys, size] :
       {std::array<int64_t, 3>{70, 77, 40}, {129, 300, 80}, {5, 128, 16}, {33, 3, 330}}) {
    SCOPED_TRACE(size);
    const Tensor q = random.normal({2, 2, queries, size});
    const Tensor k = random.normal({2, 2, keys, size});
    const Tensor v = random.normal({2, 2, keys, size});
    for (const Tensors& inputs :
         {Tensors{q, k, v}, Tensors{q * 5, k, v},
          Tensors{q * outliers(q, 3, 0.01), k * outliers(k, 3, 100), v * outliers(v, 3, 100)}}) {
      expect_no_worse_than_bf16(kAttention, kAttention, inputs);
    }
  }
}

TEST_F(Integers, MoreThreadsThanHeadsShareAGradient) {
  const Tensors inputs{random.normal({1, 2, 300, 40}), random.normal({1, 2, 150, 40}),
                       random.normal({1, 2, 150, 24})};
  const int threads = thread_count();
  set_thread_count(7);
  expect_no_worse_than_bf16(kAttention, kAttention, inputs);
  set_thread_count(threads);
}

TEST_F(Integers, AttentionOverEqualKeysNeverOverflows) {
  const Tensor ones = full({1, 1, 256, 64}, 1);
  const BackendScope scope(cpu_backend(Precision::Int16));
  EXPECT_TRUE(close(attention(ones, ones, ones), ones, 1e-3));
}

TEST_F(Integers, AttentionWithHugeScoresPicksTheBestKey) {
  const Tensor keys = random.normal({1, 1, 300, 64});
  const Tensor values = random.normal({1, 1, 300, 64});
  const BackendScope scope(cpu_backend(Precision::Int16));
  for (const double size : {1e3, 1e7, 1e11}) {
    EXPECT_LT(distance(attention(keys * size, keys, values), values), 1e-3) << size;
  }
}

TEST_F(Integers, AttentionKeepsNanAndInfinity) {
  const Tensors clean(3, random.normal({1, 1, 40, 32}));
  for (const float poison : {NAN, INFINITY}) {
    for (size_t input = 0; input < clean.size(); ++input) {
      std::vector<float> values = clean[input].to_vector<float>();
      values[100] = poison;
      Tensors inputs = clean;
      inputs[input] = Tensor::from(values, clean[input].shape());
      const Tensors results = run_eager(cpu_backend(Precision::Int16), kAttention, inputs);
      EXPECT_GT(count_not_finite(results[0]), 0) << input;
      EXPECT_GT(count_not_finite(results[1]), 0) << input;
    }
  }
}

TEST_F(Integers, BothPassesShareOnePackedWeight) {
  const Tensor weight = random.normal({256, 256});
  const Compiled both =
      compile(with_gradients([&](const Tensors& x) { return linear_of(x[0], weight); }));
  const BackendScope scope(cpu_backend(Precision::Int16));
  EXPECT_LT(both.plan({{DType::F32, {4, 256}}})->memory().weights, weight.type().bytes() * 0.6);
}

}  // namespace
}  // namespace sfumato::test
