#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace sfumato {

struct LoadedLibrary {
  std::string name;
  std::string version;
  std::filesystem::path file;
};

/// The main libraries that Sfumato stands on, as this process has loaded them.
std::vector<LoadedLibrary> loaded_libraries();

/// The shared library that holds `address`.
std::filesystem::path library_holding(const void* address);

}  // namespace sfumato
