// The tuned kernels cut their work by shape and by the number of threads, and the op table can
// list few of the combinations.

#include "sfumato/autodiff/grad.h"
#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/backend/reference/reference.h"
#include "sfumato/ops/ops.h"
#include "support/tensors.h"

namespace sfumato::test {
namespace {

class RandomShapes : public testing::TestWithParam<int> {
 protected:
  RandomShapes() { set_thread_count(pick<int>({1, 2, 3, 7, 16})); }
  ~RandomShapes() override { set_thread_count(threads_); }

  template <class T = int64_t>
  T pick(const std::vector<T>& choices) {
    return choices[random_() % choices.size()];
  }

  Tensor tensor(const Shape& shape, DType dtype = DType::F32) {
    return uniform(random_, {dtype, shape});
  }

  DType weight_type() { return pick<DType>({DType::F32, DType::F16, DType::BF16}); }

  /// Compares the value and the gradients with the reference's, eager and compiled.
  void check(const std::function<Tensor(const Tensors&)>& op, const Tensors& inputs) {
    SCOPED_TRACE(fmt::format("{} threads, {}", thread_count(), types_of(inputs).front()));
    const Tensor cotangent = tensor(op(inputs).shape());
    const Function function = [&](const Tensors& x) {
      Tensors results = grad([&](const Tensors& y) { return sum(op(y) * cotangent); })(x);
      results.push_back(op(x));
      return results;
    };
    const Tensors expected = run_eager(reference_backend(), function, inputs);
    EXPECT_TRUE(close(run_eager(cpu_backend(), function, inputs), expected, 2e-4));
    EXPECT_TRUE(close(run_compiled(cpu_backend(), function, inputs), expected, 2e-4));
  }

 private:
  Random random_{static_cast<unsigned>(GetParam())};
  int threads_ = thread_count();
};

TEST_P(RandomShapes, Convolution) {
  const int64_t channels = pick({1, 3, 16, 17, 32});
  const int64_t filters = pick({1, 4, 16, 33});
  const Shape x{pick({1, 2}), channels, pick({1, 3, 6}), pick({1, 4, 9})};
  const int64_t taps = pick({1, 3, 3});
  const int64_t padding = taps == 1 ? pick({0, 0, 1}) : pick({1, 1, 2, 3});
  const ConvOptions options{.stride = {pick({1, 1, 2})},
                            .padding = {padding},
                            .padding_after = {padding + pick({0, 0, 1})}};
  const Tensor weight = tensor({filters, channels, taps, taps}, weight_type());
  const int64_t growth = pick({1, 1, 2});
  check(
      [&](const Tensors& in) {
        const Tensor front = growth == 1 ? silu(group_norm(in[0], 1, in[2], in[3], 0.1))
                                         : resize_nearest(in[0], 2 * x[2], 2 * x[3]);
        return conv(front, weight, in[1], options);
      },
      {tensor(x), tensor({filters}), tensor({channels}), tensor({channels})});
}

TEST_P(RandomShapes, ConvolutionWithTrainedWeights) {
  const int64_t channels = pick({2, 3, 16, 35});
  const int64_t groups = pick({1, 1, channels});
  const int64_t filters = groups > 1 ? channels : pick({1, 16, 70});
  const Shape taps{pick({1, 2, 3, 3}), pick({1, 3, 3, 4})};
  const ConvOptions options{.stride = {pick({1, 1, 2}), pick({1, 1, 3})},
                            .padding = {pick({0, 1, 3}), pick({0, 1})},
                            .padding_after = {pick({0, 1}), pick({1, 2})},
                            .dilation = {pick({1, 1, 1, 2}), 1},
                            .groups = groups};
  check([&](const Tensors& in) { return conv(in[0], in[1], {}, options); },
        {tensor({pick({1, 2}), channels, pick({5, 8}), pick({3, 9})}),
         tensor({filters, channels / groups, taps[0], taps[1]})});
}

TEST_P(RandomShapes, Linear) {
  const int64_t depth = pick({1, 15, 33, 321});
  const int64_t width = pick({1, 16, 17, 48});
  const Tensor frozen = tensor({2 * width, depth}, weight_type());
  const Tensor bias = tensor({2 * width}, weight_type());
  check(
      [&](const Tensors& in) {
        const Tensors halves = split(linear(in[0], frozen, bias), -1, 2);
        return linear(halves[0] * gelu(halves[1]), in[1]) + in[0];
      },
      {tensor({pick({1, 2}), pick({1, 5, 13}), depth}), tensor({depth, width})});
}

TEST_P(RandomShapes, Attention) {
  const int64_t heads = pick({1, 2});
  const int64_t size = pick({1, 5, 17});
  const int64_t keys = pick({2, 77, 97});
  const bool causal = pick({0, 1}) == 1;
  check([&](const Tensors& in) { return attention(in[0], in[1], in[2], causal); },
        {tensor({1, heads, pick({2, 17, 65, 130}), size}), tensor({1, heads, keys, size}),
         tensor({1, heads, keys, pick({1, 33})})});
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomShapes, testing::Range(0, 40));

}  // namespace
}  // namespace sfumato::test
