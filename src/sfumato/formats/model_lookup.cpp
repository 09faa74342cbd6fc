#include "sfumato/formats/model_lookup.h"

#include <algorithm>

#include "sfumato/core/error.h"
#include "sfumato/core/strings.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/formats/config.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/safetensors.h"
#include "sfumato/formats/weight_choice.h"

namespace sfumato {

namespace fs = std::filesystem;

namespace lookup {
namespace {

constexpr const char* kConfig = "config.json";

WeightFiles local_weights(const Names& names) {
  return choose_weights(names, {"", "fp16", "bf16"});
}

[[noreturn]] void refuse_weights(const std::string& place) {
  fail(
      "{} has no weights: diffusion_pytorch_model.safetensors, model.safetensors or their .bin "
      "is missing",
      place);
}

/// As a crash or a copy to a full disk leaves a file. No checksum is taken: that would cost seconds
/// at each start, and undo the edits that people make to cached configs.
bool is_cut_short(const fs::path& file) try {
  if (file.extension() == ".safetensors") read_safetensors_metadata(file);
  if (file.extension() == ".json") return !trim(read_file(file)).ends_with('}');
  return fs::is_empty(file);
} catch (const Error&) {
  return true;
}

fs::path download_network(const HubSettings& settings, const std::string& id,
                          const NetworkKind& kind, const ResolveOptions& options) {
  const HubCache cache(settings.cache, id);
  HubModel model(settings, id);
  require(contains(model.paths(), kConfig),
          "{} is not {}, since it has no {}: download the file that you want "
          "from it, and pass its path",
          id, kind.name, kConfig);
  fs::path snapshot = cache.snapshot(model.commit());
  std::vector<HubFile> files;
  for (const std::string& name :
       network_files(files_in(model, ""), cached_files_in(snapshot), id)) {
    files.push_back(model.describe(name));
  }
  download(model, cache, id, files, options, [&] {
    model.download({files.front()});
    kind.check(Config::read(snapshot / kConfig), id);
  });
  return snapshot;
}

}  // namespace

bool contains(const Names& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

Names files_in(const fs::path& folder) {
  Names names;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.is_regular_file(ignored)) names.push_back(entry.path().filename().string());
  }
  return names;
}

Names cached_files_in(const fs::path& folder) {
  Names names = files_in(folder);
  std::erase_if(names, [&](const std::string& name) { return is_cut_short(folder / name); });
  return names;
}

Names files_in(const HubModel& model, const fs::path& folder) {
  Names names;
  for (const fs::path path : model.paths()) {
    if (path.parent_path() == folder) names.push_back(path.filename().string());
  }
  return names;
}

bool holds_network(const Names& names) {
  return contains(names, kConfig) && local_weights(names).complete;
}

bool holds_tokenizer(const Names& names) {
  return contains(names, "tokenizer.json") || contains(names, "vocab.txt") ||
         (contains(names, "vocab.json") && contains(names, "merges.txt"));
}

Names settings_files(const Names& offered) {
  Names selected;
  for (const char* name : {kConfig, "scheduler_config.json", "tokenizer_config.json",
                           "special_tokens_map.json", "added_tokens.json", "tokenizer.json",
                           "vocab.json", "merges.txt", "vocab.txt", "preprocessor_config.json"}) {
    if (contains(offered, name)) selected.emplace_back(name);
  }
  return selected;
}

Names network_files(const Names& offered, const Names& cached, const std::string& place) {
  Names selected = settings_files(offered);
  if (!local_weights(cached).complete) {
    const WeightFiles weights = choose_weights(offered, {"fp16", "", "bf16"});
    if (!weights.complete) refuse_weights(place);
    selected.insert(selected.end(), weights.names.begin(), weights.names.end());
  }
  return selected;
}

void download(HubModel& model, const HubCache& cache, const std::string& id,
              const std::vector<HubFile>& files, const ResolveOptions& options,
              const std::function<void()>& check) {
  int64_t missing = 0;
  for (const HubFile& file : files) missing += cache.missing_bytes(file);
  require(options.download || missing == 0,
          "{} is not downloaded yet ({} to fetch): `generate` or `train` without --dry-run "
          "downloads it",
          id, format_bytes(missing));
  check();
  model.download(files, options.progress);
  cache.set_main(model.commit());
}

void refuse_slip(const std::string& id) {
  const fs::path owner = fs::path(id).parent_path();
  require(!fs::is_directory(owner),
          "the model {} does not exist (for the hub's model of that name, run where there is no "
          "folder {})",
          id, owner.string());
}

bool is_path(std::string_view name) {
  require(!name.empty(), "the model's name is empty: give a file, a folder or a hub id");
  require(!name.starts_with("https://") && !name.starts_with("http://"),
          "{} is a web address: give a model on the hub as OWNER/NAME, such as {}", name,
          kDefaultModel);
  std::error_code error;
  const bool is_absent = fs::status(name, error).type() == fs::file_type::not_found;
  if (error && is_hub_id(name) && !has_weight_extension(name)) return false;
  require(!is_absent, "the model {} does not exist", name);
  require(!error, "cannot read {}: {}", name, error.message());
  return true;
}

fs::path resolve(std::string_view name, const NetworkKind& kind, const ResolveOptions& options) {
  if (is_path(name)) return name;
  const std::string id(name);
  const HubSettings settings = HubSettings::from_environment();
  const std::optional<fs::path> cached = HubCache(settings.cache, id).main_snapshot();
  if (cached && kind.is_whole(cached_files_in(*cached))) return *cached;
  if (!cached) refuse_slip(id);
  try {
    return download_network(settings, id, kind, options);
  } catch (const NetworkError& error) {
    fail("cannot reach {} to download {} ({}): try again, or pass a file or a folder",
         settings.endpoint, id, error.what());
  }
}

}  // namespace lookup

fs::path find_weights(const fs::path& component) {
  require(fs::is_directory(component), "the folder {} is missing", component.string());
  const WeightFiles weights = lookup::local_weights(lookup::files_in(component));
  if (weights.names.empty()) lookup::refuse_weights(component.string());
  return component / weights.names.front();
}

}  // namespace sfumato
