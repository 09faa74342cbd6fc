// What is checked of every row of cases.cpp.

#include <gmock/gmock.h>

#include <cmath>
#include <fstream>
#include <set>

#include "ops/variants.h"
#include "sfumato/autodiff/grad.h"
#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/backend/reference/reference.h"
#include "sfumato/ops/ops.h"
#include "support/tensors.h"

namespace sfumato::test {
namespace {

void expect_cpu_matches_reference(const Function& function, const Tensors& inputs,
                                  double tolerance) {
  const Tensors expected = run_eager(reference_backend(), function, inputs);
  EXPECT_TRUE(close(run_eager(cpu_backend(), function, inputs), expected, tolerance)) << "eager";
  EXPECT_TRUE(close(run_compiled(cpu_backend(), function, inputs), expected, tolerance))
      << "compiled";
}

/// Compares each input's gradient with a central difference along a random direction, in F64.
void expect_slopes_match(const Loss& loss, Tensors inputs) {
  constexpr double kStep = 1e-6;
  const BackendScope scope(reference_backend());
  for (Tensor& input : inputs) input = cast(input, DType::F64);
  const auto [value, gradients] = value_and_grad(loss, inputs);
  const double rounding = 1e-14 * (1 + std::abs(value.item())) / kStep;
  Random random(3);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor direction = uniform(random, inputs[i].type());
    const auto loss_at = [&](double distance) {
      Tensors moved = inputs;
      moved[i] = inputs[i] + direction * distance;
      return loss(moved).item();
    };
    const double length = std::sqrt(sum(square(gradients[i])).item());
    EXPECT_NEAR(sum(gradients[i] * direction).item(),
                (loss_at(kStep) - loss_at(-kStep)) / (2 * kStep), 1e-6 * (1 + length) + rounding)
        << "input " << i;
  }
}

class OpTable : public testing::TestWithParam<Case> {};

TEST_P(OpTable, CpuMatchesReference) {
  for (const Variant& variant : variants_of(GetParam())) {
    SCOPED_TRACE(variant.name);
    const Call call = make_call(GetParam(), variant);
    expect_cpu_matches_reference([&](const Tensors& x) { return Tensors{call.function(x)}; },
                                 call.inputs, GetParam().tolerance);
  }
}

TEST_P(OpTable, CompiledMatchesEagerOnTheReference) {
  const Call call = make_call(GetParam(), kVariants.back());
  const Function function = [&](const Tensors& x) { return Tensors{call.function(x)}; };
  EXPECT_TRUE(close(run_compiled(reference_backend(), function, call.inputs),
                    run_eager(reference_backend(), function, call.inputs), 1e-6));
}

/// The rows that have a gradient and pass `filter`.
std::vector<Case> differentiable_cases(bool (*filter)(const Case&)) {
  std::vector<Case> rows;
  std::ranges::copy_if(op_cases(), std::back_inserter(rows), [&](const Case& row) {
    Tensors inputs;
    for (const Input& input : row.inputs) {
      inputs.push_back(Tensor::placeholder({input.dtype, input.shape}));
    }
    return filter(row) && as_loss({row.function, inputs});
  });
  return rows;
}

bool is_small(const Case& row) {
  return std::ranges::all_of(row.inputs,
                             [](const Input& input) { return element_count(input.shape) < 1000; });
}

class OpGradient : public OpTable {};
class OpSlope : public OpTable {};
class OpCurvature : public OpTable {};

TEST_P(OpGradient, CpuMatchesReference) {
  for (const Variant& variant : variants_of(GetParam())) {
    SCOPED_TRACE(variant.name);
    if (const auto loss = as_loss(make_call(GetParam(), variant))) {
      expect_cpu_matches_reference(grad(loss->function), loss->inputs, 3 * GetParam().tolerance);
    }
  }
}

TEST_P(OpSlope, MatchesFiniteDifferences) {
  const Call loss = as_loss(make_call(GetParam(), kVariants[0])).value();
  expect_slopes_match(loss.function, loss.inputs);
}

TEST_P(OpCurvature, MatchesFiniteDifferences) {
  // Squaring gives linear ops a second derivative too.
  const Call loss = as_loss(make_call(GetParam(), kVariants[0])).value();
  const Function slopes = grad([&](const Tensors& x) { return square(loss.function(x)); });
  const auto total_slope = [&](const Tensors& x) {
    Tensor total = full({}, 0, DType::F64);
    for (const Tensor& slope : slopes(x)) total = total + weighted_sum(slope);
    return total;
  };
  expect_slopes_match(total_slope, loss.inputs);
}

INSTANTIATE_TEST_SUITE_P(, OpTable, testing::ValuesIn(op_cases()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, OpGradient,
                         testing::ValuesIn(differentiable_cases([](const Case&) { return true; })),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, OpSlope, testing::ValuesIn(differentiable_cases([](const Case& row) {
                           return row.smooth;
                         })),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, OpCurvature, testing::ValuesIn(differentiable_cases([](const Case& row) {
                           return row.smooth && is_small(row);
                         })),
                         testing::PrintToStringParamName());

/// The ops that the headers of ops/ declare. Tests run in the project's root.
std::set<std::string> declared_ops() {
  constexpr std::string_view kPrefix = "extern const Op ";
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator("src/sfumato/ops")) {
    std::ifstream file(entry.path());
    for (std::string line; std::getline(file, line);) {
      if (!line.starts_with(kPrefix)) continue;
      names.insert(line.substr(kPrefix.size(), line.find(';') - kPrefix.size()));
    }
  }
  return names;
}

/// The CPU, noting the name of each op and scalar function that it is asked about.
class Observer final : public Backend {
 public:
  std::string name() const override { return "observer"; }

  bool supports(const Node& node) const override {
    note(node);
    return cpu_backend().supports(node);
  }

  Kernel prepare(const Node& node, std::span<const Strides> strides) const override {
    return cpu_backend().prepare(node, strides);
  }

  void note(const Node& node) const {
    seen.emplace(node.op->name);
    if (node.op != &op::elementwise) return;
    seen.emplace(scalar_function(node.attributes.as<op::Elementwise>().function).name);
  }

  mutable std::set<std::string> seen;
};

TEST(OpCases, CoverEveryOpAndScalarFunction) {
  const Observer observer;
  const BackendScope scope(observer);
  const auto plan = [&](const Function& function, const Tensors& inputs) {
    const Function traced = [&](const Tensors& placeholders) {
      Tensors results = function(placeholders);
      for (const Node* node : nodes_behind(results)) observer.note(*node);
      return results;
    };
    compile(traced).plan(types_of(inputs));
  };
  for (const Case& row : op_cases()) {
    for (const Variant& variant : {kVariants.front(), kVariants.back()}) {
      const Call call = make_call(row, variant);
      plan([&](const Tensors& x) { return Tensors{call.function(x)}; }, call.inputs);
      if (const auto loss = as_loss(call)) plan(grad(loss->function), loss->inputs);
    }
  }
  std::set<std::string> names = declared_ops();
  ASSERT_THAT(names, testing::Contains("matmul"));
  for (const ScalarFunction& function : scalar_functions()) names.emplace(function.name);
  for (const std::string& name : names) EXPECT_TRUE(observer.seen.contains(name)) << name;
}

}  // namespace
}  // namespace sfumato::test
