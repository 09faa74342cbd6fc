#include "sfumato/diffusion/adapters/adapter_folders.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

#include "sfumato/core/interrupt.h"
#include "sfumato/core/strings.h"
#include "sfumato/diffusion/adapters/adapter_file.h"
#include "sfumato/formats/weight_choice.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

using Paths = std::vector<fs::path>;

/// Weight files and adapters' folders. Links are followed, but to no folder twice.
Paths candidates_in(const fs::path& folder) {
  std::error_code unreadable;
  std::set<fs::path> seen = {fs::canonical(folder, unreadable)};
  Paths found;
  for (Paths pending = {folder}; !pending.empty();) {
    check_interrupt();
    const fs::directory_iterator entries(pending.back(), unreadable);
    pending.pop_back();
    for (const fs::path& path : entries) {
      if (path.filename().string().starts_with('.')) continue;
      if (!fs::is_directory(path, unreadable)) {
        if (has_weight_extension(path.native())) found.push_back(path);
      } else if (seen.insert(fs::canonical(path, unreadable)).second) {
        if (adapter_weights(path) != path) found.push_back(path);
        pending.push_back(path);
      }
    }
  }
  std::ranges::sort(found);
  return found;
}

/// With or without its extension, if that is a weight file's: "v1.5" may be a folder.
bool is_spelt(const fs::path& path, std::string_view name) {
  return path.native() == name || without_weight_extension(path.native()) == name;
}

std::vector<std::string> strings_of(const Paths& paths) { return {paths.begin(), paths.end()}; }

}  // namespace

Paths default_adapter_folders(const fs::path& model) {
  Paths folders = {"loras"};
  std::error_code missing;
  if (!fs::is_regular_file(model, missing)) return folders;
  const fs::path models = fs::absolute(model).lexically_normal().parent_path().parent_path();
  for (const char* name : {"Lora", "loras"}) {
    if (fs::is_directory(models / name, missing)) folders.push_back(models / name);
  }
  return folders;
}

bool has_alias(const fs::path& file, std::string_view name) try {
  if (ascii_lower(file.extension().string()) != ".safetensors") return false;
  const Metadata metadata = read_safetensors_metadata(file);
  const auto alias = metadata.find("ss_output_name");
  return alias != metadata.end() && alias->second == name;
} catch (const Error&) {
  return false;  // A damaged file is no reason to refuse another.
}

fs::path find_adapter(std::string_view name, const Paths& folders) {
  using Test = std::function<bool(const fs::path& path, const fs::path& folder)>;
  const std::array<Test, 3> tests = {
      [&](auto& path, auto& folder) { return is_spelt(path.lexically_relative(folder), name); },
      [&](auto& path, auto&) { return is_spelt(path.filename(), name); },
      [&](auto& path, auto&) { return has_alias(path, name); }};
  std::vector<Paths> candidates;
  std::ranges::transform(folders, std::back_inserter(candidates), candidates_in);
  for (const Test& test : tests) {
    for (size_t i = 0; i < folders.size(); ++i) {
      Paths found = candidates[i];
      std::erase_if(found, [&](const fs::path& path) { return !test(path, folders[i]); });
      if (found.size() == 1) return found.front();
      require(found.empty(), "the adapter {:?} may be any of {}: name one by its path within {}",
              name, some_of(strings_of(found)), folders[i].string());
    }
  }
  fail("there is no adapter {:?} in {}: pass the folder that has it to --lora-dir", name,
       fmt::join(strings_of(folders), " or "));
}

}  // namespace sfumato
