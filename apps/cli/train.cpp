#include "train.h"

#include <algorithm>
#include <cctype>
#include <cerrno>

#include "ranks.h"
#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/core/device.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/core/stopwatch.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/diffusion/finetune/job.h"
#include "sfumato/diffusion/model_folder.h"
#include "sfumato/train/parallel/process_group.h"

namespace sfumato::cli {
namespace {

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string summary_line(const FinetuneSummary& job) {
  const FinetuneSettings& settings = job.settings;
  return fmt::format("{} of {} ({}) on {}{} at {}, {} of batch {}, rate {:g}, about {} of memory",
                     name_of(settings.method), counted(job.parameters, "weight"),
                     name_of(settings.objective.prediction), counted(job.images, "image"),
                     job.class_images > 0 ? " and " + counted(job.class_images, "class image") : "",
                     settings.size, counted(settings.training.steps, "step"), settings.batch,
                     settings.training.rate.peak, format_bytes(job.memory.peak_bytes));
}

Config describe(const FinetuneSummary& job) {
  const FinetuneSettings& settings = job.settings;
  Config phases;
  for (const auto& [phase, bytes] : job.memory.peaks) phases.set(phase, bytes);
  return Config({{"method", std::string(name_of(settings.method))},
                 {"prediction", std::string(name_of(settings.objective.prediction))},
                 {"width", settings.size.width},
                 {"height", settings.size.height},
                 {"steps", settings.training.steps},
                 {"batch", settings.batch},
                 {"lr", settings.training.rate.peak},
                 {"seed", settings.seed},
                 {"processes", ProcessGroup::world().size()},
                 {"threads", thread_count()},
                 {"images", job.images},
                 {"class_images", job.class_images},
                 {"buckets", job.buckets},
                 {"parameters", job.parameters},
                 {"resumes_from", job.steps_done},
                 {"recomputed", job.recomputed},
                 {"notices", job.notices},
                 {"output", job.result.string()},
                 {"disk_bytes", job.disk_bytes},
                 {"peak_bytes", job.memory.peak_bytes},
                 {"budget_bytes", job.memory.budget_bytes}})
      .set("phase_peak_bytes", phases);
}

/// As a POSIX shell reads it back.
std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-+./:=").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return word + "'";
}

std::string generate_command(const TrainOptions& options, const FinetuneSummary& job) {
  const FinetuneRequest& request = options.request;
  const bool is_whole = request.method == Method::Full;
  std::string words =
      "--model " + shell_word(is_whole ? name_to_resolve(request.output) : options.model);
  if (!is_whole) {
    words += request.method == Method::Embedding ? " --embedding " : " --lora ";
    words += shell_word(job.result.string());
    if (options.family) words += fmt::format(" --family {}", name_of(*options.family));
    if (options.prediction) words += fmt::format(" --prediction {}", name_of(*options.prediction));
    if (options.vae) words += " --vae " + shell_word(*options.vae);
  }
  if (job.sample_prompt.find_first_of("()[]\\") != std::string::npos ||
      job.sample_prompt.find("BREAK") != std::string::npos) {
    words += " --emphasis none";  // A caption's brackets are text.
  }
  if (request.size) words += fmt::format(" --size {}", *request.size);
  return fmt::format("{} generate {} {}{}", shell_word(program_invocation_name), words,
                     job.sample_prompt.starts_with('-') ? "-- " : "",
                     shell_word(job.sample_prompt));
}

/// Shows a job's progress, and keeps the times of its steps.
class Display {
 public:
  explicit Display(Console& console) : console_(console) {}

  FinetuneCallbacks callbacks() {
    return {.on_preparing = std::bind_front(&Display::show_preparing, this),
            .on_step = std::bind_front(&Display::show_step, this),
            .on_validation = std::bind_front(&Display::show_validation, this),
            .on_note = std::bind_front(&Console::message, &console_)};
  }

  const std::vector<double>& step_seconds() const { return step_seconds_; }

 private:
  void show(std::string_view activity, int64_t done, int64_t total, std::string_view text) {
    if (activity != activity_) console_.end_progress();
    activity_ = activity;
    console_.progress(done, total, text);
  }

  void show_preparing(std::string_view activity, int64_t done, int64_t total) {
    show(activity, done, total, activity);
  }

  void show_step(const StepProgress& now) {
    step_seconds_.push_back(now.seconds);
    show("training", now.step, now.steps, progress_line(now));
  }

  void show_validation(int64_t step, const Measurements& results) {
    std::string line =
        fmt::format("Step {}: validation loss {:.4g}", step, results.at("validation_loss"));
    if (results.contains("drift")) line += fmt::format(", drift {:.3g}", results.at("drift"));
    console_.message(line);
  }

  Console& console_;
  std::string activity_;
  std::vector<double> step_seconds_;
};

void train_on_rank(const TrainOptions& options, Console& console) {
  ProcessGroup& group = ProcessGroup::world();
  FinetuneJob::check_paths(options.request);
  // Rank 0 goes first, so that a model is downloaded once.
  if (!group.leads()) group.barrier();
  const ModelSource model = open_model(options, options.dry_run, console);
  if (group.leads()) group.barrier();

  Display display(console);
  const Stopwatch planning;
  FinetuneJob job(model, options.request, display.callbacks());
  Config seconds = {{"planning", planning.seconds()}};
  const FinetuneSummary& summary = job.summary();
  Config report = describe(summary);
  for (const std::string& notice : summary.notices) console.message(notice);
  if (options.dry_run) {
    if (!group.leads()) return;
    console.result(options.json ? report.set("seconds", seconds).to_json() : summary_line(summary));
    return;
  }

  console.message(summary_line(summary));
  const Stopwatch running;
  try {
    job.run();
  } catch (const Interrupted&) {
    console.message("The same command again resumes the run.");
    throw;
  }
  if (!group.leads()) return;
  seconds.set("running", running.seconds()).set("steps", display.step_seconds());
  const std::string command = generate_command(options, summary);
  report.set("seconds", seconds).set("measured_peak_bytes", peak_compute_memory());
  console.result(options.json ? report.set("command", command).to_json() : summary.result.string());
  console.message("To use it:\n  " + command);
}

}  // namespace

void train(const TrainOptions& options) {
  on_every_rank(options, [&](Console& console) { train_on_rank(options, console); });
}

}  // namespace sfumato::cli
