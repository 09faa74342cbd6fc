#pragma once

#include <string>

namespace sfumato::cli {

/// The text of a --config file, for CLI11. That reads loosely, so what it would take for something
/// else than was meant is refused here, by its line.
std::string read_config_file(const std::string& name);

}  // namespace sfumato::cli
