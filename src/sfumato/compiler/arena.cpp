#include "sfumato/compiler/arena.h"

namespace sfumato {

void Arena::offer(std::shared_ptr<Buffer> spare) {
  if (spare.use_count() == 1 && spare->device() == nullptr && !spare->loads_on_demand()) {
    const int64_t size = spare->size();
    spares_.emplace(size, std::move(spare));
  }
}

std::vector<std::shared_ptr<Buffer>> Arena::outputs(const std::vector<int64_t>& sizes,
                                                    Device* device) {
  std::vector<std::shared_ptr<Buffer>> buffers(sizes.size());
  for (size_t i = 0; i < sizes.size() && device == nullptr; ++i) {
    if (auto spare = spares_.extract(sizes[i])) buffers[i] = std::move(spare.mapped());
  }
  spares_.clear();
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!buffers[i]) buffers[i] = Buffer::allocate(sizes[i], device);
  }
  return buffers;
}

}  // namespace sfumato
