#include "inspect.h"

#include <algorithm>
#include <array>

#include "common.h"
#include "sfumato/diffusion/inspect.h"
#include "sfumato/diffusion/model_folder.h"
#include "sfumato/ocr/model_file.h"

namespace sfumato::cli {
namespace {

constexpr std::array<std::string_view, 4> kFirstKeys = {"kind", "format", "family", "prompt"};

/// One `key: value` on each line, and then the nested objects. Whole configs are left to --json.
void print(const Config& report, Console& console, const std::string& indent = "") {
  std::vector<std::string> keys = report.keys();
  std::ranges::stable_sort(keys, {}, [&](const std::string& key) {
    return std::pair(report.is_object(key), std::ranges::find(kFirstKeys, key));
  });
  for (const std::string& key : keys) {
    if (!report.is_object(key)) {
      console.result(fmt::format("{}{}: {}", indent, printable(key), printable(report.text(key))));
    } else if (key != "config") {
      console.result(fmt::format("{}{}:", indent, key));
      print(report.object(key), console, indent + "  ");
    }
  }
}

Config describe(const std::filesystem::path& path) {
  return ocr::ModelFile::is_at(path) ? ocr::ModelFile::open(path).describe()
                                     : sfumato::inspect(path);
}

}  // namespace

void inspect(int argc, char** argv) {
  std::string name;
  bool json = false;
  bool tensors = false;
  Parser parser("inspect", "Says what a model, an adapter or a generated image is.");
  parser.text({"file", "FILE", "A file, a folder, starter, or the hub id of a downloaded model",
               Parser::Count::Required},
              name);
  parser.flag("--tensors", tensors, "List the file's tensors instead, as it names them");
  parser.flag("--json", json, "Print one JSON object, which also has each network's config");
  if (!parser.parse(argc, argv, [] {})) return;

  const bool is_path = name != "starter" && (std::filesystem::exists(name) || !is_hub_id(name));
  const std::filesystem::path path =
      is_path ? std::filesystem::path(name) : resolve_model(name, {.download = false});
  const Config report = tensors ? list_tensors(path) : describe(path);
  Console console(/*quiet=*/false);
  if (json) {
    console.result(report.to_json());
  } else {
    print(report, console);
  }
}

}  // namespace sfumato::cli
