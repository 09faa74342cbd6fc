#include "sfumato/train/conditional_assignment.h"

#include "sfumato/compiler/rewrite.h"
#include "sfumato/core/modes.h"
#include "sfumato/ops/elementwise.h"

namespace sfumato {

void assign_only_if(const Tensor& condition) {
  require(Trace::current() != nullptr, "assign_only_if belongs in a compiled function");
  std::vector<Trace::Binding> assigned;
  Tensors values;
  PerTensor<Tensor> old_value_of;
  for (const Trace::Binding& binding : Trace::current()->bindings()) {
    if (binding.value.is(binding.placeholder)) continue;
    assigned.push_back(binding);
    values.push_back(binding.value);
    old_value_of[binding.value] = binding.placeholder;
  }
  // Whatever reads a new value reads the choice instead, which so fuses with the value's kernel.
  Rewriter graph(values);
  const Tensors choices = graph.run([&](const Node& node) {
    Tensors results = graph.keep(node);
    for (int i = 0; i < std::ssize(results); ++i) {
      if (const Tensor old = old_value_of.at(node, i))
        results[i] = where(condition, results[i], old);
    }
    return results;
  });
  for (size_t i = 0; i < assigned.size(); ++i) {
    const auto& [variable, old, value] = assigned[i];
    // That leaves values that no op makes, and those that several variables are given.
    const bool is_chosen = !choices[i].is(value) && old_value_of[value].is(old);
    variable.assign(is_chosen ? choices[i] : where(condition, choices[i], old));
  }
}

}  // namespace sfumato
