#pragma once

#include <string>

#include "sfumato/formats/image.h"

namespace sfumato {

/// What a PNG's IDAT chunks hold: the rows, filtered and compressed, in pieces that follow one
/// another. The bytes do not depend on the number of threads.
std::vector<std::string> compress_png_pixels(const Image& image);

}  // namespace sfumato
