#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "json.h"
#include "sfumato/formats/image.h"
#include "sfumato/formats/image_planes.h"

// Pictures as clients send and get them.

namespace sfumato::server {

/// The bytes of bare base64 or of a data URL. Errors call them `name`.
std::string from_base64(std::string_view text, std::string_view name);

/// A JSON string of `prefix`, which must need no escapes, and the bytes in base64.
Json json_base64(std::string_view bytes, std::string_view prefix = "");

/// Throws, from the header alone, if a picture has more pixels than a request may bring.
void check_pixels(std::string_view bytes, std::string_view name);

// These check the pixels, and then decode.
Image image_in(std::string_view bytes, std::string_view name);
Mask mask_in(std::string_view bytes, std::string_view name);

/// The alpha channel; nothing if all is opaque.
std::optional<Mask> opacity_in(std::string_view bytes, std::string_view name);

Mask inverted(Mask mask);

}  // namespace sfumato::server
