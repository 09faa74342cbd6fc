#pragma once

#include "sfumato/backend/cuda/kernels/device/parameters.h"
#include "sfumato/backend/cuda/kernels/launch.h"

namespace sfumato::cuda {

device::Divisor divisor(int64_t value);

/// `count` runs of `length` elements, in packs of `width`.
device::Runs runs_of(int64_t count, int64_t length, int width);

/// The order in which a kernel numbers the positions along some axes of a shape.
class Walk {
 public:
  /// `order` has the outermost axis first.
  Walk(Shape shape, Axes order);

  /// Over all axes, as `view` stores them. Those that it repeats keep their places.
  static Walk like(const View& view);

  Walk without(const Axes& axes) const;
  Walk only(const Axes& axes) const;

  const Axes& order() const { return order_; }
  int64_t count() const;

  /// The innermost axis that is longer than 1, or -1.
  int innermost() const;

  device::Indexer indexer(const Strides& strides) const;

  /// The longest runs that are evenly spaced in each of `layouts`, and stay in one place in each of
  /// `fixed`.
  device::Runs runs(int width, const std::vector<Strides>& layouts,
                    const std::vector<Strides>& fixed = {}) const;

 private:
  struct Stretch {
    int64_t length;
    int64_t stride;
  };

  /// The axes, innermost first, joined where they follow on in `strides`. Never empty.
  std::vector<Stretch> stretches(const Strides& strides) const;

  Shape shape_;
  Axes order_;
};

/// The strides at which an offset is the coordinate along one axis.
Strides coordinate_along(int axis, size_t rank);

/// The same view, held at the start of some axes.
View held(View view, const Axes& axes);

}  // namespace sfumato::cuda
