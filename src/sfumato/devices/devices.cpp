#include "sfumato/devices/devices.h"

#include <charconv>

#include "sfumato/backend/cuda/cuda.h"
#include "sfumato/backend/cuda/gpu.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/core/launch.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/core/version.h"
#include "sfumato/devices/known_answer.h"

namespace sfumato {
namespace {

std::optional<int> ordinal_in(std::string_view name) {
  constexpr std::string_view kPrefix = "cuda:";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  int ordinal = -1;
  const auto parsed = std::from_chars(name.begin() + kPrefix.size(), name.end(), ordinal);
  return parsed.ptr == name.end() && ordinal >= 0 ? std::optional(ordinal) : std::nullopt;
}

ChosenDevice use_cpu(std::string notice = "") {
  use_backend(default_backend());
  return {"cpu", std::move(notice)};
}

/// Throws unless it computes rightly. Only a pass is remembered, since a failure may not recur.
cuda::Gpu& checked_gpu(int ordinal) {
  cuda::Gpu& gpu = cuda::Gpu::open(ordinal);
  const cuda::DiskCache cache = cuda::DiskCache::standard();
  const std::string key =
      fmt::format("known answers of Sfumato {} on GPU {}, {}", version(), ordinal, gpu.identity());
  if (cache.find(key)) return gpu;
  try {
    check_known_answers(cuda_backend(ordinal));
  } catch (const Interrupted&) {
    throw;
  } catch (const std::exception& error) {
    fail("the {} failed its known-answer check: {}", gpu.model(), error.what());
  }
  cache.store(key, "passed");
  return gpu;
}

ChosenDevice use_gpu(std::optional<int> chosen) {
  const int count = std::max(cuda::Gpu::count(), 1);
  try {
    cuda::Gpu& gpu = checked_gpu(chosen.value_or(Launch::current().local_rank % count));
    const std::string name = fmt::format("cuda:{}", gpu.ordinal());
    const std::string notice = fmt::format("Computing on {}, the {}, with {} free.", name,
                                           gpu.model(), format_bytes(gpu.available_memory()));
    use_backend(cuda_backend(gpu.ordinal()));
    return {name, notice};
  } catch (const Error& error) {
    throw cuda::UnusableGpu(error.what());
  }
}

}  // namespace

void check_device_name(std::string_view name) {
  require(name == "auto" || name == "cpu" || name == "cuda" || ordinal_in(name),
          "the device is auto, cpu, cuda or cuda:N, not {:?}", name);
}

ChosenDevice use_device(std::string_view name) {
  check_device_name(name);
  if (name == "cpu") return use_cpu();
  try {
    return use_gpu(ordinal_in(name));
  } catch (const Error& error) {
    if (name != "auto") fail("{} cannot be used, since {}", name, error.what());
    if (dynamic_cast<const cuda::UnusableGpu*>(&error) == nullptr) return use_cpu();
    return use_cpu(fmt::format("Computing on the CPU, since {}.", error.what()));
  }
}

GpuSurvey survey_gpus() {
  GpuSurvey survey;
  int count = 0;
  try {
    count = cuda::Gpu::count();
  } catch (const Error& error) {
    return {.has_driver = dynamic_cast<const cuda::UnusableGpu*>(&error) != nullptr,
            .problems = {error.what()}};
  }
  survey.has_driver = true;
  survey.libraries = fmt::format("cuBLASLt {}, cuDNN {}", cuda::api().cublasLtGetVersion(),
                                 cuda::api().cudnnGetVersion());
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    try {
      cuda::Gpu& gpu = checked_gpu(ordinal);
      survey.usable.push_back(fmt::format("cuda:{} is the {} (sm_{}), with {} free", ordinal,
                                          gpu.model(), gpu.target().architecture,
                                          format_bytes(gpu.available_memory())));
    } catch (const Error& error) {
      survey.problems.emplace_back(error.what());
    }
  }
  return survey;
}

std::string current_device() {
  const auto* gpu = dynamic_cast<const cuda::Gpu*>(BackendScope::current().device());
  return gpu != nullptr ? fmt::format("cuda:{}", gpu->ordinal()) : "cpu";
}

}  // namespace sfumato
