#pragma once

#include <string>
#include <string_view>

#include "sfumato/formats/image_size.h"

// Pictures as clients send and get them.

namespace sfumato::server {

/// The bytes of bare base64 or of a data URL. Errors call them `name`.
std::string from_base64(std::string_view text, std::string_view name);
std::string to_base64(std::string_view bytes);

/// Throws, from the header alone, if a picture has more pixels than a request may bring.
void check_pixels(std::string_view bytes, std::string_view name);

}  // namespace sfumato::server
