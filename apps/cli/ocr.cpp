#include "ocr.h"

#include <array>

#include "commands.h"

namespace sfumato::cli {
namespace {

constexpr std::array kCommands{
    Command{"read", "PICTURE...", "print the word in each picture", ocr_read},
    Command{"eval", "DATA...", "measure how well a model reads labelled pictures", ocr_eval},
    Command{"train", "DATA...", "train a model on labelled pictures", ocr_train}};

}  // namespace

void run_ocr(int argc, char** argv) { run_command("sfumato ocr", kCommands, argc, argv); }

void add_paths(Parser& parser, Parser::Option option, std::vector<std::filesystem::path>& paths) {
  option.count = Parser::Count::Several;
  parser.add(option, [&paths](const std::string& path) { paths.emplace_back(path); });
}

ItemProgress showing(Console& console, std::string activity) {
  return [&console, activity = std::move(activity)](int64_t done, int64_t total) {
    console.progress(done, total, activity);
    if (done == total) console.end_progress();
  };
}

}  // namespace sfumato::cli
