#include "sfumato/core/eager.h"

#include <array>

#include "sfumato/core/backend.h"
#include "sfumato/core/device.h"
#include "sfumato/core/modes.h"
#include "sfumato/core/recent_cache.h"
#include "sfumato/core/recycled.h"

namespace sfumato {
namespace {

constexpr size_t kCachedKernels = 4096;
constexpr size_t kStackWorkspaceBytes = 16 << 10;

/// Formatting the numbers would take longer than a small op does.
void append_bytes(std::string& key, std::span<const int64_t> numbers) {
  key.append(reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes());
}

std::shared_ptr<const Kernel> cached_kernel(const Backend& backend, const Node& node) {
  thread_local RecentCache<std::shared_ptr<const Kernel>> cache(kCachedKernels);
  Recycled<std::string> scratch;
  std::string& key = *scratch;
  key.assign(backend.name()).append(1, ' ').append(node.op->name).append(1, ' ');
  key.append(node.attributes.describe()).append(1, '\0');
  for (const Tensor& input : node.inputs) {
    const auto& [dtype, shape] = input.type();
    append_bytes(key, std::array{static_cast<int64_t>(dtype), std::ssize(shape)});
    append_bytes(key, shape);
    append_bytes(key, input.storage().layout.strides);
  }
  return cache.get(key, [&] {
    std::vector<Strides> strides;
    strides.reserve(node.inputs.size());
    for (const Tensor& input : node.inputs) strides.push_back(input.storage().layout.strides);
    return std::make_shared<const Kernel>(prepare_kernel(backend, node, strides));
  });
}

/// A kernel's workspace. Allocating a small one would take longer than its kernel does.
class Workspace {
 public:
  Workspace(int64_t bytes, Device* device)
      : large_(bytes > (device != nullptr ? 0 : std::ssize(small_))
                   ? Buffer::allocate(bytes, device)
                   : nullptr) {}

  std::byte* data() { return large_ ? large_->address() : small_.data(); }

 private:
  alignas(Buffer::kAlignment) std::array<std::byte, kStackWorkspaceBytes> small_;
  std::shared_ptr<Buffer> large_;
};

using Copies = std::vector<std::shared_ptr<Buffer>>;

const std::byte* address_on(Device* device, const Tensor& input, Copies& copies) {
  if (device == nullptr) return input.data();
  const Tensor there = on_device(*device, input);
  copies.push_back(there.storage().buffer);
  return device_address(there);
}

std::vector<Storage> run(const Kernel& kernel, const Node& node, Device* device) {
  Copies copies;
  Recycled<std::vector<const std::byte*>> inputs;
  inputs->clear();
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    inputs->push_back(kernel.idle ? nullptr : address_on(device, node.inputs[index], copies));
    if (const auto& conversion = kernel.conversions[index]) {
      copies.push_back(Buffer::allocate(conversion->bytes, device));
      conversion->run(inputs->back(), copies.back()->address());
      inputs->back() = copies.back()->address();
    }
  }
  std::vector<Storage> results;
  Recycled<std::vector<std::byte*>> outputs;
  outputs->clear();
  for (size_t index = 0; index < node.types.size(); ++index) {
    results.push_back(
        {Buffer::allocate(node.types[index].bytes(), device), {kernel.output_strides[index]}});
    outputs->push_back(results.back().buffer->address());
  }
  Workspace workspace(kernel.workspace_bytes, device);
  checked(node.op->name, node.inputs, [&] { kernel.run({*inputs, *outputs, workspace.data()}); });
  return results;
}

std::vector<Storage> run_decomposition(const Node& node) {
  const Tape paused(false);  // The node itself goes on the tape, not its parts.
  std::vector<Storage> results;
  for (const Tensor& result : node.op->decompose(node.inputs, node.attributes)) {
    results.push_back(result.storage());
  }
  return results;
}

}  // namespace

std::vector<Storage> evaluate(const Node& node) {
  if (node.op->view != nullptr) {
    const Storage& input = node.inputs.front().storage();
    if (auto layout = node.op->view(node, input.layout)) {
      std::vector<Storage> results;
      results.emplace_back(input.buffer, *std::move(layout));
      return results;
    }
  }
  const Backend& backend = BackendScope::current();
  if (node.op->decompose != nullptr && !backend.supports(node)) return run_decomposition(node);
  return run(*cached_kernel(backend, node), node, backend.device());
}

std::vector<Storage> evaluate_by_kernel(const Node& node) {
  const Backend& backend = BackendScope::current();
  return run(*cached_kernel(backend, node), node, backend.device());
}

}  // namespace sfumato
