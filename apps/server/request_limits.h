#pragma once

#include <cstddef>
#include <cstdint>

// What a request may ask for. docs/serve.md states each.

namespace sfumato::server {

inline constexpr int64_t kMaxBodyBytes = int64_t{64} << 20;

/// Of all the requests that are being read or answered.
inline constexpr int64_t kMaxBodiesBytes = 8 * kMaxBodyBytes;

/// Parsed, a value of two bytes takes a hundred.
inline constexpr int64_t kMaxJsonValues = 10'000;

/// Of a picture that is sent, and of one that is painted into. A 24-megapixel photograph passes.
inline constexpr int64_t kMaxPicturePixels = 25'000'000;

/// Of the decoded pictures of all the jobs that wait.
inline constexpr int64_t kMaxWaitingBytes = int64_t{1} << 30;

/// Of what the model draws.
inline constexpr int64_t kMaxDrawnPixels = int64_t{2048} * 2048;

inline constexpr int kMaxSteps = 200;
inline constexpr int kMaxImages = 32;
inline constexpr size_t kMaxControls = 4;
inline constexpr size_t kMaxAdapters = 64;

}  // namespace sfumato::server
