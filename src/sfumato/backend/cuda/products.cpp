#include "sfumato/backend/cuda/products.h"

#include <algorithm>

#include "sfumato/backend/cuda/kernels/kernels.h"

namespace sfumato::cuda {
namespace {

bool is_convolution(const Node& node) {
  return node.op == &op::conv || node.op == &op::conv_input_gradient ||
         node.op == &op::conv_weight_gradient;
}

bool is_attention(const Node& node) {
  return node.op == &op::attention || node.op == &op::attention_gradient;
}

bool has_empty_input(const Node& node) {
  return std::ranges::any_of(node.inputs, [](const Tensor& x) { return x.element_count() == 0; });
}

/// A sum of no terms.
Routine zeros(const ProductRequest& request) {
  RoutineBuilder builder(request.target, request.node, request.input_strides);
  for (int index = 0; index < std::ssize(request.node.types); ++index) {
    const Shape& shape = request.node.types[index].shape;
    fill(builder.recipe(), 0, builder.output(index, row_major(shape)));
  }
  return std::move(builder).finish("fill");
}

}  // namespace

bool is_product(const Node& node) {
  if (node.types[0].dtype == DType::F64) return false;
  if (node.op == &op::fused_matmul) {
    // Any activation costs a kernel of its own, and so is left to join the chain that follows.
    const auto& fused = node.attributes.as<op::FusedMatmul>();
    return fused.activation == Fn::Copy && node.inputs[1].rank() == 2 && !has_empty_input(node);
  }
  if (is_attention(node)) return !has_empty_input(node);
  return node.op == &op::matmul || is_convolution(node);
}

DType operand_type(const Node& node, DType preferred) {
  const DType result = node.types[0].dtype;
  return size_of(result) == 2 ? result : preferred;
}

bool is_operand(const Node& node, size_t input) {
  if (node.op == &op::attention_gradient) return input <= 3 || input == 5;
  return input < (node.op == &op::attention ? 3 : 2);
}

Routine product_routine(const ProductRequest& request) {
  if (has_empty_input(request.node)) return zeros(request);
  if (is_attention(request.node)) return attention_routine(request);
  return is_convolution(request.node) ? convolution_routine(request) : matmul_routine(request);
}

}  // namespace sfumato::cuda
