#pragma once

#include <string>
#include <string_view>

#include "sfumato/formats/image_reading.h"

namespace sfumato {

/// The middle square of any image that we read, as a small WebP file. Errors call the bytes `name`.
inline std::string thumbnail_of(std::string_view bytes, std::string_view name) {
  constexpr ImageSize kSize = {320, 320};
  return encode_image(decode_image(bytes, name, kSize), ImageFormat::Webp);
}

}  // namespace sfumato
