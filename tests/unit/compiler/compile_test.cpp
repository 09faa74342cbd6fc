#include "sfumato/compiler/compile.h"

#include <gmock/gmock.h>

#include "sfumato/backend/reference/reference.h"
#include "sfumato/core/graph.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/core/variable.h"
#include "sfumato/ops/ops.h"
#include "support/tensors.h"

namespace sfumato::test {
namespace {

using enum DType;
using testing::ElementsAre;

/// The reference, counting its matrix products. It asks for a copy of their right-hand sides, as a
/// back end that packs weights does.
class CountingBackend final : public Backend {
 public:
  std::string name() const override { return name_; }
  bool supports(const Node& node) const override { return reference_backend().supports(node); }

  Kernel prepare(const Node& node, std::span<const Strides> strides) const override {
    Kernel kernel = reference_backend().prepare(node, strides);
    if (node.op != &op::matmul) return kernel;
    const int64_t bytes = node.inputs[1].type().bytes();
    const auto pack = [this, bytes](const std::byte* source, std::byte* target) {
      ++packings;
      std::copy_n(source, bytes, target);
    };
    kernel.conversions = {std::nullopt, Conversion{"copy", bytes, pack}};
    kernel.run = [this, run = kernel.run](const Arguments& arguments) {
      ++products;
      run(arguments);
    };
    return kernel;
  }

  mutable int products = 0;
  mutable int packings = 0;

 private:
  // Kernels are cached by this name, and each counts into the back end that made it.
  std::string name_ = testing::UnitTest::GetInstance()->current_test_info()->name();
};

class Counted : public testing::Test {
 protected:
  Tensor matrix(int64_t rows = 4) { return uniform(random, {F32, {rows, 4}}); }

  Random random{1};
  CountingBackend backend;
  BackendScope scope{backend};
};

TEST(Compile, TracesOnceForEachSignature) {
  int traces = 0;
  const Compiled twice = compile([&](const Tensors& x) {
    ++traces;
    return Tensors{x[0] * 2};
  });
  EXPECT_THAT(twice({full({2}, 1)})[0].to_vector(), ElementsAre(2, 2));
  EXPECT_THAT(twice({arange(3, F32)})[0].to_vector(), ElementsAre(0, 2, 4));
  EXPECT_THAT(twice({arange(2, F32)})[0].to_vector(), ElementsAre(0, 2));
  EXPECT_EQ(traces, 2);
}

TEST(Compile, ResultsOutliveTheNextCall) {
  const Compiled function = compile([](const Tensors& x) { return Tensors{transpose(x[0] + 1)}; });
  const Tensor first = function({reshape(arange(4, F32), {2, 2})})[0];
  function({full({2, 2}, 9)});
  EXPECT_THAT(first.to_vector(), ElementsAre(1, 3, 2, 4));
  EXPECT_EQ(first.storage().layout.strides, row_major(first.shape()));
}

TEST(Compile, AFailedTraceOrRunLeavesTheEngineUsable) {
  const Compiled peek = compile([](const Tensors& x) { return Tensors{full({}, x[0].item())}; });
  EXPECT_NE(error_of([&] { peek({full({}, 1)}); }), "");
  EXPECT_EQ((full({}, 1) + 1).item(), 2);

  const Compiled pick = compile([](const Tensors& x) { return Tensors{take(arange(3), 0, x[0])}; });
  EXPECT_NE(error_of([&] { pick({full({1}, 3, I64)}); }), "");
  request_interrupt();
  EXPECT_THROW(pick({full({1}, 2, I64)}), Interrupted);
  EXPECT_EQ(pick({full({1}, 2, I64)})[0].item(), 2);
}

TEST(Compile, ReusesTheMemoryOfAReplacedValueOnlyIfNobodyHoldsIt) {
  const Variable count(Tensor::from(std::vector<float>(8), {8}));
  const Compiled step = compile([&](const Tensors&) {
    count.assign(count.value() + 1);
    return Tensors{};
  });
  const std::weak_ptr first = count.value().storage().buffer;
  step({});
  const Tensor view = slice(count.value(), 0, 2, 4);
  step({});
  EXPECT_EQ(count.value().storage().buffer, first.lock());
  step({});
  step({});
  EXPECT_EQ(view.to_vector(), std::vector<float>(2, 1));
  EXPECT_EQ(count.value().to_vector(), std::vector<float>(8, 4));
}

TEST(Compile, ReadsVariablesAtEachCallAndAssignsThemAtItsEnd) {
  const Variable a(full({}, 1));
  const Variable b(full({}, 10));
  const Compiled step = compile([&](const Tensors&) {
    const Tensor old = a.value();
    a.assign(b.value());
    b.assign(old + a.value());
    return Tensors{old};
  });
  step.plan({});
  EXPECT_EQ(a.value().item(), 1) << "planning must assign nothing";
  EXPECT_EQ(step({})[0].item(), 1);
  const Tensor kept = b.value();
  a.assign(full({}, 100));
  EXPECT_EQ(step({})[0].item(), 100);
  EXPECT_EQ(a.value().item(), 11);
  EXPECT_EQ(b.value().item(), 111);
  EXPECT_EQ(kept.item(), 11) << "a value that was read must never change";
}

TEST_F(Counted, UnusedAndRepeatedWorkIsDropped) {
  const Compiled function = compile([](const Tensors& x) {
    matmul(x[1], x[0]);
    return Tensors{matmul(x[0], x[1]) + matmul(x[0], x[1])};
  });
  function({matrix(), matrix()});
  EXPECT_EQ(backend.products, 1);
}

TEST_F(Counted, HoistedWorkRerunsOnlyWhenItsSteadyInputChanges) {
  const Tensor weight = matrix();
  const Function function = [&](const Tensors& x) { return Tensors{x[0] + matmul(x[1], weight)}; };
  const Compiled compiled = compile(function, {.steady_inputs = {1}});
  const auto products_after = [&](const Tensor& steady) {
    const Tensors inputs{matrix(), steady};
    EXPECT_TRUE(close(compiled(inputs), run_eager(reference_backend(), function, inputs)));
    return backend.products;
  };
  const Tensor text = matrix();
  EXPECT_EQ(products_after(text), 1);
  EXPECT_EQ(products_after(text), 1);
  // Each of these is freed before the next is made, perhaps at the same address.
  EXPECT_EQ(products_after(matrix()), 2);
  EXPECT_EQ(products_after(matrix()), 3);
}

TEST_F(Counted, PlansShareOnePackedCopyOfAFrozenWeight) {
  const Variable weight = Variable::frozen(matrix());
  const Function function = [&](const Tensors& x) { return Tensors{linear(x[0], weight.value())}; };
  const Compiled first = compile(function);
  const Compiled second = compile(function);
  first.plan({{F32, {4, 4}}});
  EXPECT_EQ(backend.packings, 0) << "planning must read no weight";
  first({matrix()});
  first({matrix(7)});
  second({matrix()});
  EXPECT_EQ(backend.packings, 1);

  first.clear();
  second.clear();
  first({matrix()});
  EXPECT_EQ(backend.packings, 2) << "a copy that no plan uses must be freed";
}

TEST_F(Counted, AWeightInTrainingIsPackedAfresh) {
  const Variable weight(matrix());
  const Compiled function =
      compile([&](const Tensors& x) { return Tensors{matmul(x[0], weight.value())}; });
  const Tensor x = matrix();
  function({x});
  weight.assign(matrix());
  EXPECT_TRUE(close(function({x})[0], matmul(x, weight.value())));
}

TEST(Plan, ReusesMemoryAndKnowsItsSizeFromShapesAlone) {
  // Each of the 40 results takes 256 GiB, so nothing can have been allocated or read.
  const TensorType activations{F32, {int64_t{1} << 30, 64}};
  const Compiled chain = compile([](const Tensors& x) {
    Tensor y = x[0];
    for (int i = 0; i < 40; ++i) y = matmul(y, x[1]);
    return Tensors{y};
  });
  const PlanMemory memory = chain.plan({activations, {F32, {64, 64}}})->memory();
  EXPECT_EQ(memory.outputs, activations.bytes());
  EXPECT_GE(memory.arena, activations.bytes());
  EXPECT_LT(memory.arena, 3 * activations.bytes());
}

TEST(Plan, AttentionNeverHoldsItsScores) {
  const TensorType heads{F32, {8, 5, 9216, 64}};
  const Compiled function =
      compile([](const Tensors& x) { return Tensors{attention(x[0], x[1], x[2])}; });
  EXPECT_LT(function.plan({heads, heads, heads})->memory().arena, 5 * heads.bytes());
}

TEST(Plan, FunctionsThatShareAnArenaKeepTheirHoistedResults) {
  const auto arena = std::make_shared<Arena>();
  const Function function = [](const Tensors& x) {
    return Tensors{matmul(matmul(x[0], x[0]), exp(x[1]))};
  };
  const Compiled small = compile(function, {.steady_inputs = {1}, .arena = arena});
  const Compiled large = compile(function, {.arena = arena});
  Random random(1);
  const Tensors inputs{uniform(random, {F32, {5, 5}}), uniform(random, {F32, {5, 5}})};
  const Tensors before = small(inputs);
  large({full({50, 50}, NAN), full({50, 50}, NAN)});
  EXPECT_TRUE(close(small(inputs), before, 0));
}

TEST(Plan, ReportsItsKernelsAndFallbacks) {
  const Compiled function = compile([](const Tensors& x) {
    const Scope scope(std::make_shared<const std::string>("head"));
    return Tensors{silu(linear(x[0], x[1], x[2]))};
  });
  const auto steps_in = [&](DType dtype) {
    return function.plan({{dtype, {8, 16}}, {dtype, {32, 16}}, {dtype, {32}}})->steps();
  };
  for (const StepReport& step : steps_in(F32)) {
    EXPECT_EQ(step.module, "head");
    EXPECT_EQ(step.fallback, "");
  }
  EXPECT_THAT(steps_in(F64), testing::Contains(testing::Field(&StepReport::fallback,
                                                              testing::Not(testing::IsEmpty()))));
}

TEST(Graph, PrintsALineForEachInputAndOp) {
  const Tensor x = Tensor::placeholder({F32, {4, 2}});
  EXPECT_EQ(print_graph({exp(matmul(x, full({2, 8}, 1)))}),
            "%0 = input : f32[4, 2]\n"
            "%1 = constant : f32[2, 8]\n"
            "%2 = matmul(%0, %1) : f32[4, 8]\n"
            "%3 = elementwise(%2) exp f32 : f32[4, 8]\n"
            "return %3\n");
}

}  // namespace
}  // namespace sfumato::test
