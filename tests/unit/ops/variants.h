#pragma once

#include <algorithm>
#include <numeric>

#include "ops/cases.h"
#include "sfumato/ops/ops.h"
#include "support/tensors.h"

// The ways in which a row of the table of op cases is called.

namespace sfumato::test {

using Loss = std::function<Tensor(const Tensors&)>;

inline Layout dense(const Shape& shape) { return {row_major(shape)}; }

/// Axis 1 innermost. A matrix is transposed instead.
inline Layout channels_last(const Shape& shape) {
  Axes order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (order.size() >= 2) {
    const auto moved = order.begin() + (order.size() == 2 ? 0 : 1);
    std::rotate(moved, moved + 1, order.end());
  }
  return {dense_strides(shape, order)};
}

/// Unaligned, with a gap after every element and every row.
inline Layout with_gaps(const Shape& shape) {
  Shape padded = shape;
  for (int64_t& length : padded) ++length;
  Strides strides = row_major(padded);
  for (int64_t& stride : strides) stride *= 2;
  return {strides, 3};
}

/// One way to hand a case its inputs.
struct Variant {
  const char* name;
  Layout (*layout)(const Shape&);
  bool frozen = false;  ///< Weights are constants of the function, not its inputs.
  DType weights = DType::F32;
};

constexpr std::array kVariants{
    Variant{"dense", dense},
    Variant{"channels last", channels_last},
    Variant{"gaps, f16 weights", with_gaps, false, DType::F16},
    Variant{"frozen weights", dense, true},
    Variant{"frozen f16 weights", dense, true, DType::F16},
    Variant{"channels last, frozen bf16 weights", channels_last, true, DType::BF16},
};

/// A case's function and the inputs to call it with.
struct Call {
  Loss function;
  Tensors inputs;
};

inline Call make_call(const Case& row, const Variant& variant) {
  Random random(1);
  Tensors constants(row.inputs.size());
  Tensors passed;
  for (size_t i = 0; i < row.inputs.size(); ++i) {
    const Input& input = row.inputs[i];
    const TensorType type{input.is_weight ? variant.weights : input.dtype, input.shape};
    const Tensor value =
        with_layout(uniform(random, type, input.low, input.high), variant.layout(input.shape));
    (input.is_weight && variant.frozen ? constants[i] : passed.emplace_back()) = value;
  }
  const auto function = [=](const Tensors& inputs) {
    Tensors all = constants;
    auto next = inputs.begin();
    for (Tensor& slot : all) slot = slot ? slot : *next++;
    return row.function(all);
  };
  return {function, passed};
}

inline std::vector<Variant> variants_of(const Case& row) {
  const bool has_weights = std::ranges::any_of(row.inputs, &Input::is_weight);
  std::vector<Variant> variants(kVariants.begin(), kVariants.end());
  std::erase_if(variants, [&](const Variant& variant) { return variant.frozen && !has_weights; });
  return variants;
}

/// A fixed random weighting of the elements of `y`.
inline Tensor weighted_sum(const Tensor& y) {
  Random random(2);
  return sum(y * uniform(random, y.type()));
}

/// The same call as a loss of its floating inputs alone. Nothing if it can have no gradient.
inline std::optional<Call> as_loss(const Call& call) {
  Tensors floating;
  Tensors placeholders;
  for (const Tensor& input : call.inputs) {
    if (is_floating(input.dtype())) floating.push_back(input);
    placeholders.push_back(Tensor::placeholder(input.type()));
  }
  if (floating.empty() || !is_floating(call.function(placeholders).dtype())) return std::nullopt;
  const auto loss = [=](const Tensors& inputs) {
    Tensors all = call.inputs;
    auto next = inputs.begin();
    for (Tensor& slot : all) slot = is_floating(slot.dtype()) ? *next++ : slot;
    return weighted_sum(call.function(all));
  };
  return Call{loss, floating};
}

}  // namespace sfumato::test
