#pragma once

#include <span>

#include "sfumato/core/backend.h"
#include "sfumato/core/device.h"

namespace sfumato {

/// A constant in the form that a kernel wants. All plans that want the same form share one.
class PackedWeight {
 public:
  /// Its bytes, which live for as long as anyone holds them.
  using Data = std::shared_ptr<const std::byte>;

  /// `source` is the view of the constant that `conversion` reads. For a device, a conversion with
  /// no `run` only copies it there.
  static std::shared_ptr<PackedWeight> find(const Tensor& source, Conversion conversion,
                                            Device* device);

  /// The bytes of each weight. Those that nobody holds now are packed, into one buffer, so all
  /// must be for one device.
  static std::vector<Data> load(std::span<const std::shared_ptr<PackedWeight>> weights);

  /// How far mapped and deferred sources take memory past the weights' own bytes during `load`.
  static int64_t loading_bytes(std::span<const std::shared_ptr<PackedWeight>> weights);

  int64_t bytes() const {
    return round_up(conversion_.bytes,
                    device_ != nullptr ? Device::kAlignment : Buffer::kAlignment);
  }

  PackedWeight(Tensor source, Conversion conversion, Device* device)
      : source_(std::move(source)), conversion_(std::move(conversion)), device_(device) {}

 private:
  void pack(std::byte* target) const;

  /// The host's memory that reading the source takes.
  int64_t source_bytes() const;

  Tensor source_;
  Conversion conversion_;
  Device* device_;
  std::weak_ptr<const std::byte> data_;
};

}  // namespace sfumato
