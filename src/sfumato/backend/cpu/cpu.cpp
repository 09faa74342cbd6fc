#include "sfumato/backend/cpu/cpu.h"

#include <hwy/targets.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <cstdlib>

#include "sfumato/backend/cpu/conversions.h"
#include "sfumato/backend/cpu/kernels.h"
#include "sfumato/backend/cpu/precision.h"
#include "sfumato/backend/cpu/simd/integers.h"
#include "sfumato/backend/cpu/widened.h"
#include "sfumato/backend/reference/reference.h"
#include "sfumato/ops/creation.h"
#include "sfumato/ops/shared_batch.h"

namespace sfumato {
namespace {

// The first family that accepts a node gets it.
constexpr std::array kFamilies{
    &cpu::kElementwise,  &cpu::kExactElementwise, &cpu::kMovement,       &cpu::kLanes,
    &cpu::kRandom,       &cpu::kReduction,        &cpu::kSoftmax,        &cpu::kMatmul,
    &cpu::kDepthwise,    &cpu::kDirectConv,       &cpu::kWeightGradient, &cpu::kWinograd,
    &cpu::kConvAsMatmul, &cpu::kOneDnnConv,       &cpu::kAttention,      &cpu::kLayerNorm,
    &cpu::kGroupNorm,    &cpu::kBatchNorm,        &cpu::kMaxPool};

const cpu::KernelFamily* family_for(const Node& node) {
  const auto* const found =
      std::ranges::find_if(kFamilies, [&](const auto* family) { return family->accepts(node); });
  return found != kFamilies.end() ? *found : nullptr;
}

/// Lets tests and benchmarks run the kernels of a lesser CPU: the best that are no wider.
void limit_instruction_set() {
  const char* limit = std::getenv("SFUMATO_MAX_ISA");
  if (limit == nullptr || *limit == '\0') return;
  for (int64_t target = 1; target < HWY_EMU128; target *= 2) {
    if (std::string_view(limit) == hwy::TargetName(target) && target <= HWY_STATIC_TARGET) {
      hwy::DisableTargets(target - 1);  // Better targets have lower bits.
      if (HWY_ARCH_X86 && target >= HWY_AVX2)
        dnnl_set_max_cpu_isa(target == HWY_AVX2 ? dnnl_cpu_isa_avx2 : dnnl_cpu_isa_sse41);
      return;
    }
  }
  fail("SFUMATO_MAX_ISA is {}, which is no instruction set of this build", limit);
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Precision precision) : precision_(precision) {}

  std::string name() const override {
    return cpu::kernel_name("cpu/" + std::to_string(thread_count()), precision_);
  }

  Precision precision() const override { return precision_; }

  const Backend& with_precision(Precision precision) const override {
    return cpu_backend(precision);
  }

  // A decomposition into tuned kernels beats the reference's loops.
  bool supports(const Node& node) const override {
    const auto twin = cpu::widened_twin(node);
    return family_for(node) != nullptr || (twin && family_for(*twin) != nullptr) ||
           (node.op->decompose == nullptr && reference_backend().supports(node));
  }

  Kernel prepare(const Node& node, std::span<const Strides> input_strides) const override {
    for (size_t i = 0; precision_ != Precision::F32 && i < kFamilies.size(); ++i) {
      const cpu::KernelFamily& family = *kFamilies[i];
      if (family.prepare_in != nullptr && family.accepts(node))
        return family.prepare_in(node, input_strides, precision_);
    }
    if (const auto* family = family_for(node)) return family->prepare(node, input_strides);
    if (const auto twin = cpu::widened_twin(node)) {
      if (const auto* family = family_for(*twin))
        return cpu::prepare_widened(node, input_strides, *twin, *family);
    }
    Kernel kernel = reference_backend().prepare(node, input_strides);
    if (node.op != &op::scalar && node.op != &op::all_reduce)
      kernel.fallback = "no tuned kernel takes these types";
    return kernel;
  }

 private:
  Precision precision_;
};

}  // namespace

bool cpu::is_f32_arithmetic(const Node& node) {
  return node.inputs[0].dtype() == DType::F32 &&
         std::ranges::all_of(node.types, [](auto& type) { return type.dtype == DType::F32; }) &&
         std::ranges::all_of(node.inputs, [](const Tensor& input) {
           return is_weight_type(input.dtype()) && input.element_count() > 0;
         });
}

const Backend& cpu_backend() {
  static const CpuBackend backend = (limit_instruction_set(), CpuBackend(Precision::F32));
  return backend;
}

Precision cpu_precision(Precision precision) {
  cpu_backend();
  const Precision narrowest = cpu::simd::narrowest_precision();
  if (precision == Precision::F32 || precision == Precision::Int16) return precision;
  return precision == Precision::Int8 || narrowest == Precision::F32 ? narrowest : Precision::Int16;
}

const Backend& cpu_backend(Precision precision) {
  static const CpuBackend int16(Precision::Int16);
  static const CpuBackend int8(Precision::Int8);
  precision = cpu_precision(precision);
  return precision == Precision::F32 ? cpu_backend() : precision == Precision::Int8 ? int8 : int16;
}

const Backend& default_backend() { return cpu_backend(); }

std::string instruction_set() {
  cpu_backend();
  return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
}

}  // namespace sfumato
