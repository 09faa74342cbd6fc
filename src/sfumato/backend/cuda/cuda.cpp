#include "sfumato/backend/cuda/cuda.h"

#include <fmt/ranges.h>

#include <cstdlib>
#include <cstring>

#include "sfumato/backend/cuda/libraries.h"
#include "sfumato/backend/cuda/lowering.h"
#include "sfumato/backend/cuda/narrowing.h"
#include "sfumato/backend/cuda/nccl.h"
#include "sfumato/backend/reference/reference.h"
#include "sfumato/core/recent_cache.h"

namespace sfumato {
namespace cuda {
namespace {

constexpr size_t kCachedKernels = 4096;

/// Queues a routine's calls. The first run has the libraries choose their kernels.
class Runner {
 public:
  Runner(Gpu& gpu, Calls calls, Calls otherwise)
      : gpu_(gpu), calls_(std::move(calls)), otherwise_(std::move(otherwise)) {
    announce();
  }

  void run(const Arguments& arguments) {
    const Gpu::Turn turn(gpu_);
    try {
      run_calls(arguments);
    } catch (const NoEngine& refusal) {
      if (otherwise_.empty()) throw;
      fmt::println(stderr, "sfumato: an op will be slower, since {}", refusal.what());
      calls_ = std::exchange(otherwise_, {});
      ready_.clear();
      announce();
      run_calls(arguments);
    }
    // So that an error is raised by the kernel that made it.
    static const bool waits = std::getenv("SFUMATO_CUDA_WAIT") != nullptr;
    if (waits) gpu_.synchronize();
  }

 private:
  void announce() {
    for (const Call& call : calls_) {
      if (const auto* launch = std::get_if<Launch>(&call)) gpu_.announce(launch->source);
    }
  }

  void run_calls(const Arguments& arguments) {
    for (size_t i = 0; i < calls_.size(); ++i) {
      if (i == ready_.size()) ready_.push_back(ready(calls_[i], arguments));
      ready_[i](arguments);
    }
  }

  ReadyCall ready(const Call& call, const Arguments& arguments) {
    if (const auto* gemm = std::get_if<Gemm>(&call)) return make_ready(gpu_, *gemm, arguments);
    if (const auto* graph = std::get_if<DnnGraph>(&call))
      return make_ready(gpu_, *graph, arguments);
    return [this, &call](const Arguments& on) { gpu_.launch(std::get<Launch>(call), on); };
  }

  Gpu& gpu_;
  Calls calls_;
  Calls otherwise_;
  std::vector<ReadyCall> ready_;
};

Conversion conversion_of(Gpu& gpu, Preparation preparation) {
  const auto runner = std::make_shared<Runner>(gpu, std::move(preparation.calls), Calls());
  return {std::move(preparation.format), preparation.bytes,
          [runner](const std::byte* source, std::byte* target) {
            runner->run({{&source, 1}, {&target, 1}});
          }};
}

Kernel kernel_of(Gpu& gpu, Routine routine) {
  const auto runner =
      std::make_shared<Runner>(gpu, std::move(routine.calls), std::move(routine.otherwise));
  Kernel kernel{.name = std::move(routine.name),
                .output_strides = std::move(routine.output_strides),
                .workspace_bytes = routine.workspace_bytes,
                .run = [runner](const Arguments& arguments) { runner->run(arguments); }};
  for (auto& preparation : routine.preparations) {
    auto& conversion = kernel.conversions.emplace_back();
    if (preparation) conversion = conversion_of(gpu, *std::move(preparation));
  }
  return kernel;
}

/// The reference's kernel, between a download and an upload.
Kernel on_host(Gpu& gpu, const Node& node, std::span<const Strides> input_strides) {
  const Kernel inner = prepare_kernel(reference_backend(), node, input_strides);
  std::vector<int64_t> input_bytes;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const auto& [dtype, shape] = node.inputs[i].type();
    input_bytes.push_back(extent(shape, input_strides[i]) * size_of(dtype));
  }
  auto run = [&gpu, inner, input_bytes, results = node.types](const Arguments& on) {
    std::vector<std::shared_ptr<Buffer>> buffers;
    const auto allocate = [&](int64_t bytes) {
      return buffers.emplace_back(Buffer::allocate(bytes))->data();
    };
    std::vector<const std::byte*> inputs;
    for (size_t i = 0; i < input_bytes.size(); ++i) {
      std::byte* copy = allocate(input_bytes[i]);
      gpu.download({copy, on.inputs[i], input_bytes[i]});
      inputs.push_back(copy);
    }
    std::vector<std::byte*> outputs;
    for (const TensorType& type : results) outputs.push_back(allocate(type.bytes()));
    inner.run({inputs, outputs, allocate(inner.workspace_bytes)});
    for (size_t i = 0; i < outputs.size(); ++i) {
      gpu.upload({on.outputs[i], outputs[i], results[i].bytes()});
    }
  };
  return {.name = "host",
          .fallback = "the GPU has no kernel for it, so it runs on the host",
          .output_strides = inner.output_strides,
          .run = std::move(run)};
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(Gpu& gpu, Precision precision)
      : gpu_(gpu),
        precision_(precision),
        name_(fmt::format("cuda:{}/{}", gpu.ordinal(), precision)) {}

  std::string name() const override { return name_; }
  Device* device() const override { return &gpu_; }
  Precision precision() const override { return precision_; }

  const Backend& with_precision(Precision precision) const override {
    return cuda_backend(gpu_.ordinal(), precision);
  }

  bool supports(const Node& node) const override {
    return has_routine(node) ||
           (node.op->decompose == nullptr && reference_backend().supports(node));
  }

  Tensors refine(const Tensors& outputs) const override {
    return precision_ == Precision::F32 ? outputs : narrow_storage(outputs, products());
  }

  // A model repeats its blocks, and those share the libraries' plans through this cache.
  Kernel prepare(const Node& node, std::span<const Strides> input_strides) const override {
    if (auto kernel = nccl_kernel(gpu_, node, input_strides)) return *std::move(kernel);
    if (!has_routine(node)) return on_host(gpu_, node, input_strides);
    const std::string key = fmt::format("{} {} {} {} {}", node.op->name, node.attributes.describe(),
                                        types_of(node.inputs), input_strides, node.types);
    const Gpu::Turn turn(gpu_);
    return kernels_.get(key, [&] {
      return kernel_of(gpu_, routine_for(gpu_.target(), products(), node, input_strides));
    });
  }

 private:
  DType products() const {
    if (precision_ == Precision::F32) return DType::F32;
    return precision_ == Precision::F16 ? DType::F16 : DType::BF16;
  }

  Gpu& gpu_;
  Precision precision_;
  std::string name_;
  mutable RecentCache<Kernel> kernels_{kCachedKernels};
};

}  // namespace
}  // namespace cuda

const Backend& cuda_backend(int ordinal, Precision precision) {
  if (precision == Precision::Auto) precision = Precision::F16;
  require(
      precision == Precision::F32 || precision == Precision::F16 || precision == Precision::BF16,
      "a GPU computes in f32, f16 or bf16, not {}: pass one of those, or --device cpu", precision);
  cuda::Gpu& gpu = cuda::Gpu::open(ordinal);
  static std::mutex mutex;
  static auto& backends = *new std::map<std::pair<int, Precision>, cuda::CudaBackend>;
  const std::scoped_lock lock(mutex);
  return backends.try_emplace({ordinal, precision}, gpu, precision).first->second;
}

}  // namespace sfumato
