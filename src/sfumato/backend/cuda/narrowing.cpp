#include "sfumato/backend/cuda/narrowing.h"

#include <algorithm>
#include <ranges>

#include "sfumato/backend/cuda/products.h"
#include "sfumato/core/graph.h"
#include "sfumato/ops/fused.h"

namespace sfumato::cuda {
namespace {

/// The most that any user asks of a tensor.
enum class Need : uint8_t {
  Rounded,  ///< It rounds the values anyway.
  AnyType,  ///< It reads any type, and would use all the bits.
  OwnType,
};

/// Whether its kernel loads and stores any floating types, and computes in F32.
bool takes_any_type(const Node& node) {
  if (node.op == &op::elementwise) {
    const auto [function, compute] = node.attributes.as<op::Elementwise>();
    return compute == DType::F32 || (function == Fn::Copy && size_of(compute) == 2);
  }
  return node.types[0].dtype == DType::F32 &&
         (is_product(node) || node.op == &op::program || node.op == &op::group_norm ||
          node.op == &op::group_norm_coefficients || node.op == &op::group_norm_gradient ||
          node.op == &op::resize_nearest);
}

bool has_residual(const Node& node) {
  return node.op == &op::fused_matmul && node.attributes.as<op::FusedMatmul>().residual;
}

class Narrowing {
 public:
  Narrowing(const Tensors& outputs, DType narrow)
      : nodes_(pending_nodes(outputs)), narrow_(narrow) {
    for (const Tensor& output : outputs) needs_[output] = Need::OwnType;
    for (const auto& node : std::views::reverse(nodes_)) {
      for (size_t i = 0; i < node->inputs.size(); ++i) {
        Need& need = needs_[node->inputs[i]];
        need = std::max(need, asked_by(*node, i));
      }
    }
  }

  Tensors run(Tensors outputs) {
    for (const auto& old : nodes_) {
      const auto node = std::make_shared<Node>(*old);
      node->serial = Node::next_serial();
      update(node->inputs);
      if (node->op->view != nullptr) {
        node->types[0].dtype = node->inputs[0].dtype();
      } else if (narrows(*old)) {
        // The other results are statistics, but for attention's three gradients.
        const size_t count = node->op == &op::attention_gradient ? 3 : 1;
        for (size_t i = 0; i < count; ++i) node->types[i].dtype = narrow_;
      }
      for (const Tensor& result : results_of(node)) current_.at(*old, result.index()) = result;
    }
    update(outputs);
    return outputs;
  }

 private:
  Need asked_by(const Node& node, size_t input) {
    if (node.op->view != nullptr) return needs_.at(node, 0);
    if (!takes_any_type(node)) return Need::OwnType;
    if (!is_product(node)) return Need::AnyType;
    if (is_operand(node, input)) return Need::Rounded;
    // cuBLASLt wants the residual in the type of the result.
    const bool is_residual = has_residual(node) && input + 1 == node.inputs.size();
    return is_residual && narrows(node) ? Need::Rounded : Need::OwnType;
  }

  bool narrows(const Node& node) {
    if (node.types[0].dtype != DType::F32 || !takes_any_type(node)) return false;
    Need need = needs_.at(node, 0);
    if (node.op == &op::attention_gradient) {
      need = std::max({need, needs_.at(node, 1), needs_.at(node, 2)});
    }
    if (is_product(node) && !has_residual(node)) return need != Need::OwnType;
    return need == Need::Rounded && node.op != &op::group_norm_coefficients;
  }

  void update(Tensors& tensors) {
    for (Tensor& tensor : tensors) {
      if (const Tensor& replacement = current_[tensor]) tensor = replacement;
    }
  }

  Nodes nodes_;
  DType narrow_;
  PerTensor<Need> needs_;
  PerTensor<Tensor> current_;
};

}  // namespace

Tensors narrow_storage(const Tensors& outputs, DType narrow) {
  return Narrowing(outputs, narrow).run(outputs);
}

}  // namespace sfumato::cuda
