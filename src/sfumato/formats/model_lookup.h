#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "sfumato/formats/hub.h"

// From the name that a user gives a model, a path or a hub id, to its files.

namespace sfumato {

class Config;

inline constexpr std::string_view kDefaultModel = "stable-diffusion-v1-5/stable-diffusion-v1-5";

struct ResolveOptions {
  /// If false, a model that is not in the cache is an error that gives its size.
  bool download = true;
  DownloadProgress progress;
};

/// The weights in a network's folder, such as unet/, to pass to `read_weight_file`.
std::filesystem::path find_weights(const std::filesystem::path& component);

/// The parts of `resolve_model`, `resolve_network` and `resolve_classifier`.
namespace lookup {

using Names = std::vector<std::string>;

bool contains(const Names& names, std::string_view name);

/// The files in a folder, if it exists. Broken links do not count.
Names files_in(const std::filesystem::path& folder);
Names files_in(const HubModel& model, const std::filesystem::path& folder);

/// The same in the hub's cache, without those that are cut short, which are then fetched again.
Names cached_files_in(const std::filesystem::path& folder);

bool holds_network(const Names& names);
bool holds_tokenizer(const Names& names);

/// The configs and vocabularies among what a folder on the hub offers.
Names settings_files(const Names& offered);

/// The same with one set of weights, unless one is `cached`. An error calls the folder `place`.
Names network_files(const Names& offered, const Names& cached, const std::string& place);

/// Brings `files` into the cache, after `check` has seen their configs.
void download(HubModel& model, const HubCache& cache, const std::string& id,
              const std::vector<HubFile>& files, const ResolveOptions& options,
              const std::function<void()>& check);

/// Whether `name` is a path, which must then exist, and not a hub id.
bool is_path(std::string_view name);

/// With a folder models/ at hand, "models/sd51" is a slip, and none of the hub's business.
void refuse_slip(const std::string& id);

/// A kind of hub repository that holds one network.
struct NetworkKind {
  const char* name;
  bool (*is_whole)(const Names& files);
  /// Refuses the repository `id`, by its config, before the weights are fetched.
  void (*check)(const Config& config, const std::string& id);
};

/// `name` if it is a path, or else its folder in the hub's cache, fetched unless it is whole.
std::filesystem::path resolve(std::string_view name, const NetworkKind& kind,
                              const ResolveOptions& options);

}  // namespace lookup
}  // namespace sfumato
