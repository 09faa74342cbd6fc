// The CUDA back end, from a node to the driver's calls. Each test runs on a mock GPU, and on a real
// one if there is one: `./run test cuda` picks those.

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <set>

#include "cuda/mock_gpu.h"
#include "ops/variants.h"
#include "sfumato/autodiff/grad.h"
#include "sfumato/backend/cuda/cuda.h"
#include "sfumato/backend/cuda/gpu.h"
#include "sfumato/backend/cuda/libraries.h"
#include "sfumato/backend/cuda/lowering.h"
#include "sfumato/backend/cuda/products.h"
#include "sfumato/backend/reference/reference.h"
#include "sfumato/core/graph.h"
#include "sfumato/devices/devices.h"
#include "sfumato/devices/known_answer.h"
#include "sfumato/ops/ops.h"
#include "support/tensors.h"

namespace sfumato::test {
namespace {

using enum DType;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

enum class Hardware : uint8_t { Mock, Real };

/// A GPU that is first opened while this lives starts with nothing on disk.
class EmptyCache {
 public:
  EmptyCache() {
    if (const char* outer = std::getenv("XDG_CACHE_HOME")) outer_ = outer;
    require(mkdtemp(folder_.data()) != nullptr, "cannot make {}", folder_);
    setenv("XDG_CACHE_HOME", folder_.c_str(), 1);
  }
  EmptyCache(const EmptyCache&) = delete;
  EmptyCache& operator=(const EmptyCache&) = delete;

  ~EmptyCache() {
    setenv("XDG_CACHE_HOME", outer_.c_str(), 1);
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

 private:
  std::string outer_;
  std::string folder_ = std::filesystem::temp_directory_path() / "sfumato-cache-XXXXXX";
};

class Gpu : public testing::TestWithParam<Hardware> {
 protected:
  void SetUp() override {
    if (is_mock()) {
      // Plans that an earlier build kept would hide a fault in this one's descriptors.
      static const EmptyCache for_the_whole_run;
      cuda::substitute_api(&MockGpu::api());
    }
    const std::string problem = error_of([&] { gpu(); });
    if (!problem.empty()) GTEST_SKIP() << problem;
  }

  void TearDown() override {
    cuda::substitute_api(nullptr);
    MockGpu::instance().refuses_attention = false;
  }

  static bool is_mock() { return GetParam() == Hardware::Mock; }

  static int ordinal() { return is_mock() ? kMockOrdinal : 0; }

  static const Backend& gpu(Precision precision = Precision::F32) {
    return cuda_backend(ordinal(), precision);
  }

  static void expect_matches(const Function& function, const Tensors& inputs, Precision precision,
                             double tolerance, bool eagerly_too = true) {
    const Tensors expected = run_eager(reference_backend(), function, inputs);
    const BackendScope scope(gpu(precision));
    EXPECT_TRUE(close(compile(function)(inputs), expected, tolerance)) << "compiled";
    if (eagerly_too) {
      EXPECT_TRUE(close(function(inputs), expected, tolerance)) << "eager";
    }
  }

  static void expect_rows_match(const std::function<bool(const Case&)>& filter,
                                Precision precision);
};

class SlowGpu : public Gpu {};
class SlowRealGpu : public Gpu {};

Tensors random_inputs(const std::vector<Shape>& shapes, unsigned seed = 1) {
  Random random(seed);
  Tensors inputs;
  for (const Shape& shape : shapes) inputs.push_back(uniform(random, {F32, shape}));
  return inputs;
}

/// The result, and then the gradients of a fixed weighting of it.
Function with_gradients(const Loss& function) {
  return [function](const Tensors& inputs) {
    Tensors results = grad([&](const Tensors& x) { return weighted_sum(function(x)); })(inputs);
    results.insert(results.begin(), function(inputs));
    return results;
  };
}

Nodes nodes_of(const Case& row) {
  Tensors inputs;
  for (const Input& input : row.inputs)
    inputs.push_back(Tensor::placeholder({input.dtype, input.shape}));
  return pending_nodes({row.function(inputs)});
}

bool has_product(const Case& row) {
  return std::ranges::any_of(nodes_of(row),
                             [](const auto& node) { return cuda::is_product(*node); });
}

double tolerance_of(Precision precision) { return precision == Precision::F16 ? 2e-2 : 1.5e-1; }

/// A sharp softmax magnifies the rounding of its inputs, which is no fault of a kernel.
Tensors representable(Tensors inputs, Precision precision) {
  for (Tensor& x : inputs) {
    if (precision == Precision::F32 || x.dtype() != F32) continue;
    x = cast(cast(x, precision == Precision::F16 ? F16 : BF16), F32);
  }
  return inputs;
}

void Gpu::expect_rows_match(const std::function<bool(const Case&)>& filter, Precision precision) {
  std::vector<std::tuple<std::string, Function, Tensors, double>> calls;
  for (const Case& row : op_cases()) {
    // That row's group is imaginary, and NCCL would wait for it.
    if (row.name.find("all_reduce") != std::string::npos || !filter(row)) continue;
    const double tolerance =
        precision == Precision::F32 ? 3 * row.tolerance : tolerance_of(precision);
    std::vector<Variant> variants = variants_of(row);
    if (is_mock()) variants = {variants.back()};  // The mock is slow.
    for (const Variant& variant : variants) {
      const std::string name = row.name + ", " + variant.name;
      const Call call = make_call(row, variant);
      calls.emplace_back(
          name, [=](const Tensors& x) { return Tensors{call.function(x)}; }, call.inputs,
          tolerance);
      if (const auto loss = as_loss(make_call(row, is_mock() ? kVariants[0] : variant))) {
        calls.emplace_back(name + ", gradient", grad(loss->function), loss->inputs, tolerance);
      }
    }
  }
  ASSERT_GT(calls.size(), 10);
  for (const auto& [name, function, inputs, tolerance] : calls) {
    const BackendScope scope(gpu(precision));  // Planned first, all kernels are compiled at once.
    compile(function).plan(types_of(inputs));
  }
  for (const auto& [name, function, inputs, tolerance] : calls) {
    SCOPED_TRACE(name);
    expect_matches(function, representable(inputs, precision), precision, tolerance, !is_mock());
  }
}

// Our own kernels' source has its own tests on the host, so the mock takes only the products.
TEST_P(SlowGpu, TheOpTableMatchesTheReference) {
  expect_rows_match([](const Case& row) { return !is_mock() || has_product(row); }, Precision::F32);
}

TEST_P(SlowGpu, ProductsIn16BitsStayNearTheReference) {
  // Rounding may carry a value across the kink of a rectifier or a maximum.
  const auto filter = [](const Case& row) {
    return has_product(row) && row.smooth && row.name.find("relu") == std::string::npos;
  };
  expect_rows_match(filter, Precision::F16);
  if (!is_mock()) expect_rows_match(filter, Precision::BF16);
}

// The share of the table that compute-sanitizer has time for.
TEST_P(SlowRealGpu, OneRowForEachOpMatchesTheReference) {
  std::set<const Op*> seen;
  const auto has_new_op = [&](const Case& row) {
    const size_t before = seen.size();
    for (const auto& node : nodes_of(row)) seen.insert(node->op);
    return seen.size() > before;
  };
  expect_rows_match(has_new_op, Precision::F32);
}

TEST_P(Gpu, MatmulTakesEveryLayout) {
  const Function function = [](const Tensors& x) -> Tensors {
    const Tensor odd = slice(x[0], -1, 1, 6);  // It starts 4 bytes in, and has gaps.
    return {matmul(x[0], x[1]),
            linear(x[0], transpose(x[1]), x[2]) + matmul(x[0], x[1]),
            matmul(transpose(x[0]), x[0]),
            matmul(odd, slice(x[1], 0, 0, 5)),
            matmul(unsqueeze(x[0], 1), transpose(unsqueeze(x[0], 0))),
            matmul(slice(x[0], 1, 0, 1), slice(x[1], 1, 2, 3))};
  };
  expect_matches(function, random_inputs({{3, 5, 7}, {7, 4}, {4}}), Precision::F32, 1e-5);
}

TEST_P(Gpu, ConvolutionAndItsGradientsPadEachEndAsAsked) {
  const ConvOptions options{.stride = {2}, .padding = {0, 2}, .padding_after = {1, 1}, .groups = 2};
  expect_matches(with_gradients([&](In x) { return conv(x[0], x[1], {}, options); }),
                 random_inputs({{2, 4, 6, 7}, {6, 2, 3, 3}}), Precision::F32, 1e-5, false);
}

/// One of the three convolutions in F32, as if cuDNN took no more than `most_elements`.
Tensor in_parts(cuda::Gpu& gpu, const Op& op, const Tensors& inputs, const Attributes& attributes,
                int64_t most_elements) {
  Tensors placeholders;
  Tensors placed;
  std::vector<Strides> strides;
  std::vector<const std::byte*> addresses;
  for (const Tensor& x : inputs) {
    const Layout layout = channels_last(x.shape());
    placeholders.push_back(Tensor::placeholder(x.type()));
    strides.push_back(layout.strides);
    addresses.push_back(
        device_address(placed.emplace_back(on_device(gpu, with_layout(x, layout)))));
  }
  const Tensor pending = apply(op, placeholders, attributes);
  const cuda::Routine routine =
      cuda::convolution_routine({gpu.target(), pending.node(), strides, F32}, most_elements);
  std::byte* const output = gpu.allocate(pending.type().bytes());
  const Arguments arguments{addresses, {&output, 1}, gpu.allocate(routine.workspace_bytes)};
  const cuda::Gpu::Turn turn(gpu);
  for (const cuda::Call& call : routine.calls) {
    if (const auto* graph = std::get_if<cuda::DnnGraph>(&call)) {
      EXPECT_LE(element_count(graph->values[0].shape), most_elements);
      EXPECT_LE(element_count(graph->values[2].shape), most_elements);
      make_ready(gpu, *graph, arguments)(arguments);
    } else {
      gpu.launch(std::get<cuda::Launch>(call), arguments);
    }
  }
  const auto buffer = Buffer::allocate(pending.type().bytes());
  gpu.download({buffer->data(), output, pending.type().bytes()});
  gpu.free(output);
  gpu.free(arguments.workspace);
  return {pending.type(), {buffer, {routine.output_strides[0]}}};
}

TEST_P(Gpu, AConvolutionAndItsGradientsAreTheSameInParts) {
  const auto check = [](const Shape& image, const Shape& filter, const ConvOptions& options,
                        int64_t most_elements) {
    SCOPED_TRACE(to_string(image));
    const BackendScope scope(reference_backend());
    const Tensors given = random_inputs({image, filter});
    const Tensor dy = random_inputs({conv(given[0], given[1], {}, options).shape()}, 2)[0];
    const auto compare = [&](const Op& op, const Tensors& inputs, const Attributes& attributes) {
      EXPECT_TRUE(close(in_parts(cuda::Gpu::open(ordinal()), op, inputs, attributes, most_elements),
                        apply(op, inputs, attributes), 1e-4))
          << op.name;
    };
    compare(op::conv, given, options);
    compare(op::conv_input_gradient, {dy, given[1]}, op::ConvGradient{options, image});
    compare(op::conv_weight_gradient, {given[0], dy}, op::ConvGradient{options, filter});
  };
  const ConvOptions same{{1, 1}, {1, 1}, {1, 1}, {1, 1}};
  check({3, 2, 4, 4}, {3, 2, 3, 3}, same, 600);    // Two samples, and then one.
  check({1, 2, 47, 2}, {3, 2, 3, 3}, same, 1536);  // Bands of four rows, and then of three.
  // Pieces of rows, with gaps between their windows, of which the first hold only padding.
  check({2, 4, 9, 14}, {2, 2, 2, 2}, {{4, 2}, {3, 0}, {0, 1}, {2, 1}, 2}, 1000);
  check({1, 2, 61}, {2, 2, 3}, {{1}, {2}, {2}, {2}}, 512);
}

TEST_P(SlowRealGpu, ConvolvesOneImageOfMoreThan2To31Elements) {
  constexpr int64_t kSide = 5800;
  constexpr int64_t kCompared = 4;
  if (gpu().device()->available_memory() < int64_t{12} << 30) GTEST_SKIP() << "it needs 12 GiB";
  const Tensors given = random_inputs({{1, kSide, 1, 1}, {1, 1, kSide, 64}, {8, 64, 3, 3}});
  const auto left_edge = [&](const Backend& backend, DType dtype, int64_t width) {
    const BackendScope scope(backend);
    const Tensor pixels = cast(given[0], dtype) * cast(slice(given[1], 2, 0, width), dtype);
    const Tensor y =
        conv(permute(pixels, {0, 3, 1, 2}), cast(given[2], dtype), {}, {.padding = {1}});
    return cast(slice(y, 3, 0, kCompared), F32);
  };
  EXPECT_TRUE(close(left_edge(gpu(Precision::F16), F16, kSide),
                    left_edge(default_backend(), F32, kCompared + 1), 2e-2));
}

TEST_P(Gpu, FusedAttentionAndItsStandInAgreeWithTheReference) {
  const Function function = with_gradients([](In x) { return attention(x[0], x[1], x[2]); });
  for (const int64_t keys : {77, 13}) {
    MockGpu::instance().refuses_attention = keys == 13;
    const Tensors inputs = random_inputs({{2, 2, 9, 16}, {2, 2, keys, 16}, {2, 2, keys, 16}});
    expect_matches(function, inputs, Precision::F16, 1e-2, false);
  }
}

TEST_P(SlowGpu, AttentionOverManyKeysTakesItsQueriesInRuns) {
  const Function function = with_gradients([](In x) { return attention(x[0], x[1], x[2], true); });
  const Tensors inputs = random_inputs({{1, 1, 4200, 4}, {1, 1, 4200, 4}, {1, 1, 4200, 4}});
  const Tensors expected = run_compiled(default_backend(), function, inputs);
  const BackendScope scope(gpu());
  EXPECT_TRUE(close(compile(function)(inputs), expected, 1e-4));
}

TEST_P(Gpu, AReplayedPlanFollowsItsInputsAndVariables) {
  const Tensors weights = random_inputs({{7, 7}});
  const auto trained = [&](const Backend& backend, std::shared_ptr<Plan>* plan) {
    const BackendScope scope(backend);
    const auto arena = std::make_shared<Arena>();
    Variables state;
    for (const Tensor& start : random_inputs(std::vector<Shape>(6, {5, 7})))
      state.emplace_back(start);
    const Function function = [&](const Tensors& x) {
      const Tensor steady = matmul(x[0], weights[0]);
      for (const Variable& each : state)
        each.assign(matmul(each.value(), weights[0]) + steady + x[1]);
      return Tensors{state[0].value() + state[5].value()};
    };
    const Compiled step = compile(function, {.steady_inputs = {0}, .arena = arena});
    Tensors results;
    Tensor steady;
    for (unsigned call = 0; call < 7; ++call) {
      if (call % 3 == 0) steady = random_inputs({{5, 7}}, call)[0];
      if (call == 5) arena->release();  // Which moves every address.
      results.push_back(step({steady, random_inputs({{5, 7}}, 10 + call)[0]})[0]);
    }
    *plan = step.plan({steady.type(), steady.type()});
    return results;
  };
  std::shared_ptr<Plan> plan;
  const Tensors expected = trained(reference_backend(), &plan);
  const int64_t waits = MockGpu::instance().waits;
  const Tensors replayed = trained(gpu(), &plan);
  EXPECT_EQ(MockGpu::instance().waits, waits) << "no call may wait for the GPU";
  EXPECT_TRUE(plan->was_replayed());
  EXPECT_TRUE(close(replayed, expected, 1e-4));

  setenv("SFUMATO_CUDA_GRAPHS", "0", 1);
  const Tensors direct = trained(gpu(), &plan);
  unsetenv("SFUMATO_CUDA_GRAPHS");
  EXPECT_FALSE(plan->was_replayed());
  EXPECT_TRUE(close(replayed, direct, 0));
}

TEST_P(Gpu, WhatRunsOnTheHostIsReportedAndNeverRecorded) {
  const BackendScope scope(gpu());
  const Compiled product = compile([](const Tensors& x) { return Tensors{matmul(x[0], x[0])}; });
  for (const double value : {1., 2., 3.}) {
    const Tensor x = Tensor::from(std::vector(4, value), {2, 2});
    EXPECT_THAT(product({x})[0].to_vector(), testing::Each(2 * value * value));
  }
  const auto plan = product.plan({{F64, {2, 2}}});
  EXPECT_FALSE(plan->was_replayed());
  EXPECT_THAT(plan->steps()[0].fallback, HasSubstr("host"));
}

TEST_P(Gpu, ABadIndexIsAnErrorWhenTheResultIsRead) {
  const BackendScope scope(gpu());
  const Tensor table = random_inputs({{5, 7}})[0];
  const auto look_up = [&](int64_t row) {
    take(table, 0, Tensor::from<int64_t>({row}, {1})).to_vector();
  };
  EXPECT_THAT(error_of([&] { look_up(5); }), HasSubstr("on the GPU"));
  EXPECT_EQ(error_of([&] { look_up(4); }), "");
}

TEST_P(Gpu, In16BitsABlockConvertsNothingAndKeepsItsResidualInF32) {
  const Tensors weights = random_inputs({{16}, {64, 16}, {16, 32}});
  const Function block = [&](const Tensors& x) {
    const Tensors halves =
        split(linear(layer_norm(x[0], weights[0], weights[0]), weights[1]), -1, 2);
    return Tensors{linear(halves[0] * gelu(halves[1]), weights[2], weights[0]) + x[0]};
  };
  // Past what F16 holds: only the norm and the last sum may see these values.
  const Tensors inputs{random_inputs({{2, 5, 16}})[0] * 1e6};
  expect_matches(block, inputs, Precision::F16, 1e-6, false);
  const BackendScope scope(gpu(Precision::F16));
  const std::vector<StepReport> steps = compile(block).plan(types_of(inputs))->steps();
  std::vector<std::string> kernels;
  for (const StepReport& step : steps) kernels.push_back(step.kernel);
  EXPECT_THAT(kernels, Not(Contains("convert")));
  EXPECT_THAT(steps[0].signature, HasSubstr("-> f16"));
}

TEST_P(Gpu, PlansFromTheDiskComputeWhatNewOnesDo) {
  // Each back end makes its own kernels, and for tensors in F16 both ask cuDNN for the same.
  const Function function = [](const Tensors& x) -> Tensors {
    return {conv(x[0], x[1]), attention(x[0], x[0], x[0])};
  };
  Tensors inputs = random_inputs({{2, 8, 11, 16}, {8, 8, 3, 3}});
  for (Tensor& x : inputs) x = cast(x, F16);
  expect_matches(function, inputs, Precision::F16, 2e-2, false);
  expect_matches(function, inputs, Precision::BF16, 2e-2, false);
}

TEST_P(Gpu, KnowsTheKnownAnswers) {
  EXPECT_EQ(error_of([] { check_known_answers(gpu()); }), "");
}

std::string name_of(const testing::TestParamInfo<Hardware>& info) {
  return info.param == Hardware::Mock ? "Mock" : "Real";
}

INSTANTIATE_TEST_SUITE_P(, Gpu, testing::Values(Hardware::Mock, Hardware::Real), name_of);
INSTANTIATE_TEST_SUITE_P(, SlowGpu, testing::Values(Hardware::Mock, Hardware::Real), name_of);
INSTANTIATE_TEST_SUITE_P(, SlowRealGpu, testing::Values(Hardware::Real), name_of);

/// Mock GPUs, and an empty cache.
class FirstUse : public testing::Test {
 protected:
  void SetUp() override { cuda::substitute_api(&MockGpu::api()); }

  void TearDown() override {
    use_device("cpu");
    MockGpu::instance().fault = MockGpu::Fault::None;
    cuda::substitute_api(nullptr);
  }

  /// Each has its own number, since a back end keeps the kernels that it has made.
  static std::string refusal_of(int ordinal, MockGpu::Fault fault) {
    MockGpu::instance().fault = fault;
    return error_of([&] { use_device(fmt::format("cuda:{}", ordinal)); });
  }

 private:
  EmptyCache cache_;
};

TEST_F(FirstUse, AGpuThatComputesWronglyOrThrowsIsRefusedWithTheCause) {
  using enum MockGpu::Fault;
  EXPECT_THAT(refusal_of(9, DropsBias), HasSubstr("check: in f16, a result differs from the CPU"));
  EXPECT_THAT(refusal_of(12, SkipsReplay), HasSubstr("differs from the CPU"));
  EXPECT_THAT(refusal_of(15, RefusesConvolution),
              testing::ContainsRegex("cuda:15 cannot be used.*known-answer check.*cuDNN"));
  EXPECT_EQ(current_device(), "cpu");
}

TEST_F(FirstUse, OnlyAPassIsRememberedAndOnlyForThatGpu) {
  using enum MockGpu::Fault;
  EXPECT_NE(refusal_of(18, DropsBias), "");
  EXPECT_EQ(refusal_of(18, None), "");
  EXPECT_EQ(current_device(), "cuda:18");
  const int64_t waits = MockGpu::instance().waits;
  EXPECT_EQ(refusal_of(18, DropsBias), "");
  EXPECT_EQ(MockGpu::instance().waits, waits);
  EXPECT_NE(refusal_of(9, DropsBias), "");
}

TEST_F(FirstUse, OurKernelAddsABiasThatCublasRefuses) {
  using enum MockGpu::Fault;
  const Function function = [](const Tensors& x) {
    return Tensors{linear(x[0], x[1], x[2]) + x[3]};
  };
  const Tensors inputs = random_inputs({{2, 5, 16}, {8, 16}, {8}, {2, 5, 8}});
  const Tensors expected = run_eager(reference_backend(), function, inputs);
  for (const auto& [ordinal, fault] : {std::pair{10, ProposesNoBias}, {11, LaunchesNoBias}}) {
    MockGpu::instance().fault = fault;
    const BackendScope scope(cuda_backend(ordinal, Precision::F16));
    const Compiled compiled = compile(function);
    testing::internal::CaptureStderr();
    for (int run = 0; run < 3; ++run) EXPECT_TRUE(close(compiled(inputs), expected, 1e-2));
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("no kernel for gemm bias=true"));
    EXPECT_TRUE(compiled.plan(types_of(inputs))->was_replayed());
  }
}

TEST_F(FirstUse, CudnnsPlansAreKeptAndThoseThatCannotBeUsedAreBuiltAgain) {
  using enum MockGpu::Fault;
  const Tensors inputs = random_inputs({{1, 2, 5, 5}, {2, 2, 3, 3}});
  // A back end that is new starts as one in another process would.
  const auto searches = [&](int ordinal, Precision precision, MockGpu::Fault fault) {
    MockGpu::instance().fault = fault;
    const Function function = [](const Tensors& x) { return Tensors{conv(x[0], x[1])}; };
    const int64_t before = MockGpu::instance().searches;
    EXPECT_TRUE(close(run_eager(cuda_backend(ordinal, precision), function, inputs),
                      run_eager(reference_backend(), function, inputs), 1e-2));
    return MockGpu::instance().searches - before;
  };
  EXPECT_EQ(searches(13, Precision::F32, WritesNoPlans), 1);
  EXPECT_EQ(searches(14, Precision::F32, None), 1);
  EXPECT_EQ(searches(16, Precision::F32, None), 0);
  EXPECT_EQ(searches(16, Precision::F16, None), 1);
  EXPECT_EQ(searches(17, Precision::F32, ReadsNoPlans), 1);
  for (const auto& entry :
       std::filesystem::directory_iterator(cuda::DiskCache::standard().folder())) {
    std::filesystem::resize_file(entry, entry.file_size() - 1);
  }
  EXPECT_EQ(searches(19, Precision::F32, None), 1);
  EXPECT_EQ(searches(20, Precision::F32, None), 0);
}

}  // namespace
}  // namespace sfumato::test
