#pragma once

#include "sfumato/backend/cuda/kernels/launching.h"
#include "sfumato/ops/sort.h"

// The pieces that only this folder uses, by the file that has them. Results come last.

namespace sfumato::cuda {

// maps.cpp

/// Whether a program's operands fit in a kernel's parameters.
bool fits_one_kernel(const op::Program& program, size_t inputs);

void elementwise(Recipe& recipe, const op::Elementwise& settings, std::span<const View> inputs,
                 const View& to);

// folds.cpp

/// The struct of device/teams.cuh that combines elements by Add or Maximum.
std::string total_named(Fn combine, DType elements);

/// `to` keeps the axes.
void reduce(Recipe& recipe, Fn combine, const View& x, const Axes& axes, const View& to);

/// A struct of device/ that totals the elements of some tensors.
struct Total {
  std::string_view file;
  std::string name;
  int64_t floats;  ///< Its size.
};

/// Structs in the workspace: row-major over the axes that were kept, then `splits` for each.
struct Partials {
  Address address;
  int64_t splits;
};

/// Folds inputs of one shape along `axes`, in as many parts as it takes to fill the GPU.
Partials fold_in_parts(Recipe& recipe, const Total& total, std::span<const View> inputs,
                       const Axes& axes);

void cumsum(Recipe& recipe, const View& x, int axis, const View& to);

// softmax.cpp

void softmax(Recipe& recipe, const op::Softmax& settings, const View& x, const View& to);

// norms.cpp. Inputs and results are the op's. Results with a value for each channel are dense.

void layer_norm(Recipe& recipe, double epsilon, std::span<const View> inputs, const View& to);
void layer_norm_gradient(Recipe& recipe, double epsilon, std::span<const View> inputs,
                         std::span<const View> results);
void group_norm_coefficients(Recipe& recipe, const op::GroupNorm& settings,
                             std::span<const View> inputs, std::span<const View> results);
void group_norm_gradient(Recipe& recipe, const op::GroupNorm& settings,
                         std::span<const View> inputs, std::span<const View> results);
void batch_statistics(Recipe& recipe, const View& x, std::span<const View> results);
void batch_norm_sums(Recipe& recipe, std::span<const View> inputs, std::span<const View> results);

// indexing.cpp. Indices have all the axes, and may have the length 1 in any but `axis`.

void gather(Recipe& recipe, const View& x, int axis, const View& indices, const View& to);
void scatter(Recipe& recipe, Fn combine, const View& x, int axis, const View& indices,
             const View& to);
void argsort(Recipe& recipe, const op::Sort& settings, const View& x, const View& to);

/// Writes the maxima, or their `places`.
void max_pool(Recipe& recipe, const PoolOptions& options, bool places, const View& x,
              const View& to);

// random.cpp. Results are row-major.

void random_uniform(Recipe& recipe, uint32_t stream, const View& keys, const View& to);
void dropout(Recipe& recipe, const op::Dropout& settings, View x, const View& keys, const View& to);

/// A vector as one axis of `rank`.
inline View along_axis(const View& vector, int axis, size_t rank) {
  View spread{vector.address, vector.dtype, Shape(rank, 1), Strides(rank, 0)};
  spread.shape[axis] = vector.shape[0];
  spread.strides[axis] = vector.strides[0];
  return spread;
}

}  // namespace sfumato::cuda
