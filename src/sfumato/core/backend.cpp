#include "sfumato/core/backend.h"

#include <atomic>
#include <utility>

namespace sfumato {
namespace {

thread_local const Backend* chosen_backend = nullptr;
std::atomic<const Backend*> process_backend = nullptr;

}  // namespace

Kernel prepare_kernel(const Backend& backend, const Node& node,
                      std::span<const Strides> input_strides) {
  bool is_empty = true;
  for (const TensorType& type : node.types) is_empty = is_empty && type.bytes() == 0;
  Kernel kernel{.name = "nothing", .run = [](const Arguments&) {}};
  if (!is_empty) {
    require(backend.supports(node), "{}: the {} back end has no kernel for it",
            locate(node.op->name, node.path), backend.name());
    kernel = backend.prepare(node, input_strides);
  }
  kernel.conversions.resize(node.inputs.size());
  for (size_t index = kernel.output_strides.size(); index < node.types.size(); ++index) {
    kernel.output_strides.push_back(row_major(node.types[index].shape));
  }
  return kernel;
}

void use_backend(const Backend& backend) { process_backend = &backend; }

BackendScope::BackendScope(const Backend& backend)
    : outer_(std::exchange(chosen_backend, &backend)) {}

BackendScope::~BackendScope() { chosen_backend = outer_; }

const Backend& BackendScope::current() {
  const Backend* backend = chosen_backend != nullptr ? chosen_backend : process_backend.load();
  return backend != nullptr ? *backend : default_backend();
}

}  // namespace sfumato
