#include "common.h"

#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/devices/devices.h"
#include "sfumato/diffusion/model_folder.h"

namespace sfumato::cli {
namespace {

constexpr int kMaxThreads = 1024;

void use_threads(std::string_view text) {
  const int threads = parse_number<int>("--threads", text);
  require(threads >= 1 && threads <= kMaxThreads, "--threads must be from 1 to {}", kMaxThreads);
  set_thread_count(threads);
}

ResolveOptions fetching(bool dry_run, Console& console) {
  const auto show = [&console](std::string_view file, int64_t done, int64_t total) {
    console.progress(done, total,
                     fmt::format("{} of {}, {}", format_bytes(done), format_bytes(total), file));
  };
  return {.download = !dry_run, .progress = show};
}

}  // namespace

void add_common_options(Parser& parser, CommonOptions& options,
                        std::optional<int64_t>& max_memory) {
  parser.add({"--device", "auto|cpu|cuda[:N]", "Where to compute (auto: a GPU if one can be used)"},
             [&options](const std::string& name) {
               check_device_name(name);
               options.device = name;
             });
  parser.then([&options] {
    const std::string notice = use_device(options.device).notice;
    if (!notice.empty()) Console(options.quiet).message(notice);
  });
  parser.add({"--threads", "N", "CPU threads (default: one for each core)"}, use_threads);
  parser.parsed({"--max-memory", "SIZE",
                 "Such as 6G; a larger job is slowed to fit, or refused (default: what is free)"},
                max_memory, parse_bytes);
  parser.flag("--dry-run", options.dry_run, "Check and plan the job, and run nothing");
  parser.flag("--json", options.json, "Print a report with timings in place of the paths");
  parser.flag("--quiet", options.quiet, "Print no progress and no messages");
}

void add_model_options(Parser& parser, ModelChoice& choice) {
  const bool has_default = !choice.model.empty();
  parser.text(
      {"--model", "MODEL",
       fmt::format("A .safetensors or .ckpt file, a diffusers folder, a hub id, or starter{}",
                   has_default ? fmt::format(" (default: {})", choice.model) : ""),
       has_default ? Parser::Count::Optional : Parser::Count::Required},
      choice.model);
  add_override_options(parser, choice);
}

void add_override_options(Parser& parser, ModelChoice& choice) {
  parser.parsed({"--family", "NAME", "sd1, sd2, sdxl or wukong, if the model does not say"},
                choice.family, Family::parse);
  parser.parsed({"--prediction", "eps|v", "What the model predicts (default: detected)"},
                choice.prediction, parse_prediction);
  parser.text({"--vae", "VAE", "A file, folder or hub id, in place of the model's own; or TAESD"},
              choice.vae);
}

ModelSource open_model(const ModelChoice& choice, bool dry_run, Console& console) {
  ModelOverrides overrides = {choice.family, choice.prediction};
  if (choice.vae) overrides.vae = fetch_network(*choice.vae, dry_run, console);
  const std::filesystem::path path = resolve_model(choice.model, fetching(dry_run, console));
  console.end_progress();
  ModelSource model = ModelSource::open(path, overrides);
  if (!model.prediction_evidence.empty()) {
    console.message(fmt::format("{} is {}, and predicts {} (from {}).", path.filename().string(),
                                model.family.kind, name_of(prediction_in(model.scheduler)),
                                model.prediction_evidence));
  }
  return model;
}

std::filesystem::path fetch_network(std::string_view name, bool dry_run, Console& console) {
  std::filesystem::path path = resolve_network(name, fetching(dry_run, console));
  console.end_progress();
  return path;
}

}  // namespace sfumato::cli
