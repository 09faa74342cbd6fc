#include <utility>

#include "sfumato/backend/cuda/kernels/kernels.h"
#include "sfumato/backend/cuda/products.h"

namespace sfumato::cuda {
namespace {

bool has_contiguous_columns(const View& x) {
  const int64_t columns = x.shape.back();
  return (columns == 1 || x.strides.back() == 1) &&
         (x.shape.end()[-2] == 1 || x.strides.end()[-2] >= columns);
}

bool is_matrix(const View& x) {
  return has_contiguous_columns(x) || has_contiguous_columns(transposed(x));
}

std::optional<View> reshaped(View x, const Shape& shape) {
  const std::optional<Strides> strides = reshaped_strides(x.shape, x.strides, shape);
  if (!strides) return std::nullopt;
  x.shape = shape;
  x.strides = *strides;
  return x;
}

/// As one matrix, with a batch of one.
std::optional<View> stacked(const View& x) {
  return reshaped(x, {1, element_count(x.shape) / x.shape.back(), x.shape.back()});
}

bool stacks(const View& x) {
  const std::optional<View> whole = stacked(x);
  return whole && is_matrix(*whole);
}

/// With the leading axes of `result`, merged into one. They are copied if they are unevenly spaced.
View batched(RoutineBuilder& builder, const View& x, Shape result) {
  result.end()[-2] = x.shape.end()[-2];
  result.back() = x.shape.back();
  const View spread = x.broadcast_to(result);
  const Shape merged{element_count({result.begin(), result.end() - 2}), result.end()[-2],
                     result.back()};
  if (const std::optional<View> view = reshaped(spread, merged)) return *view;
  const View dense = builder.recipe().scratch({x.dtype, result});
  copy(builder.recipe(), spread, dense);
  return reshaped(dense, merged).value();
}

/// cuBLASLt's manual lists a bias for all our types, but not for every shape on every GPU.
Calls with_bias_apart(RoutineBuilder builder, Gemm gemm) {
  const View bias = std::exchange(gemm.bias, std::nullopt).value();
  builder.add(gemm);
  accumulate(builder.recipe(), bias, gemm.out);
  return std::move(builder).finish({}).calls;
}

}  // namespace

Routine matmul_routine(const ProductRequest& request) {
  const auto& [target, node, input_strides, operands] = request;
  RoutineBuilder builder(target, node, input_strides);
  const Shape& shape = node.types[0].shape;
  const bool shares_b = node.inputs[1].rank() == 2;
  const auto operand = [&](int index, bool (*suits)(const View&)) {
    return builder.input(index, request.operands, suits,
                         row_major(request.node.inputs[index].shape()));
  };
  const View a = operand(0, shares_b ? stacks : is_matrix);
  const View b = operand(1, is_matrix);
  const View out = builder.output(0, row_major(shape));
  Gemm gemm{.workspace = builder.library_workspace(gemm_workspace_bytes(target))};
  if (shares_b) {
    gemm.a = stacked(a).value();
    gemm.b = b.broadcast_to({1, b.shape[0], b.shape[1]});
    gemm.out = stacked(out).value();
  } else {
    gemm.a = batched(builder, a, shape);
    gemm.b = batched(builder, b, shape);
    gemm.out = batched(builder, out, shape);
  }
  const op::FusedMatmul fused = op::as_fused_matmul(node).value();
  if (fused.bias) gemm.bias = builder.input(2, out.dtype, {1});
  if (fused.residual) {
    gemm.addend = stacked(builder.input(fused.bias ? 3 : 2, out.dtype, row_major(shape)));
  }
  Calls otherwise = gemm.bias ? with_bias_apart(builder, gemm) : Calls();
  builder.add(gemm);
  Routine routine = std::move(builder).finish("cublas");
  routine.otherwise = std::move(otherwise);
  return routine;
}

}  // namespace sfumato::cuda
