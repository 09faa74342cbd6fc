#include "sfumato/train/conditional_assignment.h"

#include <cmath>

#include "sfumato/ops/ops.h"
#include "support/tensors.h"
#include "train/toy.h"

namespace sfumato::test {
namespace {

const TensorType kMatrix{DType::F32, {3, 5}};

/// An optimizer's compiled step, from a gradient and, if it is conditional, a truth value.
struct Stepper {
  Stepper(const OptimizerOptions& options, bool is_conditional)
      : optimizer(Optimizer::make({{"w", weight}}, options)),
        step(compile([this, is_conditional](const Tensors& x) {
          optimizer->step({x[0]}, full({}, 0.1));
          if (is_conditional) assign_only_if(x[1]);
          return Tensors{};
        })) {}

  Tensors state() const {
    Tensors values = {weight.value()};
    for (const auto& [name, variable] : optimizer->state()) values.push_back(variable.value());
    return values;
  }

  Variable weight{full(kMatrix.shape, 1)};
  std::unique_ptr<Optimizer> optimizer;
  Compiled step;
};

Tensor truth(bool value) { return full({}, value ? 1 : 0, DType::Bool); }

TEST(ConditionalAssignment, AnOptimizersStepIsTakenWholeOrNotAtAll) {
  for (const OptimizerOptions& options : std::vector<OptimizerOptions>{
           AdamWOptions{}, SgdOptions{}, AdafactorOptions{}, ProdigyOptions{}, MuonOptions{},
           LarsOptions{}, LambOptions{}}) {
    SCOPED_TRACE(describe(options));
    const Stepper plain(options, false);
    const Stepper conditional(options, true);
    Random random(1);
    for (int step = 0; step < 3; ++step) {
      conditional.step({full(kMatrix.shape, NAN), truth(false)});
      EXPECT_TRUE(same_bits(conditional.state(), plain.state()));
      const Tensor gradient = uniform(random, kMatrix);
      plain.step({gradient});
      conditional.step({gradient, truth(true)});
      EXPECT_TRUE(same_bits(conditional.state(), plain.state()));
    }
  }
}

TEST(ConditionalAssignment, AddsNoKernelToAdam) {
  const Stepper plain(AdamWOptions{}, false);
  const Stepper conditional(AdamWOptions{}, true);
  EXPECT_EQ(conditional.step.plan({kMatrix, truth(true).type()})->steps().size(),
            plain.step.plan({kMatrix})->steps().size());
}

TEST(ConditionalAssignment, VariablesThatShareAValueKeepTheirOwn) {
  const Variable a(full({}, 1));
  const Variable b(full({}, 2));
  const Variable c(full({}, 3));
  const Compiled step = compile([&](const Tensors& x) {
    c.assign(a.value());
    a.assign(a.value() + b.value() + 10);
    b.assign(a.value());
    assign_only_if(x[0]);
    return Tensors{};
  });
  const auto after = [&](bool condition) {
    step({truth(condition)});
    return std::vector{a.value().item(), b.value().item(), c.value().item()};
  };
  EXPECT_THAT(after(false), testing::ElementsAre(1, 2, 3));
  EXPECT_THAT(after(true), testing::ElementsAre(13, 13, 1));
}

}  // namespace
}  // namespace sfumato::test
