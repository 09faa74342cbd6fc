#include "pictures.h"

#include <openssl/evp.h>

#include <algorithm>

#include "request_limits.h"
#include "route.h"
#include "sfumato/formats/image_reading.h"

namespace sfumato::server {

std::string from_base64(std::string_view text, std::string_view name) {
  require(!text.starts_with("http://") && !text.starts_with("https://"),
          "{} is a URL, and this server fetches none: send the file in base64", name);
  if (text.starts_with("data:")) text.remove_prefix(text.find(',') + 1);
  std::string digits(text);
  std::erase_if(digits, [](char c) { return c == '\n' || c == '\r' || c == ' '; });
  digits.resize(digits.find_last_not_of('=') + 1);
  const size_t size = digits.size() * 3 / 4;
  digits.resize((digits.size() + 3) / 4 * 4, 'A');
  std::string bytes(digits.size() / 4 * 3, '\0');
  const int written = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                      reinterpret_cast<const unsigned char*>(digits.data()),
                                      static_cast<int>(digits.size()));
  require(written == std::ssize(bytes), "{} is neither base64 nor a data URL", name);
  bytes.resize(size);
  return bytes;
}

Json json_base64(std::string_view bytes, std::string_view prefix) {
  std::string text = fmt::format("\"{}", prefix);
  const size_t start = text.size();
  text.resize(start + (bytes.size() + 2) / 3 * 4 + 1);
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(&text[start]),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  text.back() = '"';  // In place of the NUL.
  return Json::raw(std::move(text));
}

void check_pixels(std::string_view bytes, std::string_view name) {
  const ImageSize size = image_size_in(bytes, name);
  if (size.width * size.height <= kMaxPicturePixels) return;
  throw HttpError(Status::TooLarge,
                  fmt::format("{} is {}, and the limit is {} megapixels: scale it down", name, size,
                              kMaxPicturePixels / 1'000'000));
}

Image image_in(std::string_view bytes, std::string_view name) {
  check_pixels(bytes, name);
  return decode_image(bytes, name);
}

Mask mask_in(std::string_view bytes, std::string_view name) {
  check_pixels(bytes, name);
  return decode_mask(bytes, name);
}

std::optional<Mask> opacity_in(std::string_view bytes, std::string_view name) {
  check_pixels(bytes, name);
  Mask opacity = decode_opacity(bytes, name);
  if (std::ranges::min(opacity.pixels) == 255) return std::nullopt;
  return opacity;
}

Mask inverted(Mask mask) {
  for (uint8_t& value : mask.pixels) value = 255 - value;
  return mask;
}

}  // namespace sfumato::server
