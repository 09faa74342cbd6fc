#include "sfumato/diffusion/model_folder.h"

#include <algorithm>
#include <array>

#include "sfumato/core/error.h"
#include "sfumato/diffusion/family.h"
#include "sfumato/diffusion/model.h"
#include "sfumato/diffusion/samplers/noise_table.h"
#include "sfumato/diffusion/sources/folder.h"
#include "sfumato/formats/assets.h"
#include "sfumato/formats/config.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;
using namespace lookup;

constexpr const char* kIndex = "model_index.json";
constexpr const char* kPreferences = "sfumato.json";

enum class Kind : uint8_t { Scheduler, Tokenizer, Network };

struct Component {
  const char* name;
  Kind kind;
};

/// What we run of a pipeline. The safety checker and its feature extractor are not among them.
constexpr std::array<Component, 7> kComponents{{{"scheduler", Kind::Scheduler},
                                                {"tokenizer", Kind::Tokenizer},
                                                {"tokenizer_2", Kind::Tokenizer},
                                                {"text_encoder", Kind::Network},
                                                {"text_encoder_2", Kind::Network},
                                                {"vae", Kind::Network},
                                                {"unet", Kind::Network}}};

bool is_whole(const Names& names, Kind kind) {
  if (kind == Kind::Scheduler) return contains(names, "scheduler_config.json");
  return kind == Kind::Network ? holds_network(names) : holds_tokenizer(names);
}

/// Spares a download of many gigabytes that could not be run.
bool is_stable_diffusion(const Config& index) {
  const auto is_clip_or_absent = [&](std::string_view component) {
    const std::string name = class_in(index, component);
    return name.empty() || name.starts_with("CLIP");
  };
  return class_in(index, "unet") == "UNet2DConditionModel" && !class_in(index, "vae").empty() &&
         is_clip_or_absent("text_encoder") && is_clip_or_absent("text_encoder_2");
}

bool is_whole(const fs::path& snapshot) {
  if (!contains(cached_files_in(snapshot), kIndex)) return false;
  const Config index = Config::read(snapshot / kIndex);
  return std::ranges::all_of(kComponents, [&](const Component& component) {
    return class_in(index, component.name).empty() ||
           is_whole(cached_files_in(snapshot / component.name), component.kind);
  });
}

/// Smallest first, so that a snapshot with all its weights has all its settings too.
std::vector<HubFile> select_files(HubModel& model, const std::string& id,
                                  const fs::path& snapshot) {
  std::vector<HubFile> files{model.describe(kIndex)};
  if (contains(model.paths(), kPreferences)) files.push_back(model.describe(kPreferences));
  for (const auto& [component, kind] : kComponents) {
    const Names offered = files_in(model, component);
    if (offered.empty()) continue;
    for (const std::string& name :
         kind == Kind::Network ? network_files(offered, cached_files_in(snapshot / component),
                                               fmt::format("{} of {}", component, id))
                               : settings_files(offered)) {
      files.push_back(model.describe(fmt::format("{}/{}", component, name)));
    }
  }
  std::ranges::stable_sort(files, {}, &HubFile::size);
  return files;
}

/// Fetches the configs alone, and refuses what they show that we cannot run.
void check_configs(HubModel& model, const std::string& id, std::vector<HubFile> files,
                   const fs::path& snapshot) {
  model.download({*std::ranges::find(files, kIndex, &HubFile::path)});
  const Config index = Config::read(snapshot / kIndex);
  require(is_stable_diffusion(index), "{} is a {}, which Sfumato does not implement", id,
          index.get<std::string>("_class_name", "kind of pipeline"));
  Family::from(index);  // Refuses other pipelines of these parts, such as the upscaler.
  std::erase_if(files, [](const HubFile& file) { return !file.path.ends_with("config.json"); });
  model.download(files);
  check_noise_is_tabular(ModelConfig::from(read_folder_configs(snapshot)).scheduler);
}

fs::path download_model(const HubSettings& settings, const std::string& id,
                        const ResolveOptions& options) {
  const HubCache cache(settings.cache, id);
  HubModel model(settings, id);
  require(contains(model.paths(), kIndex),
          "{} is not a diffusers model, since it has no {}: if it holds a single-file checkpoint, "
          "download that and pass its path",
          id, kIndex);
  fs::path snapshot = cache.snapshot(model.commit());
  const std::vector<HubFile> files = select_files(model, id, snapshot);
  download(model, cache, id, files, options, [&] { check_configs(model, id, files, snapshot); });
  return snapshot;
}

constexpr NetworkKind kDiffusersNetwork = {
    .name = "one diffusers network",
    .is_whole = holds_network,
    .check = [](const Config& config, const std::string& id) {
      const auto kind = config.get<std::string>("_class_name", "");
      require(kind == "AutoencoderKL" || kind == "AutoencoderTiny" || kind == "ControlNetModel",
              "{} is neither a VAE nor a ControlNet that Sfumato implements", id);
    }};

fs::path resolve_hub_id(const std::string& id, const ResolveOptions& options) {
  const HubSettings settings = HubSettings::from_environment();
  const std::optional<fs::path> cached = HubCache(settings.cache, id).main_snapshot();
  if (cached && is_whole(*cached)) return *cached;
  if (!cached && id != kDefaultModel) refuse_slip(id);
  try {
    return download_model(settings, id, options);
  } catch (const NetworkError& error) {
    fail("cannot reach {} to download {} ({}): try again, or use --model starter or --model FOLDER",
         settings.endpoint, id, error.what());
  } catch (const Error& error) {
    // Whoever gave no --model may not know that there is a choice.
    if (id == kDefaultModel) fail("{}; or use --model starter or --model FOLDER", error.what());
    throw;
  }
}

}  // namespace

fs::path resolve_model(std::string_view name, const ResolveOptions& options) {
  if (name == "starter") return asset_folder("starter");
  if (!is_path(name)) return resolve_hub_id(std::string(name), options);
  fs::path path = name;
  if (path.filename() == kIndex) return fs::absolute(path).parent_path();
  std::error_code error;
  require(!fs::is_directory(path) || fs::exists(path / kIndex, error) || error,
          "{} is not a diffusers folder: it has no {}", name, kIndex);
  return path;
}

fs::path resolve_network(std::string_view name, const ResolveOptions& options) {
  return resolve(name, kDiffusersNetwork, options);
}

std::string name_to_resolve(const fs::path& path) {
  return (path == "starter" ? "." / path : path).string();
}

}  // namespace sfumato
