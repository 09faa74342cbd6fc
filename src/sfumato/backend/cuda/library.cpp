#include "sfumato/backend/cuda/library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <vector>

#include "sfumato/core/error.h"

namespace sfumato::cuda {
namespace {

/// An empty path stands for the loader's own search.
std::vector<std::filesystem::path> folders() {
  std::vector<std::filesystem::path> found;
  const char* chosen = std::getenv("SFUMATO_CUDA_LIBRARIES");
  std::istringstream list(chosen != nullptr ? chosen : "");
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) found.emplace_back(folder);
  }
  found.insert(found.end(), {"", "/usr/local/cuda/lib64"});
  return found;
}

}  // namespace

Library Library::open(const std::string& file) {
  for (const std::filesystem::path& folder : folders()) {
    const std::filesystem::path path = folder / file;
    if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return {file, handle};
    std::error_code ignored;
    if (path.has_parent_path() && exists(path, ignored)) {
      fail("{} cannot be loaded ({})", file, dlerror());
    }
  }
  fail("{} was not found", file);
}

void* Library::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  require(address != nullptr, "{} is too old, for it lacks {}", file_, name);
  return address;
}

}  // namespace sfumato::cuda
