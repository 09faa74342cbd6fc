// Fusion into matmuls and convolutions. A product absorbs one neighbour at a time, and only if the
// neighbour is the sole user of what lies between them and the back end has a kernel for the whole.

#include <algorithm>

#include "sfumato/compiler/passes.h"
#include "sfumato/compiler/rewrite.h"
#include "sfumato/ops/fused.h"
#include "sfumato/ops/fused_training.h"

namespace sfumato {
namespace {

std::optional<Fn> function_of(const Node& node) {
  if (node.op != &op::elementwise || !node.results.empty() || node.types[0].dtype != DType::F32) {
    return std::nullopt;
  }
  return node.attributes.as<op::Elementwise>().function;
}

bool is_activation(std::optional<Fn> function) {
  return function && *function != Fn::Copy && scalar_function(*function).arity == 1;
}

Tensors appended(Tensors tensors, const Tensor& last) {
  tensors.push_back(last);
  return tensors;
}

class ProductFuser {
 public:
  ProductFuser(const Tensors& outputs, const Backend& backend)
      : rewriter_(outputs), backend_(backend) {}

  Tensors fuse_prologues() {
    return rewriter_.run([&](const Node& node) { return absorb_input(node); });
  }

  Tensors fuse_epilogues() {
    return rewriter_.run([&](const Node& node) -> Tensors {
      const std::optional<Fn> function = function_of(node);
      if (is_activation(function)) return absorb_activation(node.inputs[0], *function);
      if (function != Fn::Add && function != Fn::Multiply) return {};
      const auto absorb = [&](const Tensor& a, const Tensor& b) {
        if (function == Fn::Add) return absorb_addend(a, rewriter_.current(b));
        const Tensors gated = absorb_gate(a, b);
        return gated.empty() ? absorb_gain(a, rewriter_.current(b)) : gated;
      };
      const Tensors results = absorb(node.inputs[1], node.inputs[0]);
      return results.empty() ? absorb(node.inputs[0], node.inputs[1]) : results;
    });
  }

 private:
  /// The fused node's results, in the module of the product; none if there is no kernel for it.
  Tensors propose(const Node& product, const Op& fused, Tensors inputs, Attributes attributes) {
    const Scope scope(product.path);
    const auto node = make_node(fused, std::move(inputs), std::move(attributes));
    return backend_.supports(*node) ? results_of(node) : Tensors();
  }

  /// The new node behind an old F32 tensor that is used this often; null if there is none.
  const Node* producer(const Tensor& old, int uses = 1) {
    if (old.has_values() || old.dtype() != DType::F32 || rewriter_.uses(old) != uses) {
      return nullptr;
    }
    return &rewriter_.current(old).node();
  }

  /// The settings of a two-dimensional convolution that has no activation yet.
  static std::optional<op::FusedConv> open_conv(const Node* node) {
    if (node == nullptr || node->types[0].rank() != 4) return std::nullopt;
    const auto fused = op::as_fused_conv(*node);
    return fused && fused->activation == Fn::Copy ? fused : std::nullopt;
  }

  Tensors absorb_input(const Node& node) {
    if (node.op != &op::conv || node.types[0].rank() != 4 || producer(node.inputs[0]) == nullptr) {
      return {};
    }
    op::FusedConv fused{.options = node.attributes.as<ConvOptions>()};
    const Node& front = node.inputs[0].node();
    const Tensor weight = rewriter_.current(node.inputs[1]);
    if (front.op == &op::resize_nearest) {
      fused.resize = front.attributes.as<op::Resize>();
      return propose(node, op::fused_conv, {rewriter_.current(front.inputs[0]), weight}, fused);
    }
    if (function_of(front) != Fn::Silu) return {};
    const Node* norm = producer(front.inputs[0]);
    if (norm == nullptr || norm->op != &op::group_norm) return {};
    const Scope scope(norm->path);
    const Tensors affine = apply_all(op::group_norm_coefficients, norm->inputs, norm->attributes);
    fused.normalized = true;
    return propose(node, op::fused_conv, {norm->inputs[0], weight, affine[0], affine[1]}, fused);
  }

  Tensors absorb_addend(const Tensor& old, const Tensor& addend) {
    const Node* product = producer(old);
    if (product == nullptr || !is_floating(addend.dtype())) return {};
    const Shape& shape = old.shape();
    const bool is_residual = addend.type() == old.type();
    if (auto fused = op::as_fused_matmul(*product); fused && !fused->residual) {
      const bool is_bias =
          addend.shape() == Shape{shape.back()} && !fused->bias && fused->activation == Fn::Copy;
      if (!is_bias && !is_residual) return {};
      (is_bias ? fused->bias : fused->residual) = true;
      return propose(*product, op::fused_matmul, appended(product->inputs, addend), *fused);
    }
    if (auto fused = open_conv(product); fused && !fused->residual) {
      const bool is_bias = addend.shape() == Shape{1, shape[1], 1, 1} ||
                           addend.shape() == Shape{shape[0], shape[1], 1, 1};
      if (!is_bias && !is_residual) return {};
      Tensors inputs = product->inputs;
      if (is_bias && fused->bias) {  // A layer's bias and the time embedding become one.
        inputs.back() = cast(inputs.back(), DType::F32) + addend;
      } else {
        inputs.push_back(addend);
      }
      (is_bias ? fused->bias : fused->residual) = true;
      return propose(*product, op::fused_conv, std::move(inputs), *fused);
    }
    if (product->op != &op::conv_input_gradient || !is_residual ||
        product->inputs[1].dtype() != DType::F32) {
      return {};
    }
    return propose(*product, op::accumulated_input_gradient, appended(product->inputs, addend),
                   product->attributes);
  }

  Tensors absorb_gain(const Tensor& old, const Tensor& gain) {
    const Node* product = producer(old);
    auto fused = open_conv(product);
    if (!fused || fused->gain || fused->residual ||
        gain.type() != TensorType{DType::F32, {1, old.size(1), 1, 1}}) {
      return {};
    }
    Tensors inputs = product->inputs;
    if (fused->bias) inputs.back() = inputs.back() * gain;
    inputs.insert(inputs.end() - (fused->bias ? 1 : 0), gain);
    fused->gain = true;
    return propose(*product, op::fused_conv, std::move(inputs), *fused);
  }

  Tensors absorb_activation(const Tensor& old, Fn activation, bool gated = false) {
    const Node* product = producer(old, gated ? 2 : 1);
    if (auto fused = open_conv(product); fused && !gated) {
      fused->activation = activation;
      return propose(*product, op::fused_conv, product->inputs, *fused);
    }
    auto fused = product != nullptr ? op::as_fused_matmul(*product) : std::nullopt;
    if (!fused || fused->activation != Fn::Copy || fused->residual) return {};
    fused->activation = activation;
    fused->gated = gated;
    return propose(*product, op::fused_matmul, product->inputs, *fused);
  }

  /// Whether `x` is used once, and is this half of the columns of the tensor behind it.
  bool is_half(const Tensor& x, int half) {
    if (!is_made_by(x, op::slice) || rewriter_.uses(x) != 1) return false;
    const auto& range = x.node().attributes.as<op::Slice>();
    return range.axis == x.rank() - 1 && range.step == 1 && range.start == half * x.size(-1) &&
           x.node().inputs[0].size(-1) == 2 * x.size(-1);
  }

  Tensors absorb_gate(const Tensor& value, const Tensor& gate) {
    const std::optional<Fn> activation = function_of(gate.node());
    if (!is_activation(activation) || rewriter_.uses(gate) != 1) return {};
    const Tensor& second = gate.node().inputs[0];
    if (!is_half(value, 0) || !is_half(second, 1)) return {};
    const Tensor& whole = value.node().inputs[0];
    return whole.is(second.node().inputs[0]) ? absorb_activation(whole, *activation, true)
                                             : Tensors();
  }

  Rewriter rewriter_;
  const Backend& backend_;
};

}  // namespace

Tensors fuse_prologues(const Tensors& outputs, const Backend& backend) {
  return ProductFuser(outputs, backend).fuse_prologues();
}

Tensors fuse_epilogues(const Tensors& outputs, const Backend& backend) {
  return ProductFuser(outputs, backend).fuse_epilogues();
}

}  // namespace sfumato
