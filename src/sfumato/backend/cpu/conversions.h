#pragma once

#include "sfumato/core/backend.h"

// The forms in which CPU kernels take their inputs.

namespace sfumato::cpu {

/// The offset of each position along `axes`, the last of which varies fastest.
std::vector<int64_t> offsets_along(const Shape& shape, const Strides& strides, const Axes& axes);

/// N, then the spatial axes, then C.
Axes channels_last(int rank);

/// F32 with no gaps, its axes in `order`. Nothing if the tensor is that already.
std::optional<Conversion> to_dense(const TensorType& type, const Strides& strides,
                                   const Axes& order);

/// The same in the tensor's own type.
std::optional<Conversion> to_contiguous(const TensorType& type, const Strides& strides,
                                        const Axes& order);

/// Row-major F32, and always a copy, so that a small frozen weight holds no page of its file.
Conversion to_vector(const TensorType& type, const Strides& strides);

/// For a norm: its weight and bias as vectors, and its other inputs channels-last.
std::vector<std::optional<Conversion>> norm_inputs(const Node& node,
                                                   std::span<const Strides> strides);

/// How a tensor is read as matrices.
struct MatrixView {
  Axes batch;  ///< The axes that count the matrices, outermost first.
  Axes rows;   ///< The axes that count the rows, likewise.
  int columns;
};

/// Where the elements of one such matrix lie. Its rows come in runs that are evenly spaced.
struct MatrixLayout {
  MatrixLayout(const Shape& shape, const Strides& strides, const MatrixView& view);

  int64_t rows() const { return std::ssize(row_runs) * run_length; }
  int64_t offset_of(int64_t row) const {
    return row_runs[row / run_length] + row % run_length * row_stride;
  }

  /// Whether each column is stored without gaps, as a layer's filters are. The runs are then taps.
  bool has_dense_columns() const;

  std::vector<int64_t> row_runs;
  int64_t run_length;
  int64_t row_stride;
  int64_t columns;
  int64_t column_stride;
};

/// One matrix of strips after another, each of `strips_size` elements of the tensor's own type
/// (which has 2 or 4 bytes). Columns that fill up the last strip are zero.
Conversion to_strips(const TensorType& type, const Strides& strides, const MatrixView& view);

/// Whether kernels take weights of this type, and widen them a tile at a time.
constexpr bool is_weight_type(DType dtype) { return is_floating(dtype) && dtype != DType::F64; }

}  // namespace sfumato::cpu
