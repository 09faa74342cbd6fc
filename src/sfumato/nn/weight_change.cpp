// Weights are merged a block of rows at a time, so that the F32 intermediates stay small beside any
// model. A block is [rows, in, taps], where the taps are a kernel's positions.

#include "sfumato/nn/weight_change.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "sfumato/core/backend.h"
#include "sfumato/core/modes.h"
#include "sfumato/ops/autocast.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

/// In F32 a block is still on the heap. A larger one gets fresh pages, which cost more than its
/// sums.
constexpr int64_t kBlockElements = int64_t{62} << 10;

/// Keeps a channel of zeros at zero.
constexpr double kSmallestNorm = 1e-12;

Tensor as_matrix(const Tensor& x) { return reshape(x, {x.size(0), -1}); }

Shape as_block(const Shape& weight) {
  const int64_t in = weight.size() > 1 ? weight[1] : 1;
  return {weight[0], in, element_count(weight) / (weight[0] * in)};
}

/// The rows of `factor` if it has these columns; 0 if it has others, and `columns` if it is absent.
int64_t rows_given(const Tensor& factor, int64_t columns, int64_t taps = 1) {
  if (!factor) return columns;
  const bool fits = factor.rank() > 0 && factor.element_count() == factor.size(0) * columns * taps;
  return fits ? factor.size(0) : 0;
}

/// The rows of the product if it takes `in` channels under a kernel of `taps`; else 0.
int64_t rows_given(const Factors& factors, int64_t in, int64_t taps) {
  if (!factors || (factors.mid && !factors.up)) return 0;
  const int64_t rank = rows_given(factors.down, in, factors.mid ? 1 : taps);
  return rows_given(factors.up, rows_given(factors.mid, rank, taps));
}

/// A matrix in factors, ready to give any of its rows in F32.
class Product {
 public:
  Product(const Factors& factors, double scale)
      : left_(factors.up ? as_matrix(factors.up) : factors.right()),
        right_(factors.up ? factors.right() : Tensor()),
        scale_(scale) {}

  int64_t height() const { return left_.size(0); }

  Tensor rows(const std::vector<int64_t>& indices) const {
    Tensor rows = cast(take(left_, 0, Tensor::from(indices, {std::ssize(indices)})), DType::F32);
    if (scale_ != 1) rows = rows * scale_;
    return right_ ? matmul(rows, right_) : rows;
  }

 private:
  Tensor left_;
  Tensor right_;
  double scale_;
};

/// Calls `visit` with each block of `weight` and the number of its first row.
void for_each_block(const Tensor& weight,
                    const std::function<void(const Tensor&, int64_t)>& visit) {
  const int64_t rows = weight.size(0);
  const int64_t step = std::max<int64_t>(1, kBlockElements * rows / weight.element_count());
  for (int64_t first = 0; first < rows; first += step) {
    const Tensor block = slice(weight, 0, first, std::min(rows, first + step));
    visit(reshape(block, as_block(block.shape())), first);
  }
}

/// One change to one weight, block by block.
class Term {
 public:
  Term(const WeightChange& change, const Tensor& weight)
      : change_(change),
        product_(change.factors, change.scale * (change.magnitudes ? 1 : change.strength)) {
    if (change.kronecker) kronecker_.emplace(change.kronecker, 1);
    if (change.hadamard) hadamard_.emplace(change.hadamard, 1);
    if (!change.magnitudes || change.magnitudes->axis == 0) return;
    for_each_block(weight, [&](const Tensor& block, int64_t first) {
      const Tensor squares = sum(square(block + difference(block, first)), {0, 2}, true);
      input_squares_ = input_squares_ ? input_squares_ + squares : squares;
    });
  }

  Tensor added_to(const Tensor& block, int64_t first) const {
    if (!change_.magnitudes) return difference(block, first);
    const Tensor direction = block + difference(block, first);
    const Tensor& all = change_.magnitudes->values;
    const Tensor magnitudes =
        input_squares_ ? reshape(all, {1, -1, 1})
                       : slice(reshape(all, {-1, 1, 1}), 0, first, first + block.size(0));
    const Tensor squares = input_squares_ ? input_squares_ : sum(square(direction), {1, 2}, true);
    const Tensor gains = magnitudes / maximum(sqrt(squares), kSmallestNorm);
    return (direction * gains - block) * change_.strength;
  }

 private:
  Tensor difference(const Tensor& block, int64_t first) const {
    std::vector<int64_t> rows(block.size(0));
    std::iota(rows.begin(), rows.end(), first);
    if (kronecker_) {
      std::vector<int64_t> groups;
      for (int64_t& row : rows) {
        groups.push_back(row / product_.height());
        row %= product_.height();
      }
      return reshape(unsqueeze(kronecker_->rows(groups), 2) * unsqueeze(product_.rows(rows), 1),
                     block.shape());
    }
    const Tensor product = product_.rows(rows);
    return reshape(hadamard_ ? product * hadamard_->rows(rows) : product, block.shape());
  }

  const WeightChange& change_;
  Product product_;
  std::optional<Product> kronecker_;
  std::optional<Product> hadamard_;
  Tensor input_squares_;  ///< For magnitudes along the inputs, whose norms span all blocks.
};

void release_pages(const WeightChange& change) {
  for (const Factors& factors : {change.factors, change.kronecker, change.hadamard}) {
    for (const Tensor& factor : {factors.down, factors.mid, factors.up}) {
      if (factor) factor.release_pages();
    }
  }
  if (change.magnitudes) change.magnitudes->values.release_pages();
}

}  // namespace

Tensor Factors::right() const {
  if (!mid) return as_matrix(down);
  const Tensor core = reshape(cast(mid, DType::F32), as_block(mid.shape()));
  return as_matrix(matmul(transpose(as_matrix(down)), core));
}

bool WeightChange::fits(const Shape& weight) const {
  const Shape block = as_block(weight);
  const auto [out, in, taps] = std::tie(block[0], block[1], block[2]);
  if (magnitudes && magnitudes->values.element_count() != block.at(magnitudes->axis)) return false;
  if (!kronecker) {
    return rows_given(factors, in, taps) == out &&
           (!hadamard || rows_given(hadamard, in, taps) == out);
  }
  const int64_t groups = kronecker.down.rank() == 2 ? kronecker.down.size(1) : 0;
  return !hadamard && groups > 0 && in % groups == 0 &&
         rows_given(kronecker, groups, 1) * rows_given(factors, in / groups, taps) == out;
}

Tensor merge(const Tensor& weight, std::vector<WeightChange> changes) {
  const DType dtype = weight.dtype() == DType::BF16 ? DType::F16 : weight.dtype();
  const auto fill = [weight, dtype, changes = std::move(changes)](std::byte* target) {
    // Whoever reads it first may compute more coarsely, and all must get the same bytes.
    const BackendScope exact(BackendScope::current().with_precision(Precision::F32));
    const Autocast unrounded(DType::F32);
    const Tape paused(false);
    std::vector<Term> terms;
    terms.reserve(changes.size());
    for (const WeightChange& change : changes) terms.emplace_back(change, weight);
    for_each_block(weight, [&](const Tensor& block, int64_t first) {
      Tensor merged = block;
      for (const Term& term : terms) merged = merged + term.added_to(block, first);
      // The back end rounds many times faster than `read` would.
      const Tensor rounded = reshape(cast(merged, dtype), {-1});
      target = std::copy_n(rounded.data(), rounded.type().bytes(), target);
    });
    weight.release_pages();
    std::ranges::for_each(changes, release_pages);
  };
  return Tensor::deferred({dtype, weight.shape()}, fill);
}

}  // namespace sfumato
