// What the op table does not reach: the pieces around products, 16-bit activations, offsets past
// 2^31, faults, and the compiler's cache.

#include <sys/mman.h>

#include <cmath>

#include "cuda_kernels/host_gpu.h"
#include "cuda_kernels/kernel_backend.h"
#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/backend/cuda/kernels/compiler.h"
#include "sfumato/ops/sort.h"
#include "support/scratch.h"

namespace sfumato::test {
namespace {

using cuda::Recipe;
using cuda::View;
using enum DType;
using Views = std::span<const View>;

Tensor channels_last(const Tensor& x) {
  return with_layout(x, {dense_strides(x.shape(), {0, 2, 3, 1})});
}

/// One use of a piece, and what it must give.
struct Use {
  Tensors inputs;
  Tensors expected;
  std::function<void(Recipe&, Views in, Views out)> add;

  Recipe recipe() const {
    std::vector<View> in;
    std::vector<View> out;
    for (const Tensor& x : inputs) {
      in.push_back(View::input(std::ssize(in), x.type(), x.storage().layout.strides));
    }
    for (const Tensor& y : expected) {
      out.push_back(View::output(std::ssize(out), y.type(), row_major(y.shape())));
    }
    Recipe made;
    add(made, in, out);
    return made;
  }

  Tensors run() const {
    std::vector<const std::byte*> in;
    std::vector<std::byte*> out;
    Tensors results;
    for (const Tensor& x : inputs) in.push_back(x.data());
    for (const Tensor& y : expected) {
      const auto buffer = Buffer::allocate(y.type().bytes());
      out.push_back(buffer->data());
      results.emplace_back(y.type(), Storage{buffer, {row_major(y.shape())}});
    }
    run_recipe(recipe(), in, out);
    return results;
  }
};

void add_attention_uses(std::vector<Use>& uses, Random& random, DType dtype) {
  const TensorType type{F32, {2, 5, 77}};
  const Tensor products = uniform(random, type, -9, 9);
  const Tensor hidden =
      logical_or(less(uniform(random, {F32, {5, 77}}), -0.5), unsqueeze(equal(arange(5), 3), -1));
  const Tensor mask = where(hidden, -INFINITY, uniform(random, {F32, {77}}));
  const Tensor is_later = less(unsqueeze(arange(5) + 60, -1), arange(77));
  const Tensor terms = exp(where(is_later, -INFINITY, products * 0.5 + mask));
  const Tensor total = where(equal(sum(terms, {2}, true), 0), 1, sum(terms, {2}, true));
  const Tensor weights = terms / total;
  const Tensor log_sum = reshape(log(total), {2, 5});
  const auto scores = [](Views in) { return cuda::Scores{in[0], 0.5, in[1], true, 60}; };
  uses.push_back(
      {{products, mask}, {cast(weights, dtype), log_sum}, [=](auto& r, Views in, Views out) {
         cuda::attention_softmax(r, scores(in), out[0], out[1]);
       }});

  const Tensor y = uniform(random, {dtype, {2, 5, 40}});
  const Tensor dy = uniform(random, y.type());
  const Tensor slopes = uniform(random, type);
  const Tensor gradient = weights * (slopes - sum(cast(y, F32) * dy, {2}, true)) * 0.5;
  uses.push_back({{products, mask, log_sum, y, dy, slopes},
                  {cast(weights, dtype), cast(gradient, dtype)},
                  [=](auto& r, Views in, Views out) {
                    cuda::attention_softmax_gradient(r, scores(in),
                                                     {in[2], in[3], in[4], in[5], out[0], out[1]});
                  }});
}

std::vector<Use> uses_in(DType dtype) {
  Random random(1);
  const auto draw = [&](Shape shape) { return uniform(random, {dtype, std::move(shape)}, -2, 3); };
  const auto wide = [](const Tensor& x) { return cast(x, F32); };
  std::vector<Use> uses;

  const Tensors dense{draw({3, 9, 80}), draw({80}), draw({3, 9, 40})};
  const Tensors halves = split(wide(dense[0]) + dense[1], -1, 2);
  uses.push_back({dense,
                  {cast(halves[0] * gelu(halves[1]) + dense[2], dtype)},
                  [](auto& r, Views in, Views out) {
                    cuda::matmul_epilogue(r, {true, Fn::Gelu, true, true}, in[0], in.subspan(1),
                                          out[0]);
                  }});

  const Tensor x = channels_last(draw({2, 80, 23, 21}));
  const Tensors norm{x, draw({80}), draw({80})};
  uses.push_back({norm,
                  {cast(silu(group_norm(wide(x), 8, norm[1], norm[2])), dtype)},
                  [](auto& r, Views in, Views out) {
                    cuda::group_norm(r, {8, 1e-5}, in[0], in[1], in[2], Fn::Silu, out[0]);
                  }});
  uses.push_back(
      {{x}, {wide(x)}, [](auto& r, Views in, Views out) { cuda::copy(r, in[0], out[0]); }});
  add_attention_uses(uses, random, dtype);
  return uses;
}

TEST(CudaPieces, MatchTheirDefinitionsInEachFloatingType) {
  std::vector<Use> uses;
  for (const DType dtype : {F32, F16, BF16})
    std::ranges::move(uses_in(dtype), std::back_inserter(uses));
  for (const Use& use : uses) {
    for (const cuda::Launch& launch : use.recipe().launches) announce_kernel(launch.source);
  }
  for (const Use& use : uses) {
    EXPECT_TRUE(close(use.run(), use.expected)) << use.recipe().launches[0].source.entry;
  }
}

TEST(CudaPieces, CompileWithoutSpills) {
  if (const auto problem = cuda::nvrtc_problem()) GTEST_SKIP() << *problem;
  std::vector sources{cuda::copy_many({}, 1, 1).source};
  for (const Use& use : uses_in(BF16)) {
    for (const cuda::Launch& launch : use.recipe().launches) sources.push_back(launch.source);
  }
  for (const int architecture : {80, 89, 90}) expect_no_spills(sources, architecture);
}

TEST(CudaKernels, MatchTheCpuOn16BitNormsLongRowsAndRandomBits) {
  Random random(1);
  const Tensors inputs{channels_last(uniform(random, {F16, {2, 40, 30, 31}})),
                       uniform(random, {F16, {40}}), uniform(random, {BF16, {3, 1280}}),
                       uniform(random, {F16, {2, 1500}}),
                       sample_keys(~uint64_t{5}, int64_t{1} << 40, 3)};
  const Function function = [](const Tensors& x) {
    Tensors results =
        apply_all(op::group_norm_gradient, {x[0], x[1], sin(x[0])}, op::GroupNorm{4, 1e-5});
    const Tensor vector = reshape(slice(x[2], 0, 0, 1), {-1});
    results.insert(results.end(), {layer_norm(x[2], vector, vector), argsort(log(x[3]), 1, true),
                                   cast(random_uniform(x[4], {1001}, 7) * (1 << 24), I32)});
    return results;
  };
  KernelBackend backend;
  backend.collect([&] { run_eager(backend, function, inputs); });
  for (const cuda::Source& source : backend.sources()) announce_kernel(source);
  EXPECT_TRUE(
      close(run_eager(backend, function, inputs), run_eager(cpu_backend(), function, inputs)));
}

TEST(CudaKernels, ReportBadIndicesAndDivisionsByZero) {
  KernelBackend backend;
  const BackendScope scope(backend);
  const Tensor numbers = Tensor::from<int64_t>({2, 0, 3}, {3});
  backend.collect(
      [&] { remainder(take(numbers, 0, numbers), scatter_add(numbers, 0, numbers, numbers)); });
  for (const cuda::Source& source : backend.sources()) announce_kernel(source);
  EXPECT_REFUSAL(take(numbers, 0, numbers), "out of range");
  EXPECT_REFUSAL(scatter_add(numbers, 0, numbers, numbers), "out of range");
  EXPECT_REFUSAL(remainder(numbers, numbers), "divided by zero");
}

TEST(CudaKernels, ReachTheEndOfATensorPast32Bits) {
  // Only the pages of the last rows are touched.
  constexpr int64_t kColumns = 1003;
  constexpr int64_t kRows = (int64_t{1} << 33) / kColumns;
  auto* const huge =
      static_cast<std::byte*>(mmap(nullptr, kRows * kColumns, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ASSERT_NE(huge, MAP_FAILED);
  Random random(1);
  const Tensor row = uniform(random, {U8, {kColumns}}, 1, 256);
  const Shape shape{kRows, kColumns};
  Recipe recipe;
  cuda::copy(recipe, View::input(0, row.type(), {1}),
             View::output(0, {U8, shape}, row_major(shape)));
  const cuda::Launch& launch = recipe.launches.at(0);
  run_on_host(launch, {std::array{row.data()}, std::array{huge}}, nullptr, launch.grid[0] - 2);
  EXPECT_TRUE(std::equal(row.data(), row.data() + kColumns, huge + (kRows - 1) * kColumns));
  munmap(huge, kRows * kColumns);
}

TEST(CudaKernels, CopyManyStretchesAtOnce) {
  Random random(1);
  auto bytes = uniform(random, {U8, {100'000}}, 0, 256).to_vector<uint8_t>();
  auto expected = bytes;
  std::copy_n(&bytes[50'000], 40'003, &expected[0]);
  std::copy_n(&bytes[99'984], 5, &expected[48'000]);
  const std::vector<int64_t> table{-48'000, 2000, 40'003, 16, 32, 0, 0, 51'984, 5};
  run_on_host(cuda::copy_many({}, 3, 40'003),
              {std::array{reinterpret_cast<const std::byte*>(table.data())},
               std::array{reinterpret_cast<std::byte*>(&bytes[48'000])}},
              nullptr);
  EXPECT_TRUE(bytes == expected);
}

using CudaKernelCache = Scratch;

TEST_F(CudaKernelCache, KeepsBinariesApartAndRebuildsADamagedOne) {
  if (const auto problem = cuda::nvrtc_problem()) GTEST_SKIP() << *problem;
  const cuda::DiskCache cache(folder);
  const std::vector sources(2, cuda::copy_many({}, 1, 1).source);
  const std::string cubin = cuda::compile_kernels(sources, 90, cache).at(1).cubin;
  EXPECT_TRUE(cubin.starts_with("\177ELF"));
  ASSERT_EQ(contents().size(), 1);
  const auto file = folder / contents()[0];
  const auto written = last_write_time(file);
  EXPECT_TRUE(cuda::compile_kernels(sources, 90, cache)[0].cubin == cubin);
  EXPECT_TRUE(last_write_time(file) == written);

  // NVRTC's bytes differ a little from one compilation to the next.
  write(file, read_file(file).substr(0, cubin.size() / 2));
  const std::string rebuilt = cuda::compile_kernels(sources, 90, cache)[0].cubin;
  EXPECT_GT(rebuilt.size(), cubin.size() * 0.9);
  EXPECT_TRUE(read_file(file).ends_with(rebuilt));

  cuda::compile_kernels(sources, 80, cache);
  EXPECT_EQ(contents().size(), 2);
  const cuda::DiskCache unwritable(file / "within a file");
  EXPECT_TRUE(cuda::compile_kernels(sources, 90, unwritable)[0].cubin.starts_with("\177ELF"));
  EXPECT_REFUSAL(cuda::compile_kernels(sources, 11, cache), "sm_11");
}

}  // namespace
}  // namespace sfumato::test
