#include "generate.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <memory>

#include "console.h"
#include "job_report.h"
#include "sfumato/core/device.h"
#include "sfumato/core/stopwatch.h"
#include "sfumato/diffusion/image_output.h"
#include "sfumato/diffusion/repetition.h"
#include "sfumato/text/prompt_file.h"
#include "sfumato/text/prompt_syntax.h"
#include "signals.h"

namespace sfumato::cli {
namespace {

ModelNames names_in(const GenerateOptions& options) {
  const EditFiles& files = options.edit_files;
  ModelNames names = {options.model, options.family, options.prediction, options.vae,
                      files.refiner};
  for (size_t i = 0; i < files.controls.size(); ++i) {
    const Control& control = options.request.edit.controls[i];
    names.controls.push_back({files.controls[i].model, control.weight, control.finds_edges});
  }
  return names;
}

/// "prompts.txt, line 3: SENTENCE"
std::string placed(const PromptLine& line, const std::string& sentence) {
  return line.place.empty() ? sentence : fmt::format("{}: {}", line.place, sentence);
}

void add(Timings& total, const Timings& part) {
  total.prompt += part.prompt;
  total.loading += part.loading;
  total.encode += part.encode;
  total.steps.insert(total.steps.end(), part.steps.begin(), part.steps.end());
  total.decode.insert(total.decode.end(), part.decode.begin(), part.decode.end());
}

/// One prompt's job. The models have its adapters and words for as long as it lives.
struct PromptJob {
  PromptJob(const std::shared_ptr<const AddOns>& add_ons, DiffusionModel& model,
            std::optional<DiffusionModel>& refiner, const Request& request)
      : add_ons(add_ons),
        in_model(*add_ons, model),
        in_refiner(refiner
                       ? std::make_unique<AddOns::InUse>(*add_ons, *refiner, AddOns::Parts::Words)
                       : nullptr),
        job(model, request) {}

  std::shared_ptr<const AddOns> add_ons;
  AddOns::InUse in_model;
  std::unique_ptr<AddOns::InUse> in_refiner;
  GenerationJob job;
};

/// One command: a job for each prompt, on models that are opened once.
class Generation {
 public:
  explicit Generation(const GenerateOptions& options)
      : options_(options),
        request_(options.request),
        names_(names_in(options)),
        console_(options.quiet) {}

  void run() {
    read_prompts();
    ImageOutput output(options_.output, lines_[0].prompt,
                       std::ssize(lines_) * request_.count.value_or(request_.batch));
    if (const auto& size = request_.size)
      check_encodable(output.format(), size->width, size->height, "");
    read_pictures(options_.edit_files, request_.edit, request_.max_memory);
    for_each_line([&](size_t line) { add_ons_of(line); });
    open_models();
    check_jobs(output.format());
    for (const std::string& notice : notices_) console_.message(notice);
    if (options_.dry_run) {
      console_.result(options_.json ? report_.set("seconds", seconds_).to_json()
                                    : fmt::format("{}", fmt::join(summaries_, "\n")));
      return;
    }

    try {
      for_each_line([&](size_t line) { draw(line, output); });
    } catch (const std::exception&) {
      if (!files_.empty()) print_report();
      throw;
    }
    seconds_.set("prompt", timings_.prompt).set("loading", timings_.loading);
    seconds_.set("encode", timings_.encode)
        .set("steps", timings_.steps)
        .set("decode", timings_.decode);
    print_report();
  }

 private:
  void read_prompts() {
    const auto& [prompt, file, image] = options_.prompts;
    if (file) lines_ = read_prompt_file(*file);
    if (prompt) lines_ = {{"", *prompt}};
    if (!image) return;
    const Repetition& repetition = repetition_.emplace(*image);
    notices_ = repetition.fill_models(names_);
    repetition.fill_request(request_, names_);
    if (lines_.empty()) lines_ = {{"", repetition.prompt(options_.add_ons.adapters)}};
  }

  /// Errors say which line of a file they are about.
  void for_each_line(const std::function<void(size_t)>& visit) const {
    for (size_t line = 0; line < lines_.size(); ++line) {
      try {
        visit(line);
      } catch (const Error& error) {
        throw Error(placed(lines_[line], error.what()));
      }
    }
  }

  /// Neighbours with the same tags share them. Keeping all would cost memory for each line.
  std::shared_ptr<const AddOns> add_ons_of(size_t line) {
    std::string tags;
    for (const AdapterTag& tag : take_adapter_tags(lines_[line].prompt).adapters) tags += tag.text;
    if (!add_ons_ || tags != tags_) {
      add_ons_ = std::make_shared<AddOns>(options_.add_ons, tags, names_.model);
      tags_ = tags;
    }
    return add_ons_;
  }

  void open_models() {
    const Stopwatch opening;
    const bool dry_run = options_.dry_run;
    const DiffusionModel& model = model_.emplace(open_model(
        {names_.model, names_.family, names_.prediction, names_.vae}, dry_run, console_));
    open_controls(options_.edit_files, model.config, dry_run, console_, request_.edit);
    if (names_.refiner) {
      // It decodes nothing, but a file with no VAE of its own opens only with another.
      request_.refiner.model = &refiner_.emplace(
          open_model({.model = *names_.refiner, .vae = names_.vae}, dry_run, console_));
    }
    seconds_.set("opening", opening.seconds());
  }

  /// Only one is kept, since each has its own adapters in the models. Seeds count on across lines.
  const PromptJob& job_of(size_t line) {
    if (planned_ && planned_line_ == line) return *planned_;
    Request request = request_;
    request.prompt = lines_[line].prompt;
    // Once all have passed, the little that the process has grown since must not stop the run.
    request.refuse_over_budget = summaries_.size() < lines_.size();
    if (request.seed) *request.seed += static_cast<int64_t>(line) * count_;
    planned_line_ = line;
    planned_.emplace(add_ons_of(line), *model_, refiner_, request);
    if (line == 0) {
      request_.seed = planned_->job.settings().seed;
      count_ = planned_->job.settings().count;
    }
    return *planned_;
  }

  Parameters parameters(const PromptJob& planned, int index) const {
    return parameters_of(planned.job.settings(), index, names_, planned.add_ons->credits());
  }

  /// Plans every job, and reports on the one that needs the most memory.
  void check_jobs(ImageFormat format) {
    const Stopwatch planning;
    int64_t most = 0;
    for_each_line([&](size_t line) {
      if (line > 0)
        console_.progress(static_cast<int64_t>(line), std::ssize(lines_), "checking the prompts");
      const PromptJob& planned = job_of(line);
      const Settings& settings = planned.job.settings();
      const Parameters last = parameters(planned, settings.count - 1);
      check_encodable(format, settings.size.width, settings.size.height, last.text());
      if (repetition_ && line == 0) note(repetition_->departures(last, names_));
      note(planned.add_ons->notices(*model_, settings));
      note(planned.job.notices());
      summaries_.push_back(placed(lines_[line], summary(planned.job)));
      if (planned.job.plan().peak_bytes <= most) return;
      most = planned.job.plan().peak_bytes;
      report_ = describe(planned.job);
    });
    console_.end_progress();
    report_.set("seed", request_.seed.value_or(0)).set("count", std::ssize(lines_) * count_);
    report_.set("notices", notices_)
        .set("family", std::string(name_of(model_->config.family.kind)));
    seconds_.set("planning", planning.seconds());
  }

  void note(const std::vector<std::string>& notices) {
    for (const std::string& notice : notices) {
      if (std::ranges::count(notices_, notice) == 0) notices_.push_back(notice);
    }
  }

  void draw(size_t line, ImageOutput& output) {
    const PromptJob& planned = job_of(line);
    const Settings& settings = planned.job.settings();
    console_.message(summaries_[line]);
    output.set_prompt(settings.prompt);
    const auto save = [&](int index, const Image& image) {
      const DeferExit saving;
      files_.push_back(
          output.save(image, settings.seed + index, parameters(planned, index).text()));
      if (!options_.json) console_.result(files_.back());
    };
    const std::string which =
        lines_.size() == 1 ? "" : fmt::format("prompt {}/{}, ", line + 1, lines_.size());
    const auto show = [&](const Progress& progress) {
      console_.progress(
          (static_cast<double>(line) + progress.fraction) / static_cast<double>(lines_.size()),
          which + activity(progress, settings.count));
    };
    add(timings_, planned.job.run({.image = save, .progress = show}));
  }

  void print_report() {
    if (!options_.json) return;
    report_.set("images", files_).set("measured_peak_bytes", peak_compute_memory());
    console_.result(report_.set("seconds", seconds_).to_json());
  }

  const GenerateOptions& options_;
  Request request_;  ///< What the prompts share.
  ModelNames names_;
  Console console_;
  std::optional<Repetition> repetition_;
  std::vector<PromptLine> lines_;
  std::shared_ptr<const AddOns> add_ons_;
  std::string tags_;  ///< Of `add_ons_`.
  std::optional<DiffusionModel> model_, refiner_;
  std::optional<PromptJob> planned_;
  size_t planned_line_ = 0;
  int64_t count_ = 0;  ///< Of each prompt.

  std::vector<std::string> notices_, summaries_, files_;
  Config report_, seconds_;
  Timings timings_;
};

}  // namespace

void generate(const GenerateOptions& options) {
  run_profiled(options.profile, [&] { Generation(options).run(); });
}

}  // namespace sfumato::cli
