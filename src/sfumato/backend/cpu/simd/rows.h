#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "sfumato/backend/cpu/strips.h"
#include "sfumato/ops/scalar_functions.h"

// Loops over runs of elements.

namespace sfumato::cpu::simd {

/// Converts `count` elements that lie `stride` apart.
void widen(const std::byte* source, DType dtype, int64_t stride, int64_t count, float* target);

/// Rounds to F16 or BF16.
void narrow(const float* source, int64_t count, DType dtype, std::byte* target);

/// target[i] = function(operands[0][i], ...). The target may be an operand.
void map(Fn function, const std::array<const float*, 3>& operands, int64_t count, float* target);

/// Of at least one element.
void softmax_row(const float* x, int64_t count, bool logarithmic, float* target);

/// The end of a product: target = rectifier(sums * gate * gain + bias + residual), for whichever of
/// them it has.
struct Finish {
  ConstStrips sums;
  int64_t rows;
  int64_t columns;  ///< At most a panel.
  float* target;
  int64_t target_stride;
  const float* gate = nullptr;      ///< One strip, like the first of `sums`.
  const float* gain = nullptr;      ///< One row.
  const float* bias = nullptr;      ///< One row.
  const float* residual = nullptr;  ///< Laid out like the target.
  Fn rectifier = Fn::Copy;          ///< Or Relu, or Relu6.
};

void finish(const Finish& rows);

/// The commonest gated end, in one pass: a strip of values times the GELU of a strip of gates.
struct Geglu {
  ConstStrips sums;
  int64_t rows;
  const float* bias;
  const float* gate_bias;
  float* target;
  int64_t target_stride;
};

void finish_geglu(const Geglu& rows);

/// Copies `columns` elements of each of `rows` rows that lie `stride` apart. The rest of the last
/// strip is zeroed.
void copy_to_strips(const float* source, int64_t stride, int64_t rows, int64_t columns,
                    Strips target);

/// Copies `count` elements into the first row of `target`, from any column on.
void copy_into_row(const float* source, int64_t count, Strips target, int64_t column);

/// A search for the highest of several rows, in each column.
struct Contest {
  const float* matrix;
  int64_t columns;
  std::span<const int32_t> rows;  ///< At least one. A later one wins with a higher value, or NaN.
  float* highest;
  int32_t* winners;
};

void find_highest(const Contest& contest);

/// At most 16 filters, each [channels, taps] without gaps, in F32, F16 or BF16.
struct Filters {
  const void* first;
  DType dtype;
  int64_t stride;
  int64_t count;
  int64_t channels;
  int64_t taps;
};

/// Makes them the columns of one strip, with the rows (tap, channel), and zeroes its other columns.
void transpose_filters(const Filters& filters, float* strip);

/// Strips of F32, F16 or BF16.
struct TypedStrips {
  const void* data;
  DType dtype;
  int64_t stride;  ///< In elements.
};

/// Writes [columns, rows], and zeroes the rest of the last strip.
void transpose(const TypedStrips& source, int64_t rows, int64_t columns, Strips target);

inline void transpose(ConstStrips source, int64_t rows, int64_t columns, Strips target) {
  transpose({source.data, DType::F32, source.stride}, rows, columns, target);
}

}  // namespace sfumato::cpu::simd
