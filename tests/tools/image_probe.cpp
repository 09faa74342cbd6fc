// image_probe COMMAND IN OUT [ARGUMENT]: writes the result's size and then its bare values.
//
// mask, depth; feather SIGMA, of a mask; resize SIZE and canny, of an image.

#include <exception>

#include "sfumato/core/error.h"
#include "sfumato/formats/canny.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/image_operations.h"
#include "sfumato/formats/image_reading.h"

int main(int argc, char** argv) try {
  using namespace sfumato;
  if (argc < 4) return 2;
  const std::string_view command = argv[1];
  const std::filesystem::path in = argv[2];
  const std::string argument = argc > 4 ? argv[4] : "";
  const auto write = [out = argv[3]]<Picture T>(const T& picture) {
    const std::string_view values(reinterpret_cast<const char*>(picture.pixels.data()),
                                  picture.pixels.size() * sizeof(picture.pixels[0]));
    write_file_atomically(out, fmt::format("{}\n{}", size_of(picture), values));
  };
  if (command == "mask") write(read_mask(in));
  if (command == "depth") write(decode_depth_map(read_file(in), in.string()));
  if (command == "feather") write(feather(read_mask(in), std::stod(argument)));
  if (command == "resize") write(resize(read_image(in), ImageSize::parse(argument)));
  if (command == "canny") write(canny(read_image(in)));
  return 0;
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
