#include "sfumato/backend/cpu/conversions.h"
#include "sfumato/backend/cpu/gemm.h"
#include "sfumato/backend/cpu/kernels.h"
#include "sfumato/backend/cpu/simd/rows.h"

namespace sfumato::cpu {
namespace {

Shape batch_of(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

/// For each product of the batch `to`, the offset of an operand with the batch `from`.
std::vector<int64_t> batch_offsets(const Shape& from, const Strides& strides, const Shape& to) {
  return offsets_along(to, broadcast_strides(from, strides, to), all_axes(to.size()));
}

/// Whether b is a linear layer's frozen weight on the way back, which a plan has packed the other
/// way round for the forward pass. Transposing it a tile at a time costs a few percent, and saves a
/// second copy of the model.
bool is_weight_on_the_way_back(const Node& node, const Strides& strides) {
  const Tensor* b = &node.inputs[1];
  if (node.inputs[0].has_values() || b->rank() != 2 || strides[1] != 1 || strides[0] == 1)
    return false;
  while (!b->has_values() && b->node().op != nullptr && b->node().op->view != nullptr)
    b = b->node().inputs.data();
  return b->has_values();
}

bool accepts(const Node& node) {
  const auto fused = op::as_fused_matmul(node);
  if (!fused || node.types[0].dtype != DType::F32) return false;
  const Tensor& b = node.inputs[1];
  return is_weight_type(b.dtype()) && b.size(-2) > 0 && (!fused->gated || b.size(-1) % kPanel == 0);
}

Kernel prepare(const Node& node, InputStrides strides, Precision precision) {
  const TensorType& a = node.inputs[0].type();
  const TensorType& b = node.inputs[1].type();
  const Shape& result = node.types[0].shape;
  GemmProblem problem{.rows = result.end()[-2],
                      .columns = b.shape.back(),
                      .depth = a.shape.back(),
                      .b_type = b.dtype,
                      .epilogue = op::as_fused_matmul(node).value_or(op::FusedMatmul())};

  // With one b for the whole batch, a is one tall matrix.
  Shape a_shape = a.shape;
  Shape batch = batch_of(result);
  if (b.rank() == 2) {
    problem.rows *= element_count(std::exchange(batch, {}));
    a_shape = {problem.rows, problem.depth};
  }
  std::vector<std::optional<Conversion>> conversions(1);
  Strides a_strides = reshaped_strides(a.shape, strides[0], a_shape).value_or(Strides(2, 0));
  if (a.dtype != DType::F32 || (a_strides.back() != 1 && a_strides.end()[-2] != 1)) {
    conversions[0] = to_dense(a, strides[0], all_axes(a.rank()));
    a_strides = row_major(a_shape);
  }
  problem.packs_transposed = a_strides.back() != 1;
  problem.pack_rows = [offsets = batch_offsets(batch_of(a_shape), a_strides, batch),
                       row_stride = a_strides.end()[-2], depth_stride = a_strides.back(),
                       depth = problem.depth](const float* source, int64_t product, Share rows,
                                              Strips target) {
    source += offsets[product] + rows.begin * row_stride;
    if (depth_stride == 1) {
      simd::copy_to_strips(source, row_stride, rows.size(), depth, target);
    } else {
      simd::copy_to_strips(source, depth_stride, depth, rows.size(), target);
    }
  };

  problem.b_of_batch = batch_offsets(batch_of(b.shape), row_major(batch_of(b.shape)), batch);
  problem.b_is_transposed = !problem.epilogue.gated && is_weight_on_the_way_back(node, strides[1]);
  const MatrixView view = problem.b_is_transposed
                              ? MatrixView{{}, {1}, 0}
                              : MatrixView{all_axes(b.rank() - 2), {b.rank() - 2}, b.rank() - 1};
  if (b.rank() == 2 && !problem.packs_transposed) {
    problem.precision = IntegerWeights::precision_for(precision, problem.depth, problem.columns,
                                                      problem.b_is_transposed);
  }
  conversions.emplace_back(problem.precision == Precision::F32
                               ? to_strips(b, strides[1], view)
                               : problem.integer_weights().packing(b, strides[1], view));
  if (problem.epilogue.bias) conversions.emplace_back(to_vector(node.inputs[2].type(), strides[2]));
  if (problem.epilogue.residual) {
    conversions.push_back(to_dense(node.types[0], strides.back(), all_axes(result.size())));
  }
  const std::string name = kernel_name("gemm", problem.precision);
  Kernel kernel = kernel_of(name, Gemm(std::move(problem)));
  kernel.conversions = std::move(conversions);
  return kernel;
}

}  // namespace

const KernelFamily kMatmul{accepts, prepare_in_f32<prepare>, prepare};

}  // namespace sfumato::cpu
