// Max pooling of channels-last images, a window of all channels at a time.

#include "sfumato/ops/pooling.h"

#include <algorithm>

#include "sfumato/backend/cpu/conversions.h"
#include "sfumato/backend/cpu/kernels.h"
#include "sfumato/backend/cpu/simd/rows.h"
#include "sfumato/backend/cpu/workspace.h"

namespace sfumato::cpu {
namespace {

int64_t pixels_of(const Shape& shape) { return element_count({shape.begin() + 2, shape.end()}); }

struct MaxPool {
  explicit MaxPool(const Node& node)
      : windows(node),
        gives_indices(node.op == &op::max_pool_indices),
        batch(node.inputs[0].size(0)),
        channels(node.inputs[0].size(1)),
        pixels(pixels_of(node.inputs[0].shape())),
        results(pixels_of(node.types[0].shape)),
        taps(element_count(node.attributes.as<PoolOptions>().kernel)),
        maxima(workspace.per_thread(channels, threads)),
        places(workspace.per_thread<int32_t>(channels, threads)),
        window(workspace.per_thread<int32_t>(taps, threads)) {
    workspace.limit_to(threads.pieces(batch * results, channels * taps));
  }

  void run(const Arguments& arguments) const {
    threads.ranges(batch * results, channels * taps, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t result = begin; result < end; ++result) {
        const float* sample = arguments.input(0) + result / results * pixels * channels;
        float* highest =
            gives_indices ? maxima.in(arguments, thread) : arguments.output() + result * channels;
        int32_t* place = places.in(arguments, thread);
        int32_t* const first = window.in(arguments, thread);
        int32_t* end = first;
        windows.for_each_pixel(result % results,
                               [&](int64_t pixel) { *end++ = static_cast<int32_t>(pixel); });
        simd::find_highest({sample, channels, {first, end}, highest, place});
        if (gives_indices) {
          std::copy_n(place, channels, arguments.output<int64_t>() + result * channels);
        }
      }
    });
  }

  Threads threads;
  Workspace workspace;
  PoolWindows windows;
  bool gives_indices;
  int64_t batch;
  int64_t channels;
  int64_t pixels;
  int64_t results;  ///< Of one sample and channel.
  int64_t taps;
  Workspace::PerThread<float> maxima;
  Workspace::PerThread<int32_t> places;
  Workspace::PerThread<int32_t> window;
};

bool accepts(const Node& node) {
  return (node.op == &op::max_pool || node.op == &op::max_pool_indices) &&
         node.inputs[0].dtype() == DType::F32 && pixels_of(node.inputs[0].shape()) <= INT32_MAX;
}

Kernel prepare(const Node& node, InputStrides strides) {
  const Axes order = channels_last(node.types[0].rank());
  Kernel kernel = kernel_of("max pool", MaxPool(node));
  kernel.conversions = {to_dense(node.inputs[0].type(), strides[0], order)};
  kernel.output_strides = {dense_strides(node.types[0].shape, order)};
  return kernel;
}

}  // namespace

const KernelFamily kMaxPool{accepts, prepare};

}  // namespace sfumato::cpu
