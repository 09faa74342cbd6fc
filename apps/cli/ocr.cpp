#include "ocr.h"

namespace sfumato::cli {
namespace {

constexpr std::string_view kUsage = R"(Usage: sfumato ocr COMMAND [OPTIONS]

Commands:
  read PICTURE...   print the word in each picture
  eval DATA...      measure how well a model reads labelled pictures
  train DATA...     train a model on labelled pictures

sfumato ocr COMMAND --help lists a command's options.)";

}  // namespace

void run_ocr(int argc, char** argv) {
  const std::string_view command = argc > 1 ? argv[1] : "";
  if (command == "read") return ocr_read(argc - 1, argv + 1);
  if (command == "eval") return ocr_eval(argc - 1, argv + 1);
  if (command == "train") return ocr_train(argc - 1, argv + 1);
  if (command == "--help" || command == "-h") return fmt::println("{}", kUsage);
  throw UsageError("ocr is followed by read, eval or train (see sfumato ocr --help)");
}

void add_paths(Parser& parser, Parser::Option option, std::vector<std::filesystem::path>& paths) {
  option.count = Parser::Count::Repeated;
  parser.add(option, [&paths](const std::string& path) { paths.emplace_back(path); });
}

ItemProgress showing(Console& console, std::string activity) {
  return [&console, activity = std::move(activity)](int64_t done, int64_t total) {
    console.progress(done, total, activity);
    if (done == total) console.end_progress();
  };
}

}  // namespace sfumato::cli
