// How huge products are cut into calls of the libraries. Nothing runs, so no GPU is needed.

#include <gmock/gmock.h>

#include "sfumato/backend/cuda/lowering.h"
#include "sfumato/core/graph.h"
#include "sfumato/ops/ops.h"

namespace sfumato::test {
namespace {

using enum DType;

cuda::Routine routine_of(const Tensor& result) {
  std::vector<Strides> strides;
  for (const Tensor& input : result.node().inputs) strides.push_back(row_major(input.shape()));
  return cuda::routine_for({}, F16, result.node(), strides);
}

Tensor of(Shape shape) { return Tensor::placeholder({F16, std::move(shape)}); }

TEST(CudaRoutines, GiveLibrariesTensorsPast2To31ElementsInPartsThatCoverThem) {
  const Tensor images = conv(of({9, 256, 1024, 1024}), of({256, 256, 3, 3}), {}, {.padding = {1}});
  int64_t done = 0;
  for (const cuda::Call& call : routine_of(images).calls) {
    const cuda::DnnGraph::Value& y = std::get<cuda::DnnGraph>(call).values[2];
    EXPECT_LE(element_count(y.shape), cuda::kMostLibraryElements);
    EXPECT_EQ(y.address.value().offset, 2 * done);
    done += element_count(y.shape);
  }
  EXPECT_EQ(done, images.element_count());

  const Tensor rows = matmul(of({3, 1 << 20, 64}), of({64, 2048}));
  done = 0;
  for (const cuda::Call& call : routine_of(rows).calls) {
    const auto& gemm = std::get<cuda::Gemm>(call);
    EXPECT_LE(element_count(gemm.out.shape), cuda::kMostLibraryElements);
    EXPECT_EQ(gemm.out.address.offset, 2 * done);
    EXPECT_EQ(gemm.a.address.offset, 2 * done / 2048 * 64);
    done += element_count(gemm.out.shape);
  }
  EXPECT_EQ(done, rows.element_count());
}

TEST(CudaRoutines, GiveCudnnOneHugeImageInBands) {
  const Tensor image = of({1, 256, 4096, 4096});  // As the VAE has it for 4096x4096 pixels.
  const Tensor filter = of({256, 256, 3, 3});
  const ConvOptions options{{1, 1}, {1, 1}, {1, 1}, {1, 1}};
  for (const Tensor& result :
       {apply(op::conv, {image, filter}, options),
        apply(op::conv_input_gradient, {image, filter}, op::ConvGradient{options, image.shape()}),
        apply(op::conv_weight_gradient, {image, image},
              op::ConvGradient{options, filter.shape()})}) {
    const cuda::Routine routine = routine_of(result);
    EXPECT_LT(routine.workspace_bytes, 600 << 20);
    int64_t done = 0;
    for (const cuda::Call& call : routine.calls) {
      const auto* graph = std::get_if<cuda::DnnGraph>(&call);
      if (graph == nullptr) continue;
      for (const cuda::DnnGraph::Value& x : graph->values) {
        EXPECT_LE(extent(x.shape, x.strides), cuda::kMostLibraryElements);
      }
      EXPECT_EQ(graph->values[2].address.value().offset, 2 * done);
      done += element_count(graph->values[2].shape);
    }
    EXPECT_EQ(done, image.element_count());
  }
}

TEST(CudaRoutines, GiveCublasNoMoreMatricesThanAGridHolds) {
  const Tensor matrices = of({70'000, 3, 3});
  int64_t done = 0;
  for (const cuda::Call& call : routine_of(matmul(matrices, matrices)).calls) {
    const auto& gemm = std::get<cuda::Gemm>(call);
    EXPECT_LE(gemm.out.shape[0], 65'535);
    for (const cuda::View* x : {&gemm.a, &gemm.b, &gemm.out}) {
      EXPECT_EQ(x->address.offset, done * 3 * 3 * size_of(F16));
    }
    done += gemm.out.shape[0];
  }
  EXPECT_EQ(done, 70'000);
}

TEST(CudaRoutines, TheVaesAttentionNeedsLittleMemory) {
  const Tensor tokens = of({1, 1, 256 * 256, 512});  // All its scores would take 16 GiB.
  EXPECT_LT(routine_of(attention(tokens, tokens, tokens)).workspace_bytes, 100 << 20);
}

}  // namespace
}  // namespace sfumato::test
