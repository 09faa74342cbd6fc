#include "sfumato/backend/cuda/lowering.h"

#include "sfumato/backend/cuda/kernels/kernels.h"
#include "sfumato/backend/cuda/products.h"

namespace sfumato::cuda {

bool has_routine(const Node& node) {
  // Over images a norm is left to its decomposition, whose scaling joins the SiLU that follows.
  if (node.op == &op::group_norm && node.inputs[0].rank() > 2) return false;
  return is_product(node) || has_kernel(node);
}

Routine routine_for(const Target& target, DType products, const Node& node,
                    std::span<const Strides> input_strides) {
  if (is_product(node)) {
    return product_routine({target, node, input_strides, operand_type(node, products)});
  }
  Recipe recipe = recipe_for(target, node, input_strides);
  return {.name = std::move(recipe.name),
          .output_strides = std::move(recipe.output_strides),
          .workspace_bytes = recipe.workspace_bytes,
          .calls = {recipe.launches.begin(), recipe.launches.end()}};
}

}  // namespace sfumato::cuda
