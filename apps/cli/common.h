#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "console.h"
#include "parser.h"
#include "profiling.h"
#include "sfumato/diffusion/model_source.h"

// What the commands share.

namespace sfumato::cli {

/// A model as the user names it.
struct ModelChoice {
  std::string model;  ///< A path, a hub id or "starter".
  std::optional<Family::Kind> family;
  std::optional<Prediction> prediction;
  std::optional<std::string> vae;  ///< A path or a hub id.
};

struct CommonOptions : ModelChoice {
  std::string device = "auto";
  bool dry_run = false;
  bool json = false;
  bool quiet = false;
  ProfileOptions profile;
};

/// --device and --threads, which take effect on parsing, --max-memory, --dry-run, --json and
/// --quiet.
void add_common_options(Parser& parser, CommonOptions& options, std::optional<int64_t>& max_memory);

/// --model, which is required unless `choice` has a default, and then `add_override_options`.
void add_model_options(Parser& parser, ModelChoice& choice);

/// --family, --prediction and --vae.
void add_override_options(Parser& parser, ModelChoice& choice);

/// Fetches and opens a model, and says what a single file was found to be. A dry run downloads
/// nothing.
ModelSource open_model(const ModelChoice& choice, bool dry_run, Console& console);

/// The folder or file of one network, such as a ControlNet, by its path or its hub id.
std::filesystem::path fetch_network(std::string_view name, bool dry_run, Console& console);

}  // namespace sfumato::cli
