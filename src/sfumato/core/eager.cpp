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

/// Memory for one kernel's workspace and converted inputs. Allocating small ones would take longer
/// than the kernel does.
class Scratch {
 public:
  explicit Scratch(Device* device) : device_(device) {
    if (!*room_) *room_ = std::make_unique_for_overwrite<Room>();
  }

  std::byte* take(int64_t bytes) {
    if (bytes > (device_ != nullptr ? 0 : kRoomBytes - used_)) {
      return buffers_.emplace_back(Buffer::allocate(bytes, device_))->address();
    }
    return (*room_)->bytes.data() +
           std::exchange(used_, used_ + round_up(bytes, Buffer::kAlignment));
  }

  const std::byte* address_of(const Tensor& input) {
    if (device_ == nullptr) return input.data();
    const Tensor there = on_device(*device_, input);
    buffers_.push_back(there.storage().buffer);
    return device_address(there);
  }

 private:
  static constexpr int64_t kRoomBytes = 128 << 10;

  struct alignas(Buffer::kAlignment) Room {
    std::array<std::byte, kRoomBytes> bytes;
  };

  Device* device_;
  Recycled<std::unique_ptr<Room>> room_;
  int64_t used_ = 0;
  std::vector<std::shared_ptr<Buffer>> buffers_;
};

std::vector<Storage> run(const Kernel& kernel, const Node& node, Device* device) {
  Scratch scratch(device);
  Recycled<std::vector<const std::byte*>> inputs;
  inputs->clear();
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    inputs->push_back(kernel.idle ? nullptr : scratch.address_of(node.inputs[index]));
    if (const auto& conversion = kernel.conversions[index]) {
      std::byte* converted = scratch.take(conversion->bytes);
      conversion->run(std::exchange(inputs->back(), converted), converted);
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
  std::byte* workspace = scratch.take(kernel.workspace_bytes);
  checked(node.op->name, node.inputs, [&] { kernel.run({*inputs, *outputs, workspace}); });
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
