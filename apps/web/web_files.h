#pragma once

#include <span>
#include <string_view>

namespace sfumato::web {

struct File {
  std::string_view name;  ///< Without its folder.
  std::string_view bytes;
};

/// The page and all that it loads. embed.cmake writes the definition.
std::span<const File> files();

}  // namespace sfumato::web
