#include "sfumato/formats/assets.h"

#include "sfumato/core/error.h"

namespace sfumato {
namespace {

/// A function, since the CMake package sets it before main.
std::filesystem::path& chosen_root() {
  static std::filesystem::path root;
  return root;
}

}  // namespace

void set_asset_root(std::filesystem::path root) { chosen_root() = std::move(root); }

std::filesystem::path asset_folder(std::string_view name) {
  namespace fs = std::filesystem;
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  fs::path folder = (chosen_root().empty() ? prefix / "share/sfumato" : chosen_root()) / name;
  require(fs::is_directory(folder),
          "{} is missing: it comes with the program, and must move with it", folder.string());
  return folder;
}

}  // namespace sfumato
