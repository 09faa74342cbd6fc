// Once each row is taken from the next, a photograph has few repeats for zlib to find. Coding only
// runs, with a band of rows for each thread, is several times faster than libvips, which can do
// neither, and gives files of about the same size.

#include "sfumato/formats/png_pixels.h"

#include <zlib.h>

#include <algorithm>
#include <new>

#include "sfumato/backend/cpu/threads.h"

namespace sfumato {
namespace {

constexpr int64_t kBandBytes = 96 << 10;
constexpr Bytef kUpFilter = 2;

struct Band {
  cpu::Share rows;
  std::string bytes;
  uLong checksum = 1;  ///< Adler-32, of the filtered rows.
  bool is_done = false;
};

/// All but the last band end on a byte, with the stream left open.
void compress_band(const Image& image, Bytef* filtered, Band& band) {
  const int64_t width = image.width * kColours;
  z_stream stream{};
  if (deflateInit2(&stream, 1, Z_DEFLATED, -MAX_WBITS, MAX_MEM_LEVEL, Z_RLE) != Z_OK) return;
  stream.next_out = reinterpret_cast<Bytef*>(band.bytes.data());
  stream.avail_out = static_cast<uInt>(band.bytes.size());
  filtered[0] = kUpFilter;
  for (int64_t y = band.rows.begin; y < band.rows.end; ++y) {
    const uint8_t* row = image.pixels.data() + y * width;
    if (y == 0) {
      std::copy_n(row, width, filtered + 1);
    } else {
      std::transform(row, row + width, row - width, filtered + 1, std::minus<uint8_t>());
    }
    stream.next_in = filtered;
    stream.avail_in = static_cast<uInt>(width + 1);
    band.checksum = adler32(band.checksum, filtered, stream.avail_in);
    deflate(&stream, Z_NO_FLUSH);
  }
  deflate(&stream, band.rows.end == image.height ? Z_FINISH : Z_SYNC_FLUSH);
  band.is_done = stream.avail_out > 0;
  band.bytes.resize(stream.total_out);
  deflateEnd(&stream);
}

}  // namespace

std::vector<std::string> compress_png_pixels(const Image& image) {
  const int64_t line = image.width * kColours + 1;
  const int64_t count = std::clamp<int64_t>(line * image.height / kBandBytes, 1, image.height);
  std::vector<Band> bands;
  for (int64_t i = 0; i < count; ++i) {
    const cpu::Share rows(image.height, count, i);
    bands.push_back({rows, std::string(deflateBound(nullptr, rows.size() * line) + 16, '\0')});
  }
  const cpu::Threads threads;
  std::vector<Bytef> filtered(std::min<int64_t>(threads.count(), count) * line);
  threads.each(count, [&](int64_t i, int thread) {
    compress_band(image, &filtered[thread * line], bands[i]);
  });

  std::vector<std::string> pieces;
  uLong checksum = 1;
  for (Band& band : bands) {
    if (!band.is_done) throw std::bad_alloc();
    checksum = adler32_combine(checksum, band.checksum, band.rows.size() * line);
    pieces.push_back(std::move(band.bytes));
  }
  pieces.front().insert(0, "\x78\x01");  // zlib's header
  for (const int shift : {24, 16, 8, 0}) pieces.back() += static_cast<char>(checksum >> shift);
  return pieces;
}

}  // namespace sfumato
