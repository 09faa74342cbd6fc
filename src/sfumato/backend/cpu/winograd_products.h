#pragma once

#include <memory>

#include "sfumato/backend/cpu/conv2d.h"
#include "sfumato/backend/cpu/integer_weights.h"
#include "sfumato/backend/cpu/simd/winograd.h"
#include "sfumato/backend/cpu/workspace.h"

namespace sfumato::cpu {

/// Room for `count` matrices of one size, for each thread.
struct Matrices {
  Matrices() = default;
  Matrices(Workspace& workspace, int count, int64_t rows, int64_t columns, const Threads& threads)
      : rows(rows),
        stride(strip_stride(strips_size(rows, columns) / kStrip)),
        array(workspace.per_thread(count * stride, threads)) {}

  simd::Transformed in(const Arguments& arguments, int thread) const {
    return {{array.in(arguments, thread), strip_stride(rows)}, stride};
  }

  int64_t rows = 0;
  int64_t stride = 0;
  Workspace::PerThread<float> array;
};

/// The middle of Winograd's method, from pixels to the 36 sums: in floats, or in Int16.
///
/// Transformed weights are four times the size of the plain ones, and take longer to fetch from
/// memory than to make. So they are made as they are needed, a cache-sized piece at a time, and no
/// copy of them is kept.
class WinogradProducts {
 public:
  /// A block of tiles, and the channels that one pass over it sums.
  struct Pass {
    const Arguments& arguments;
    int thread;
    int64_t tiles;
    int64_t channel;
    int64_t channels;
  };

  /// It takes its scratch from `workspace`, for blocks of at most `tiles`.
  static std::unique_ptr<WinogradProducts> of(const Conv2d& conv, Precision precision,
                                              int64_t tiles, Workspace& workspace,
                                              const Threads& threads);

  /// The form in which Int16 takes the weight.
  static IntegerWeights integer_weights(const Conv2d& conv);

  virtual ~WinogradProducts() = default;

  /// Wider inputs take several passes, which keeps the transformed tiles in L3.
  int64_t pass_channels() const { return pass_channels_; }

  simd::Points points() const { return points_; }

  /// Whether the products in this row or column of positions are zero, and left out.
  virtual bool is_zero(int /*point*/) const { return false; }

  virtual void transform_input(const Pass& pass, const simd::InputTile& tile,
                               const simd::InputTile& next, int64_t index) const = 0;

  /// The memory of the weights of the panel from `filter` on.
  virtual void list_weights(const Pass& pass, int64_t filter, Upcoming& upcoming) const = 0;

  /// The transformed tiles times that panel.
  virtual void multiply(const Pass& pass, int64_t filter, const simd::Transformed& sums,
                        Upcoming& upcoming) const = 0;

 protected:
  WinogradProducts(int64_t pass_channels, simd::Points points)
      : pass_channels_(pass_channels), points_(points) {}

 private:
  int64_t pass_channels_;
  simd::Points points_;
};

}  // namespace sfumato::cpu
