#pragma once

#include <map>
#include <memory>
#include <vector>

#include "sfumato/core/buffer.h"

namespace sfumato {

/// Scratch memory for plans that take turns: it is as large as the largest has needed.
class Arena {
 public:
  /// At least `bytes` of `device`, or else of the host, with no content to rely on.
  std::byte* reserve(int64_t bytes, Device* device = nullptr) {
    if (!buffer_ || buffer_->size() < bytes || buffer_->device() != device) {
      release();
      buffer_ = Buffer::allocate(bytes, device);
    }
    return buffer_->address();
  }

  /// Offers the memory of a value that was replaced to the next plan's outputs. A training step
  /// replaces all weights and moments, and new pages for them cost more than their arithmetic.
  void offer(std::shared_ptr<Buffer> spare);

  /// Uninitialised buffers. Spares that fit none of them are freed first, so no peak is raised.
  std::vector<std::shared_ptr<Buffer>> outputs(const std::vector<int64_t>& sizes, Device* device);

  void release() {
    buffer_.reset();
    spares_.clear();
  }

 private:
  std::shared_ptr<Buffer> buffer_;
  std::multimap<int64_t, std::shared_ptr<Buffer>> spares_;  ///< By size.
};

}  // namespace sfumato
