#pragma once

#include <utility>

#include "sfumato/core/error.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/formats/model_lookup.h"

namespace sfumato::python {

using Note = std::function<void(const std::string&)>;

/// Says once what each download is.
inline ResolveOptions fetching(const Note& note, bool may_download) {
  const auto tell = [note, latest = std::string()](std::string_view file, int64_t,
                                                   int64_t total) mutable {
    if (std::exchange(latest, file) == file) return;
    note(fmt::format("Downloading {} ({} in all).", file, format_bytes(total)));
  };
  return {.download = may_download, .progress = tell};
}

}  // namespace sfumato::python
