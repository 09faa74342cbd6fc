#pragma once

#include <memory>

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

  void release() { buffer_.reset(); }

 private:
  std::shared_ptr<Buffer> buffer_;
};

}  // namespace sfumato
