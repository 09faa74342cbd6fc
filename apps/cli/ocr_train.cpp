#include "ocr.h"
#include "ranks.h"
#include "schedule_options.h"
#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/core/device.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/ocr/training.h"
#include "sfumato/train/parallel/process_group.h"

namespace sfumato::cli {
namespace {

using namespace ocr;

struct OcrTrainOptions : CommonOptions {
  TrainingRequest request;
  std::string architecture = "full";
};

void add_optimizer_options(Parser& parser, TrainingRequest& request) {
  parser.group("Optimizer");
  parser.text(
      {"--optimizer", "NAME", "adamw (default), muon, sgd, adafactor, prodigy, lars or lamb"},
      request.optimizer);
  parser.number<double>("--lr", request.rate, "The learning rate (default: 1e-4; Prodigy: 1)");
  add_schedule_options(parser, request);
  parser.number<double>("--clip", request.max_gradient_norm,
                        "The largest norm of a gradient; 0 for any (default: 20)");
}

std::optional<OcrTrainOptions> parse(int argc, char** argv) {
  OcrTrainOptions options;
  TrainingRequest& request = options.request;
  Parser parser("ocr train",
                "Trains an ABINet to read words. The same command again resumes the run.");
  add_paths(parser, {"data", "DATA", "An LMDB, a label file, or a folder that holds such"},
            request.data);
  parser.text({"-o,--output", "DIR", "Gets model.safetensors and the log", Parser::Count::Required},
              request.output);
  parser.text({"--model", "MODEL", "A run's folder or a checkpoint, to train further"},
              request.start_from);
  parser.text({"--architecture", "NAME", "Of a new model: full (default), small, or a .json file"},
              options.architecture);
  parser.number<int64_t>("--steps", request.steps,
                         "Steps in all; more of them extend a run (default: 1000)");
  parser.number<int64_t>("--batch", request.batch, "Pictures in a batch (default: 32)");
  parser.number<double>("--augment", request.augmentation,
                        "How far pictures are distorted, from 0 to 1 (default: 1)");
  parser.number<uint64_t>("--seed", request.seed,
                          "Of the order, distortions and new weights (default: 0)");
  add_optimizer_options(parser, request);
  parser.group("Running");
  add_paths(parser, {"--validation", "DATA", "Words to measure the accuracy on"},
            request.validation);
  parser.number<int64_t>("--validate-every", request.validate_every,
                         "In steps, and after the last (default: 500)");
  parser.number<int64_t>("--save-every", request.save_every, "In steps, besides every few minutes");
  parser.parsed({"--precision", "TYPE", "f32, or f16 or bf16 for mixed precision (auto: f32)"},
                request.precision, parse_precision);
  add_common_options(parser, options, request.max_memory);
  add_profile_options(parser, options.profile);
  const auto check = [&] {
    require(!request.data.empty(), "name at least one DATA, before any --validation");
    require(!request.start_from || !parser.was_given("--architecture"),
            "--model has its own architecture: pass only one of the two");
    request.check();
  };
  if (!parser.parse(argc, argv, check)) return std::nullopt;
  return options;
}

AbinetConfig architecture_named(const std::string& name) {
  if (name == "full") return {};
  if (name == "small") return AbinetConfig::small();
  require(std::filesystem::exists(name), "--architecture is full, small or a .json file, not {:?}",
          name);
  return AbinetConfig::from(Config::read(name));
}

Config describe(const TrainingRequest& request, const TrainingSummary& job) {
  return {{"steps", request.steps},
          {"batch", request.batch},
          {"lr", request.peak_rate()},
          {"processes", ProcessGroup::world().size()},
          {"threads", thread_count()},
          {"words", job.words},
          {"validation_words", job.validation_words},
          {"parameters", job.parameters},
          {"resumes_from", job.steps_done},
          {"recomputed", job.recomputed},
          {"notices", job.notes},
          {"output", job.result.string()},
          {"peak_bytes", job.memory.peak_bytes},
          {"budget_bytes", job.memory.budget_bytes}};
}

void train_on_rank(OcrTrainOptions options, Console& console) {
  TrainingRequest& request = options.request;
  request.architecture = architecture_named(options.architecture);
  const Stopwatch planning;
  TrainingJob job(request, showing(console, "checking pictures"));
  Config seconds = {{"planning", planning.seconds()}};
  const TrainingSummary& summary = job.summary();
  Config report = describe(request, summary);
  for (const std::string& note : summary.notes) console.message(note);
  std::string result = fmt::format(
      "ABINet of {} weights on {} words, {} steps of batch {}, rate {:g}, about {} of memory",
      summary.parameters, summary.words, request.steps, request.batch, request.peak_rate(),
      format_bytes(summary.memory.peak_bytes));

  const auto show_step = [&](const StepProgress& now) {
    console.progress(now.step, now.steps, progress_line(now));
  };
  const auto show_score = [&](int64_t step, const Score& score) {
    console.message(fmt::format("Step {}: {:.2f}% of the validation words are read right", step,
                                100 * score.accuracy()));
    report.set("word_accuracy", score.accuracy());
  };
  if (!options.dry_run) {
    console.message(std::exchange(result, summary.result.string()));
    const Stopwatch running;
    try {
      job.run({show_step, show_score, std::bind_front(&Console::message, &console)});
    } catch (const Interrupted&) {
      console.message("The same command again resumes the run.");
      throw;
    }
    seconds.set("running", running.seconds());
    report.set("measured_peak_bytes", peak_compute_memory());
  }
  if (!ProcessGroup::world().leads()) return;
  console.result(options.json ? report.set("seconds", seconds).to_json() : result);
}

}  // namespace

void ocr_train(int argc, char** argv) {
  const std::optional<OcrTrainOptions> options = parse(argc, argv);
  if (!options) return;
  on_every_rank(*options, [&](Console& console) { train_on_rank(*options, console); });
}

}  // namespace sfumato::cli
