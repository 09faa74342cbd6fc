// sfumato ocr read and sfumato ocr eval.

#include "ocr.h"
#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/core/device.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/ocr/model_file.h"
#include "sfumato/ocr/reader.h"

namespace sfumato::cli {
namespace {

using namespace ocr;

constexpr int64_t kMaxBatch = 1 << 16;

struct ReadingOptions : CommonOptions {
  std::vector<std::filesystem::path> paths;
  int64_t batch = Reader::kDefaultBatch;
  Precision precision = Precision::Auto;
  std::optional<int64_t> max_memory;
};

std::optional<ReadingOptions> parse(Parser& parser, const Parser::Option& paths, int argc,
                                    char** argv) {
  ReadingOptions options;
  add_paths(parser, paths, options.paths);
  parser.text(
      {"--model", "MODEL", "The folder of sfumato ocr train, or a .safetensors or .ckpt file",
       Parser::Count::Required},
      options.model);
  parser.number<int64_t>("--batch", options.batch, "The most pictures at a time (default: 16)");
  parser.parsed({"--precision", "TYPE", "auto, f32 (exact), int8 (fastest), int16, bf16 or f16"},
                options.precision, parse_precision);
  add_common_options(parser, options, options.max_memory);
  add_profile_options(parser, options.profile);
  const auto check = [&] {
    require(!options.paths.empty(), "name at least one {}", paths.type);
    require(options.batch >= 1, "--batch must be at least 1");
    require(options.batch <= kMaxBatch, "--batch must be at most {}", kMaxBatch);
  };
  if (!parser.parse(argc, argv, check)) return std::nullopt;
  return options;
}

Abinet load(const std::filesystem::path& path) {
  const ModelFile file = ModelFile::open(path);
  return {file.weights(), file.config};
}

/// What both commands do around the reading itself. `work` does that, and adds its results to the
/// report. Without --json it prints them too.
void plan_and_run(const ReadingOptions& options, const Abinet& model, Reader::Work pictures,
                  Console& console, const std::function<void(const Reader&, Config&)>& work) {
  pictures.batch = options.batch;
  pictures.precision = options.precision;
  const Stopwatch planning;
  const auto [reader, memory] = Reader::fit(model, pictures, options.max_memory);
  Config seconds = {{"planning", planning.seconds()}};
  Config report = {{"pictures", pictures.count},
                   {"batch", reader.batch()},
                   {"precision", fmt::to_string(reader.precision())},
                   {"threads", thread_count()},
                   {"peak_bytes", memory.peak_bytes},
                   {"budget_bytes", memory.budget_bytes}};
  if (!options.dry_run) {
    const Stopwatch running;
    run_profiled(options.profile, [&] { work(reader, report); });
    seconds.set("running", running.seconds());
    report.set("measured_peak_bytes", peak_compute_memory());
  }
  if (options.json) {
    console.result(report.set("seconds", seconds).to_json());
  } else if (options.dry_run) {
    console.result(fmt::format("{} to read, {} at a time, in about {} of memory", pictures.count,
                               reader.batch(), format_bytes(memory.peak_bytes)));
  }
}

Config& add_score(Config& report, const Score& score) {
  return report.set("words", score.words)
      .set("correct", score.correct)
      .set("word_accuracy", score.accuracy())
      .set("character_error_rate", score.character_error_rate());
}

std::string score_line(std::string_view name, const Score& score) {
  return fmt::format("{}: {:.2f}% of {} words right, {:.2f}% of characters wrong", name,
                     100 * score.accuracy(), score.words, 100 * score.character_error_rate());
}

}  // namespace

void ocr_read(int argc, char** argv) {
  Parser parser("ocr read", "Prints each picture's path, a tab, and the word in it.");
  const auto options =
      parse(parser, {"pictures", "PICTURE", "Of one word, or a folder of such"}, argc, argv);
  if (!options) return;
  Console console(options->quiet);
  const Abinet model = load(options->model);
  const auto pictures = PictureFiles::find(options->paths, showing(console, "checking pictures"));
  const auto read = [&](const Reader& reader, Config& report) {
    std::vector<std::string> texts;
    std::vector<double> confidences;
    const auto tell = [&](const std::string& file, const Reading& reading) {
      if (!options->json) console.result(fmt::format("{}\t{}", printable(file), reading.text));
      texts.push_back(reading.text);
      confidences.push_back(reading.confidence);
    };
    reader.read(pictures, tell, showing(console, "reading"));
    report.set("files", pictures.files).set("texts", texts).set("confidences", confidences);
  };
  plan_and_run(*options, model, {std::ssize(pictures.files), pictures.most_pixels}, console, read);
}

void ocr_eval(int argc, char** argv) {
  Parser parser("ocr eval", "Prints the share of words that a model reads with no mistake.");
  const auto options = parse(
      parser, {"data", "DATA", "An LMDB, a label file, or a folder that holds such"}, argc, argv);
  if (!options) return;
  Console console(options->quiet);
  const Abinet model = load(options->model);
  const WordData data(
      options->paths, model.config(),
      {.use = WordData::Use::Scoring, .progress = showing(console, "checking pictures")});
  for (const std::string& note : data.notes()) console.message(note);
  const auto evaluate = [&](const Reader& reader, Config& report) {
    const auto [all, parts] = reader.evaluate(data, showing(console, "reading"));
    const auto tell = [&](const std::string& name, const Score& score) {
      if (!options->json) console.result(score_line(printable(name), score));
    };
    Config sets;
    for (size_t i = 0; i < parts.size(); ++i) {
      Config set;
      sets.set(data.parts()[i].name, add_score(set, parts[i]));
      tell(data.parts()[i].name, parts[i]);
    }
    if (parts.size() > 1) tell("in all", all);
    add_score(report, all).set("sets", sets).set("notices", data.notes());
  };
  plan_and_run(*options, model, {data.size(), data.most_pixels()}, console, evaluate);
}

}  // namespace sfumato::cli
