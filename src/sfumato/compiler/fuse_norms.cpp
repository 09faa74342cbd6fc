// Batch norm in training waits on memory, so each way takes in its neighbours. On the way back the
// rectifier's mask is computed again from x, which has to be read anyway.

#include "sfumato/compiler/passes.h"
#include "sfumato/compiler/rewrite.h"
#include "sfumato/ops/fused_training.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

bool is_function(const Tensor& x, Fn function) {
  return is_made_by(x, op::elementwise) &&
         x.node().attributes.as<op::Elementwise>().function == function &&
         x.node().attributes.as<op::Elementwise>().compute == DType::F32;
}

bool is_number(const Tensor& x, double value) {
  return is_made_by(x, op::scalar) && x.node().attributes.as<op::Scalar>().value == value;
}

const Tensor& input_of(const Tensor& x, int index) { return x.node().inputs[index]; }

/// The operands of the comparison, if `x` is where(a <= b, 0, ...).
const Tensors* zeroing_condition(const Tensor& x) {
  const bool matches = is_function(x, Fn::Where) && is_function(input_of(x, 0), Fn::LessEqual) &&
                       is_number(input_of(x, 1), 0);
  return matches ? &input_of(x, 0).node().inputs : nullptr;
}

/// The gradient of a batch norm's result, as that of the rectifier after it.
struct Rectified {
  Tensors norm;  ///< The norm's inputs.
  Tensor dy;
  Fn rectifier;
};

/// Recognises the gradients of Relu and Relu6, as the table of scalar functions writes them.
std::optional<Rectified> as_rectified(const Tensor& g) {
  const Tensors* low = zeroing_condition(g);
  if (low == nullptr || !is_number((*low)[1], 0)) return std::nullopt;
  const Tensor& y = (*low)[0];
  Tensor dy = input_of(g, 2);
  if (is_function(y, Fn::Relu6)) {
    const Tensors* high = zeroing_condition(dy);
    if (high == nullptr || !is_number((*high)[0], 6) || !(*high)[1].is(y)) return std::nullopt;
    dy = input_of(dy, 2);
  } else if (!is_function(y, Fn::Relu)) {
    return std::nullopt;
  }
  const Tensor& z = input_of(y, 0);
  if (!is_made_by(z, op::batch_norm) || dy.type() != z.type()) return std::nullopt;
  return Rectified{z.node().inputs, dy, y.node().attributes.as<op::Elementwise>().function};
}

class NormFuser {
 public:
  NormFuser(const Tensors& outputs, const Backend& backend)
      : rewriter_(outputs), backend_(backend) {}

  Tensors run() {
    return rewriter_.run([&](const Node& node) -> Tensors {
      if (node.op == &op::batch_norm) return fuse_norm(node);
      if (node.op == &op::batch_norm_sums) return fuse_sums(node);
      if (node.op != &op::elementwise || node.types[0].dtype != DType::F32) return {};
      const Fn function = node.attributes.as<op::Elementwise>().function;
      if (op::is_rectifier(function)) return absorb_rectifier(node.inputs[0], function);
      if (function != Fn::Add || node.inputs[0].type() != node.inputs[1].type()) return {};
      if (Tensors dx = fuse_gradient(node.inputs[0], node.inputs[1]); !dx.empty()) return dx;
      const Tensors y = absorb_residual(node.inputs[0], node.inputs[1]);
      return y.empty() ? absorb_residual(node.inputs[1], node.inputs[0]) : y;
    });
  }

 private:
  /// The fused node's results; none if there is no kernel for it.
  Tensors propose(const Op& fused, Tensors inputs, Fn rectifier) {
    if (inputs[0].dtype() != DType::F32) return {};
    const auto node = make_node(fused, std::move(inputs), op::RectifiedNorm{rectifier});
    return backend_.supports(*node) ? results_of(node) : Tensors();
  }

  /// If nothing else reads x, what makes it may absorb the norm.
  Tensors fuse_norm(const Node& norm) {
    if (rewriter_.uses(norm.inputs[0]) == 1) return {};
    return propose(op::rectified_norm, rewriter_.current(norm.inputs), Fn::Copy);
  }

  /// The fused norm behind an old tensor that is used once, if it has no rectifier yet.
  const Node* open_norm(const Tensor& old) {
    const Tensor z = rewriter_.current(old);
    const bool is_open = rewriter_.uses(old) == 1 && is_made_by(z, op::rectified_norm) &&
                         z.node().attributes.as<op::RectifiedNorm>().rectifier == Fn::Copy;
    return is_open ? &z.node() : nullptr;
  }

  Tensors absorb_rectifier(const Tensor& old, Fn rectifier) {
    const Node* norm = open_norm(old);
    return norm != nullptr ? propose(op::rectified_norm, norm->inputs, rectifier) : Tensors();
  }

  Tensors absorb_residual(const Tensor& old, const Tensor& residual) {
    const Node* norm = open_norm(old);
    if (norm == nullptr || norm->inputs.size() > 4) return {};
    Tensors inputs = norm->inputs;
    inputs.push_back(rewriter_.current(residual));
    return propose(op::rectified_norm, std::move(inputs), Fn::Copy);
  }

  /// `g` as the gradient of a rectifier after a norm of this x and mean, if it is one.
  static std::optional<Rectified> rectified_from(const Tensor& g, const Tensors& x_and_mean) {
    auto found = as_rectified(g);
    return found && found->norm[0].is(x_and_mean[0]) && found->norm[1].is(x_and_mean[1])
               ? found
               : std::nullopt;
  }

  Tensors fuse_sums(const Node& sums) {
    auto found = rectified_from(sums.inputs[2], sums.inputs);
    if (!found) return {};
    found->norm.push_back(found->dy);
    return propose(op::rectified_norm_sums, rewriter_.current(found->norm), found->rectifier);
  }

  /// The sum of what reaches x directly, g * scale, and through the statistics.
  Tensors fuse_gradient(const Tensor& direct, const Tensor& indirect) {
    if (!is_function(direct, Fn::Multiply) || !is_made_by(indirect, op::batch_norm) ||
        rewriter_.uses(direct) != 1 || rewriter_.uses(indirect) != 1) {
      return {};
    }
    const Tensor& g = input_of(direct, 0);
    const Tensor& factor = input_of(direct, 1);
    const Tensors& rest = indirect.node().inputs;
    Shape along_channels(g.rank(), 1);
    if (g.type() != indirect.type() || !is_made_by(factor, op::reshape)) return {};
    along_channels[1] = g.size(1);
    const Tensor& scale = input_of(factor, 0);
    if (factor.shape() != along_channels || scale.type() != rest[1].type()) return {};
    auto found = rectified_from(g, rest);
    // With no rectifier, the bias is not read.
    if (!found || !found->norm[2].is(scale))
      found = {{rest[0], rest[1], scale, scale}, g, Fn::Copy};
    found->norm.insert(found->norm.end(), {found->dy, rest[2], rest[3]});
    return propose(op::rectified_norm_gradient, rewriter_.current(found->norm), found->rectifier);
  }

  Rewriter rewriter_;
  const Backend& backend_;
};

}  // namespace

Tensors fuse_norms(const Tensors& outputs, const Backend& backend) {
  return NormFuser(outputs, backend).run();
}

}  // namespace sfumato
