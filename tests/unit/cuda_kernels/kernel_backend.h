#pragma once

#include <set>

#include "sfumato/backend/cuda/kernels/kernels.h"
#include "support/tensors.h"

namespace sfumato::test {

/// Our CUDA kernels, run on the host between guard pages, with the CPU's for the products.
class KernelBackend final : public Backend {
 public:
  std::string name() const override { return name_; }
  bool supports(const Node& node) const override;
  Kernel prepare(const Node& node, std::span<const Strides> strides) const override;

  /// Calls `action` with kernels that do nothing, so that one build can hold all that it needs.
  void collect(const std::function<void()>& action);

  /// Of all that was prepared.
  std::vector<cuda::Source> sources() const { return {sources_.begin(), sources_.end()}; }

 private:
  static inline int count_ = 0;
  std::string name_ = "CUDA kernels " + std::to_string(count_++);
  bool collecting_ = false;
  mutable std::set<cuda::Source> sources_;
};

/// Runs a recipe where its tensors are. Its workspace starts as NaN, and a fault is thrown.
void run_recipe(const cuda::Recipe& recipe, std::span<const std::byte* const> inputs,
                std::span<std::byte* const> outputs);

/// Expects that they compile with no spills. NVRTC must be installed.
void expect_no_spills(std::span<const cuda::Source> sources, int architecture);

}  // namespace sfumato::test
