#include "cuda_kernels/kernel_backend.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "cuda_kernels/host_gpu.h"
#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/backend/cuda/kernels/compiler.h"
#include "sfumato/core/strings.h"

namespace sfumato::test {
namespace {

/// Bytes that end within 15 of a page that cannot be touched, and lie among NaNs.
class Guarded {
 public:
  /// `like` gives the alignment, and the content if it is not null.
  explicit Guarded(int64_t bytes, const std::byte* like = nullptr)
      : bytes_(bytes), open_(round_up(bytes + kPage / 2, kPage)) {
    start_ = static_cast<std::byte*>(
        mmap(nullptr, open_ + kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    require(start_ != MAP_FAILED && mprotect(start_ + open_, kPage, PROT_NONE) == 0, "no memory");
    std::fill_n(start_, open_, kNan);
    const auto shift = static_cast<int64_t>(reinterpret_cast<uintptr_t>(like) % 16);
    data = start_ + open_ - round_up(bytes + shift, 16) + shift;
    if (like != nullptr) std::copy_n(like, bytes, data);
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() {
    const auto is_nan = [](std::byte byte) { return byte == kNan; };
    EXPECT_TRUE(std::all_of(data - 256, data, is_nan) &&
                std::all_of(data + bytes_, start_ + open_, is_nan))
        << "a kernel wrote outside its tensor";
    munmap(start_, open_ + kPage);
  }

  std::byte* data;

 private:
  static constexpr int64_t kPage = 4096;
  static constexpr std::byte kNan{0xFF};

  int64_t bytes_;
  int64_t open_;
  std::byte* start_;
};

bool is_left_to_the_cpu(const Node& node) {
  return node.op == &op::attention_gradient || node.op->decompose == nullptr;
}

}  // namespace

void run_recipe(const cuda::Recipe& recipe, std::span<const std::byte* const> inputs,
                std::span<std::byte* const> outputs) {
  const Guarded workspace(recipe.workspace_bytes);
  int32_t fault = 0;
  for (const cuda::Launch& launch : recipe.launches) announce_kernel(launch.source);
  for (const cuda::Launch& launch : recipe.launches) {
    run_on_host(launch, {inputs, outputs, workspace.data}, reinterpret_cast<std::byte*>(&fault));
  }
  if (fault != 0) fail("{}", cuda::fault_message(fault));
}

bool KernelBackend::supports(const Node& node) const {
  return cuda::has_kernel(node) || (is_left_to_the_cpu(node) && cpu_backend().supports(node));
}

Kernel KernelBackend::prepare(const Node& node, std::span<const Strides> strides) const {
  if (!cuda::has_kernel(node)) {
    Kernel kernel = cpu_backend().prepare(node, strides);
    kernel.run = [this, run = kernel.run](const Arguments& arguments) {
      if (!collecting_) run(arguments);
    };
    return kernel;
  }
  const cuda::Recipe recipe = cuda::recipe_for({}, node, strides);
  for (const cuda::Launch& launch : recipe.launches) sources_.insert(launch.source);
  std::vector<int64_t> input_bytes;
  for (size_t i = 0; i < strides.size(); ++i) {
    const Tensor& input = node.inputs[i];
    input_bytes.push_back(extent(input.shape(), strides[i]) * size_of(input.dtype()));
  }
  const auto run = [=, this, types = node.types](const Arguments& arguments) {
    if (collecting_) return;
    std::deque<Guarded> buffers;
    std::vector<const std::byte*> inputs;
    std::vector<std::byte*> outputs;
    for (size_t i = 0; i < input_bytes.size(); ++i) {
      inputs.push_back(buffers.emplace_back(input_bytes[i], arguments.inputs[i]).data);
    }
    for (const TensorType& type : types) outputs.push_back(buffers.emplace_back(type.bytes()).data);
    run_recipe(recipe, inputs, outputs);
    for (size_t i = 0; i < types.size(); ++i) {
      std::copy_n(outputs[i], types[i].bytes(), arguments.outputs[i]);
    }
  };
  return {.name = recipe.name, .output_strides = recipe.output_strides, .run = run};
}

void KernelBackend::collect(const std::function<void()>& action) {
  collecting_ = true;
  action();
  collecting_ = false;
}

void expect_no_spills(std::span<const cuda::Source> sources, int architecture) {
  constexpr size_t kPerUnit = 64;
  for (size_t first = 0; first < sources.size(); first += kPerUnit) {
    const auto some = sources.subspan(first, std::min(kPerUnit, sources.size() - first));
    const std::string report = cuda::compile_unit(some, architecture).report;
    size_t checked = 0;
    std::string_view previous;
    for (const std::string_view line : split(report, '\n')) {
      if (line.find("spill") != std::string_view::npos) {
        ++checked;
        EXPECT_TRUE(line.ends_with(" 0 bytes spill stores, 0 bytes spill loads"))
            << "sm_" << architecture << ": " << previous << line;
      }
      previous = line;
    }
    EXPECT_GE(checked, some.size()) << report;
  }
}

}  // namespace sfumato::test
