// The table of op cases on our CUDA kernels: run on the host, and compiled for GPUs.

#include "cuda_kernels/host_gpu.h"
#include "cuda_kernels/kernel_backend.h"
#include "ops/variants.h"
#include "sfumato/autodiff/grad.h"
#include "sfumato/backend/cuda/kernels/compiler.h"
#include "sfumato/backend/reference/reference.h"

namespace sfumato::test {
namespace {

struct Trial {
  std::string name;
  Function function;
  Tensors inputs;
  double tolerance;
};

std::vector<Trial> trials_of(const Cases& rows, bool every_variant) {
  std::vector<Trial> trials;
  for (const Case& row : rows) {
    std::vector<Variant> variants = variants_of(row);
    if (!every_variant) variants = {kVariants[1], kVariants[2]};
    for (const Variant& variant : variants) {
      const std::string name = row.name + ", " + variant.name;
      const Call call = make_call(row, variant);
      trials.push_back(
          {name, [=](In x) { return Tensors{call.function(x)}; }, call.inputs, row.tolerance});
      if (const auto loss = as_loss(call)) {
        trials.push_back(
            {name + ", gradient", grad(loss->function), loss->inputs, 3 * row.tolerance});
      }
    }
  }
  return trials;
}

/// Between them they reach every kernel.
Cases sample() {
  const std::set<std::string_view> names{
      "where_less", "floor_divide_i32", "transpose_large", "concat_channels", "embedding",
      "resize_odd", "sum_long",         "sum_wide_rows",   "softmax_long",    "group_norm_tens",
      "scatter",    "cumsum_last",      "argsort",         "max_pool_2d",     "layer_norm_wide",
      "random",     "dropout_f16",      "batch_norm_2d"};
  Cases rows = op_cases();
  std::erase_if(rows, [&](const Case& row) { return !names.contains(row.name); });
  EXPECT_EQ(rows.size(), names.size());
  return rows;
}

std::vector<cuda::Source> sources_of(KernelBackend& backend, const std::vector<Trial>& trials) {
  backend.collect([&] {
    for (const Trial& trial : trials) {
      run_eager(backend, trial.function, trial.inputs);
      run_compiled(backend, trial.function, trial.inputs);
    }
  });
  return backend.sources();
}

void expect_reference_results(const std::vector<Trial>& trials) {
  KernelBackend backend;
  for (const cuda::Source& source : sources_of(backend, trials)) announce_kernel(source);
  for (const auto& [name, function, inputs, tolerance] : trials) {
    const Tensors expected = run_eager(reference_backend(), function, inputs);
    EXPECT_TRUE(close(run_eager(backend, function, inputs), expected, tolerance)) << name;
    EXPECT_TRUE(close(run_compiled(backend, function, inputs), expected, tolerance))
        << name << ", compiled";
  }
}

void expect_to_compile(const std::vector<Trial>& trials, int architecture) {
  if (const auto problem = cuda::nvrtc_problem()) GTEST_SKIP() << *problem;
  KernelBackend backend;
  const auto sources = sources_of(backend, trials);
  testing::Test::RecordProperty("kernels", std::to_string(sources.size()));
  expect_no_spills(sources, architecture);
}

TEST(CudaKernelTable, ASampleMatchesTheReferenceOnTheHost) {
  expect_reference_results(trials_of(sample(), false));
}

TEST(CudaKernelTable, ASampleCompilesWithoutSpills) {
  expect_to_compile(trials_of(sample(), false), 90);
}

TEST(CudaKernelTable, EveryOpButTheProductsHasAKernelOrADecomposition) {
  const std::set<std::string_view> others{
      "matmul", "conv", "conv_input_gradient", "attention", "conv_weight_gradient", "all_reduce"};
  for (Trial& trial : trials_of(op_cases(), false)) {
    for (Tensor& input : trial.inputs) input = Tensor::placeholder(input.type());
    const Tensors results = trial.function(trial.inputs);
    for (const Node* node : nodes_behind(results)) {
      const Op& op = *node->op;
      EXPECT_TRUE(cuda::has_kernel(*node) || op.decompose || op.view || others.contains(op.name))
          << op.name;
    }
  }
}

TEST(SlowCudaKernelTable, MatchesTheReferenceOnTheHost) {
  expect_reference_results(trials_of(op_cases(), true));
}

class SlowCudaKernelBuild : public testing::TestWithParam<int> {};

TEST_P(SlowCudaKernelBuild, TheWholeTableCompilesWithoutSpills) {
  expect_to_compile(trials_of(op_cases(), true), GetParam());
}

INSTANTIATE_TEST_SUITE_P(, SlowCudaKernelBuild, testing::Values(80, 89, 90));

}  // namespace
}  // namespace sfumato::test
