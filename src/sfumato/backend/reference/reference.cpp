#include "sfumato/backend/reference/reference.h"

#include <map>

#include "sfumato/backend/reference/kernels.h"
#include "sfumato/ops/ops.h"
#include "sfumato/ops/shared_batch.h"
#include "sfumato/ops/sort.h"

namespace sfumato {
namespace {

class ReferenceBackend final : public Backend {
 public:
  std::string name() const override { return "reference"; }

  bool supports(const Node& node) const override { return kernels_.contains(node.op); }

  Kernel prepare(const Node& node, std::span<const Strides> input_strides) const override {
    Kernel kernel = kernels_.at(node.op)(node, input_strides);
    kernel.name = name();
    return kernel;
  }

 private:
  std::map<const Op*, Kernel (*)(const Node&, reference::InputStrides)> kernels_{
      {&op::reshape, reference::reshape},
      {&op::all_reduce, reference::all_reduce},
      {&op::concat, reference::concat},
      {&op::take, reference::take},
      {&op::index_add, reference::index_add},
      {&op::gather, reference::gather},
      {&op::scatter, reference::scatter},
      {&op::cumsum, reference::cumsum},
      {&op::argsort, reference::argsort},
      {&op::max_pool_indices, reference::max_pool_indices},
      {&op::scalar, reference::scalar},
      {&op::random_uniform, reference::random_uniform},
      {&op::elementwise, reference::elementwise},
      {&op::sum, reference::sum},
      {&op::max, reference::max},
      {&op::matmul, reference::matmul},
      {&op::conv, reference::conv},
      {&op::conv_input_gradient, reference::conv_input_gradient},
      {&op::conv_weight_gradient, reference::conv_weight_gradient},
      {&op::attention, reference::attention},
      {&op::group_norm, reference::group_norm},
  };
};

}  // namespace

const Backend& reference_backend() {
  static const ReferenceBackend backend;
  return backend;
}

}  // namespace sfumato
