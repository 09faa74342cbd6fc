#pragma once

#include <string>
#include <string_view>

namespace sfumato::cli {

/// The text of a --config file, for CLI11. That reads loosely, so what it would take for something
/// else than was meant is refused here, by its line.
std::string checked_config(std::string bytes, std::string_view name);

}  // namespace sfumato::cli
