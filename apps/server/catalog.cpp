#include "catalog.h"

#include <algorithm>
#include <set>

#include "route.h"
#include "sfumato/core/strings.h"
#include "sfumato/diffusion/adapters/adapter_file.h"
#include "sfumato/diffusion/adapters/adapter_folders.h"
#include "sfumato/diffusion/repetition.h"
#include "sfumato/formats/weight_choice.h"

namespace sfumato::server {
namespace {

namespace fs = std::filesystem;
using Kind = Catalog::Kind;
using Entry = Catalog::Entry;

struct Shelf {
  std::string_view noun;
  std::string_view folder;        ///< ComfyUI's name.
  std::string_view a1111_folder;  ///< In lower case.
};

/// In the order of Kind.
constexpr Shelf kShelves[] = {{"model", "checkpoints", "stable-diffusion"},
                              {"adapter", "loras", "lora"},
                              {"embedding", "embeddings", "embeddings"},
                              {"VAE", "vae", "vae"},
                              {"ControlNet", "controlnet", "controlnet"}};

const Shelf& shelf_of(Kind kind) { return kShelves[static_cast<size_t>(kind)]; }

/// Sorted, and without hidden ones. Nothing if it is no folder.
std::vector<fs::directory_entry> contents_of(const fs::path& folder) {
  std::vector<fs::directory_entry> contents;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    if (!entry.path().filename().native().starts_with('.')) contents.push_back(entry);
  }
  std::ranges::sort(contents);
  return contents;
}

/// The path, and for a folder all that opening it may read: a component's files are two down.
std::vector<fs::directory_entry> parts_of(const fs::path& path) {
  std::error_code missing;
  std::vector<fs::directory_entry> parts = {fs::directory_entry(path, missing)};
  for (const fs::directory_entry& entry : contents_of(path)) {
    parts.push_back(entry);
    if (entry.is_directory(missing)) {
      std::ranges::copy(contents_of(entry), std::back_inserter(parts));
    }
  }
  return parts;
}

bool is_whole_in_folder(Kind kind, const fs::path& folder) {
  if (kind == Kind::Adapter) return adapter_weights(folder) != folder;
  std::error_code missing;
  return kind != Kind::Embedding &&
         fs::exists(folder / (kind == Kind::Model ? "model_index.json" : "config.json"), missing);
}

/// Whether it is no link, or one that ends inside one of `folders`.
bool stays_within(const std::vector<fs::path>& folders, const fs::directory_entry& entry) {
  std::error_code broken;
  if (!entry.is_symlink(broken)) return !broken;
  const fs::path target = fs::canonical(entry, broken);
  return std::ranges::any_of(folders, [&](const fs::path& folder) {
    const fs::path root = fs::canonical(folder, broken);
    return !broken && std::ranges::mismatch(root, target).in1 == root.end();
  });
}

/// Gathers the entries of one kind. Of two with one name, the first counts.
struct Search {
  void add(std::string name, const fs::path& path) {
    if (names.insert(name).second) found.push_back({std::move(name), path});
  }

  void look_in(const fs::path& folder, const std::string& prefix, bool descend) {
    std::error_code unreadable;
    if (!visited.insert(fs::canonical(folder, unreadable)).second) return;
    for (const fs::directory_entry& entry : contents_of(folder)) {
      if (!stays_within(served, entry)) continue;
      const std::string name = prefix + entry.path().filename().string();
      if (!entry.is_directory(unreadable)) {
        if (entry.is_regular_file(unreadable) && has_weight_extension(name)) {
          add(std::string(without_weight_extension(name)), entry);
        }
      } else if (is_whole_in_folder(kind, entry)) {
        add(name, entry);
      } else if (descend) {
        look_in(entry, name + '/', descend);
      }
    }
  }

  const std::vector<fs::path>& served;
  Kind kind;
  std::vector<Entry> found;
  std::set<std::string> names;
  std::set<fs::path> visited;
};

std::vector<Entry> called(const std::vector<Entry>& entries, Kind kind, std::string_view name) {
  const std::string_view bare = bare_model_name(name);
  const std::function<bool(const Entry&)> tests[] = {
      [&](const Entry& entry) { return entry.name == name; },
      [&](const Entry& entry) { return entry.name == bare; },
      [&](const Entry& entry) { return fs::path(entry.name).filename() == bare; },
      [&](const Entry& entry) { return kind == Kind::Adapter && has_alias(entry.path, name); }};
  std::vector<Entry> found;
  for (const auto& test : tests) {
    if (found.empty()) std::ranges::copy_if(entries, std::back_inserter(found), test);
  }
  return found;
}

}  // namespace

Catalog::Catalog(std::vector<fs::path> folders, std::vector<Entry> models)
    : folders_(std::move(folders)), models_(std::move(models)) {}

std::string_view Catalog::folder_name(Kind kind) { return shelf_of(kind).folder; }

std::vector<Entry> Catalog::list(Kind kind) const {
  Search search = {folders_, kind};
  const Shelf& shelf = shelf_of(kind);
  if (kind == Kind::Model) {
    for (const auto& [name, path] : models_) search.add(name, path);
  }
  for (const fs::path& folder : folders_) {
    if (kind == Kind::Model) search.look_in(folder, "", /*descend=*/false);
    for (const fs::directory_entry& entry : contents_of(folder)) {
      const std::string name = ascii_lower(entry.path().filename().native());
      if ((name == shelf.folder || name == shelf.a1111_folder) && stays_within(folders_, entry)) {
        search.look_in(entry, "", /*descend=*/true);
      }
    }
  }
  return std::move(search.found);
}

Entry Catalog::find(Kind kind, std::string_view name) const {
  const std::string_view noun = shelf_of(kind).noun;
  const std::vector<Entry> found = called(list(kind), kind, name);
  if (found.empty()) {
    throw HttpError(
        Status::NotFound,
        fmt::format("no {} named {:?} is served: put it in {}/ within a --models folder", noun,
                    fmt::format("{:.200}", name), folder_name(kind)));
  }
  require(found.size() == 1, "the {} {:?} may be {:?} or {:?}: name one of them", noun, name,
          found.front().name, found.back().name);
  const auto is_served = [&](const fs::directory_entry& part) {
    return stays_within(folders_, part);
  };
  if (std::ranges::count(models_, found[0]) == 0 &&
      !std::ranges::all_of(parts_of(found[0].path), is_served)) {
    throw HttpError(Status::Forbidden,
                    fmt::format("the {} {:?} has links that leave the served folders: pass the "
                                "folder that they lead to to --models too",
                                noun, name));
  }
  return found[0];
}

std::string Catalog::short_name(Kind kind, const Entry& entry) const {
  const std::string last = fs::path(entry.name).filename();
  return called(list(kind), kind, last) == std::vector{entry} ? last : entry.name;
}

std::string stamp_of(const fs::path& path) {
  std::string stamp = path.string();
  std::error_code missing;
  for (const fs::directory_entry& part : parts_of(path)) {
    stamp += fmt::format(" {} {}", part.file_size(missing),
                         part.last_write_time(missing).time_since_epoch().count());
  }
  return stamp + '\n';
}

}  // namespace sfumato::server
