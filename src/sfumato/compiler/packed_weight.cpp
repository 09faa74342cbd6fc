#include "sfumato/compiler/packed_weight.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "sfumato/core/interrupt.h"

namespace sfumato {
namespace {

// Source pages are given back whenever this much has been read.
constexpr int64_t kReleaseInterval = int64_t{4} << 20;

std::mutex mutex;

}  // namespace

std::shared_ptr<PackedWeight> PackedWeight::find(const Tensor& source, Conversion conversion,
                                                 Device* device) {
  // A live entry keeps its source alive, so the address in its key cannot have been reused.
  static std::unordered_map<std::string, std::weak_ptr<PackedWeight>> known;
  static size_t sweep_at = 0;
  const auto& [buffer, layout] = source.storage();
  const std::string key = fmt::format("{} {} {} {}", fmt::ptr(device), fmt::ptr(buffer.get()),
                                      layout.offset * size_of(source.dtype()), conversion.format);
  const std::scoped_lock lock(mutex);
  if (known.size() > sweep_at) {
    std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
    sweep_at = 2 * known.size();
  }
  auto weight = known[key].lock();
  if (!weight) {
    known[key] = weight = std::make_shared<PackedWeight>(source, std::move(conversion), device);
  }
  return weight;
}

std::vector<PackedWeight::Data> PackedWeight::load(
    std::span<const std::shared_ptr<PackedWeight>> weights) {
  const std::scoped_lock lock(mutex);
  std::vector<Data> loaded;
  int64_t missing = 0;
  for (const auto& weight : weights) {
    loaded.push_back(weight->data_.lock());
    if (!loaded.back()) missing += weight->bytes();
  }
  const auto buffer = Buffer::allocate(missing, weights.empty() ? nullptr : weights[0]->device_);
  std::byte* next = buffer->address();
  std::unordered_set<const Buffer*> sources;
  int64_t resident = 0;
  const auto release = [&] {
    for (const Buffer* source : std::exchange(sources, {})) source->release_pages();
    resident = 0;
  };
  for (size_t index = 0; index < weights.size(); ++index) {
    if (loaded[index]) continue;
    check_interrupt();
    PackedWeight& weight = *weights[index];
    weight.pack(next);
    weight.data_ = loaded[index] = Data(buffer, next);
    next += weight.bytes();
    sources.insert(weight.source_.storage().buffer.get());
    resident += weight.source_bytes();
    if (resident >= kReleaseInterval) release();
  }
  release();
  return loaded;
}

void PackedWeight::pack(std::byte* target) const {
  if (device_ == nullptr) {
    conversion_.run(source_.data(), target);
    return;
  }
  const BackendScope host(default_backend());  // For deferred sources, which no plan counts.
  if (conversion_.run) {
    conversion_.run(device_address(on_device(*device_, source_)), target);
  } else {
    copy_to(*device_, target, source_);
  }
}

int64_t PackedWeight::source_bytes() const {
  const Buffer& buffer = *source_.storage().buffer;
  if (buffer.is_file()) return source_.type().bytes();
  return buffer.loads_on_demand() ? buffer.size() : 0;
}

int64_t PackedWeight::loading_bytes(std::span<const std::shared_ptr<PackedWeight>> weights) {
  if (!weights.empty() && weights[0]->device_ != nullptr) {
    int64_t largest = 0;
    for (const auto& weight : weights) {
      if (weight->conversion_.run) largest = std::max(largest, spanned_bytes(weight->source_));
    }
    return largest;
  }
  // The target's pages are touched as it fills, so only the last sources add to the whole.
  int64_t packed = 0;
  int64_t resident = 0;
  int64_t peak = 0;
  for (const auto& weight : weights) {
    packed += weight->bytes();
    resident += weight->source_bytes();
    peak = std::max(peak, packed + resident);
    if (resident >= kReleaseInterval) resident = 0;
  }
  return peak - packed;
}

}  // namespace sfumato
