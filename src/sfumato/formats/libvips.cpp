#include "sfumato/formats/libvips.h"

#include <vips/vips.h>

#include "sfumato/core/error.h"
#include "sfumato/core/strings.h"
#include "sfumato/formats/libraries.h"

namespace sfumato {
namespace {

bool start() {
  constexpr auto kChatter =
      static_cast<GLogLevelFlags>(G_LOG_LEVEL_WARNING | G_LOG_LEVEL_MESSAGE | G_LOG_LEVEL_INFO);
  g_log_set_handler(
      "VIPS", kChatter, [](const char*, GLogLevelFlags, const char*, void*) {}, nullptr);
  // Once moved, conda-forge's libvips looks for its plug-ins in the folder above the program that
  // it is told of. Given a bare name, it would try PATH and the current folder.
  const auto folder = library_holding(reinterpret_cast<const void*>(vips_init)).parent_path();
  const auto program = folder / "bin/sfumato";
  if (VIPS_INIT(program.c_str()) != 0) return false;
  // Cached operations would hold on to pixels, and to bytes that are only lent to them.
  vips_cache_set_max(0);
  // Callers work on several images at once, within the threads that the user allows.
  vips_concurrency_set(1);
  return true;
}

}  // namespace

void start_libvips() {
  static const bool started = start();
  if (!started) fail("cannot start libvips: {}", trim(vips_error_buffer()));
}

}  // namespace sfumato
