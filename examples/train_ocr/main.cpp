// Renders English words, trains a small ABINet on most of them, and has it read the others.
//
//   train_ocr FOLDER
//
// The same command again resumes.

#include <csignal>

#include "rendered_words.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/ocr/training.h"

namespace example {
namespace {

using namespace sfumato;

constexpr size_t kTrainingWords = 16'000;
constexpr size_t kUnseenWords = 1'000;

void run(const std::filesystem::path& folder) {
  const AbinetConfig architecture = AbinetConfig::small();
  const std::vector<std::string> words = english_words(architecture.max_length);
  fmt::println(stderr, "Rendering words");
  render_words(std::span(words).first(kTrainingWords), folder / "training");
  render_words(std::span(words).last(kUnseenWords), folder / "unseen");

  ocr::TrainingJob job({.data = {folder / "training"},
                        .validation = {folder / "unseen"},
                        .output = folder / "model",
                        .architecture = architecture,
                        .steps = 2000,
                        .augmentation = 0.1,
                        .optimizer = "muon",
                        .rate = 1e-2,
                        .warmup_steps = 50,
                        .decay = Decay::Polynomial,
                        .validate_every = 250});
  const auto report = [](int64_t step, const ocr::Score& score) {
    fmt::println(stderr, "step {}: {} of {} unseen words are read right", step, score.correct,
                 score.words);
  };
  job.run({.on_validation = report,
           .on_note = [](const std::string& note) { fmt::println(stderr, "{}", note); }});
  fmt::println("{}", job.summary().result.string());
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) try {
  sfumato::require(argc == 2 && argv[1][0] != '-', "usage: train_ocr FOLDER");
  std::signal(SIGINT, [](int) { sfumato::request_interrupt(); });
  example::run(argv[1]);
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
