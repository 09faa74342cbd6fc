#include "sfumato/diffusion/finetune/output_folder.h"

#include <fcntl.h>

#include <algorithm>

#include "sfumato/core/error.h"
#include "sfumato/train/data/fingerprint.h"
#include "sfumato/train/run_folder.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

constexpr const char* kNames = "names.json";
constexpr const char* kModel = "model.json";

/// A broken link counts too.
bool is_taken(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

std::string last_name(const fs::path& folder) {
  const fs::path real = fs::weakly_canonical(fs::absolute(folder));
  return (real.has_filename() ? real : real.parent_path()).filename();
}

int64_t bytes_under(const fs::path& path) {
  if (fs::is_regular_file(path)) return static_cast<int64_t>(fs::file_size(path));
  int64_t bytes = 0;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, ignored)) {
    if (!entry.is_symlink()) bytes += bytes_under(entry);
  }
  return bytes;
}

Config to_config(const ModelIdentity& model) {
  return {{"UNet", model.unet},
          {"VAE", model.vae},
          {"text encoder or tokenizer", model.text},
          {"scheduler config", model.scheduler}};
}

}  // namespace

OutputFolder::OutputFolder(fs::path path, std::vector<std::string> more_names)
    : path_(std::move(path)), names_(std::move(more_names)) {
  RunFolder::check_room(path_, 0);
  name_ = last_name(path_);
  require(!name_.empty() && result() != state(),
          "the result is named after its folder, and cannot be {}: choose another -o",
          result().string());
  for (const fs::path& own : {result(), state(), cache(), samples(), class_images()}) {
    names_.push_back(own.filename());
  }
  names_.insert(names_.end(), {"log.jsonl", "loss.png"});
  check_names();
  for (const fs::path& finished : {result(), path_ / "model_index.json"}) {
    const bool is_ours = std::ranges::count(names_, finished.filename().string()) > 0;
    require(has_saved_run() || !is_ours || !is_taken(finished),
            "{} is from an earlier run that has no {} to resume from: move it away, or choose "
            "another -o",
            finished.string(), state().filename().string());
  }
}

void OutputFolder::check_names() {
  std::vector<std::string> owned;
  if (is_taken(records() / kNames)) {
    owned = Config::read(records() / kNames).get<std::vector<std::string>>("names");
  } else {
    require(!has_saved_run(),
            "{} has a {} but not the hidden folder {} that goes with it: copy that too to resume "
            "the run, or choose another -o",
            path_.string(), state().filename().string(), records().filename().string());
  }
  for (const std::string& name : names_) {
    if (std::ranges::count(owned, name) > 0) continue;
    require(!is_taken(path_ / name),
            "{} is in the way, and no run of Sfumato wrote it: move it away, or choose another -o",
            (path_ / name).string());
    owned.push_back(name);
  }
  names_ = owned;
}

fs::path OutputFolder::state() const { return RunFolder::state_file(path_); }

bool OutputFolder::has_saved_run() const { return is_taken(state()); }

int64_t OutputFolder::exported_bytes() const {
  int64_t bytes = 0;
  for (const std::string& name : names_) {
    if (path_ / name != state()) bytes += bytes_under(path_ / name);
  }
  return bytes;
}

void OutputFolder::check_same(const ModelIdentity& model) const {
  if (!has_saved_run()) return;
  const Config before = Config::read(records() / kModel);
  const Config now = to_config(model);
  for (const std::string& part : now.keys()) {
    require(before.get<std::string>(part) == now.get<std::string>(part),
            "the run in {} was started on a model with another {}: pass that --model to resume it, "
            "or choose another -o",
            path_.string(), part);
  }
}

void OutputFolder::check_same(std::string_view role, const Dataset& dataset) const {
  if (!has_saved_run()) return;
  const std::string changes = describe_changes(read_file(records() / role), fingerprint(dataset));
  require(changes.empty(),
          "the run in {} was started on other {} ({}): restore them to resume it, or choose "
          "another -o",
          path_.string(), role, changes);
}

void OutputFolder::claim() {
  make_folders(records());
  lock_.emplace(records() / "lock", O_WRONLY | O_CREAT);
  require(lock_->try_lock(), "another run is using {}: wait for it, or choose another -o",
          path_.string());
  for (const fs::path& draft : abandoned_drafts(path_)) fs::remove(draft);
  Config({{"names", names_}}).write(records() / kNames);
}

void OutputFolder::commit_to(const ModelIdentity& model) const {
  if (has_saved_run()) return check_same(model);
  to_config(model).write(records() / kModel);
}

void OutputFolder::commit_to(std::string_view role, const Dataset& dataset) const {
  if (has_saved_run()) return check_same(role, dataset);
  write_file_atomically(records() / role, fingerprint(dataset));
}

}  // namespace sfumato
