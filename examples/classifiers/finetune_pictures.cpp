// Teaches a ResNet or a MobileNetV2 new classes. DATA has a folder of pictures for each.

#include <algorithm>

#include "fine_tuning.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/image_reading.h"
#include "sfumato/formats/sha256.h"
#include "sfumato/models/classifier_folder.h"
#include "sfumato/models/image_classifier.h"
#include "sfumato/models/image_preprocessor.h"

namespace example {
namespace {

using namespace sfumato;
namespace fs = std::filesystem;

/// In order, and without the hidden files and thumbnails that file managers leave.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  for (const fs::path& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.filename().string();
    if (!name.starts_with('.') && name != "Thumbs.db" && name != "desktop.ini") {
      entries.push_back(entry);
    }
  }
  std::ranges::sort(entries);
  return entries;
}

void run(const Arguments& arguments) {
  require(fs::is_directory(arguments.data), "{} is not a folder", arguments.data.string());
  Examples pictures;
  std::string digests;
  for (const fs::path& members : entries_of(arguments.data)) {
    const bool is_run = fs::exists(members / "state.safetensors");
    if (!fs::is_directory(members) || is_run) continue;
    const std::string label = members.filename().string();
    for (const fs::path& picture : entries_of(members)) {
      const std::string bytes = read_file(picture);
      check_image(bytes, picture.string());
      digests += label + sha256_of_bytes(bytes);
      pictures[label].push_back(picture.string());
    }
  }
  const Labels labels = labels_of(pictures, arguments.data);

  const fs::path folder = resolve_classifier(arguments.model);
  const Config file = with_labels(Config::read(folder / "config.json"), labels);
  const auto config = ImageClassifierConfig::from(file);
  const Config preprocessing = Config::read(folder / "preprocessor_config.json");
  const auto prepare = ImagePreprocessor::from(preprocessing);
  const Weights body = Weights::load(find_weights(folder)).trainable();
  const Weights head = Weights::initialise(/*seed=*/0);
  const ImageClassifier model(body, head, config);

  fine_tune(
      {.examples = pictures,
       .digest = sha256_of_bytes(digests + sha256_of(find_weights(folder))),
       .body = body,
       .head = head,
       .prepare = [&](const auto& paths) { return Tensors{prepare({paths.begin(), paths.end()})}; },
       .logits = [&](const Tensors& batch) { return model(batch[0]); },
       .files = {{"config.json", file.to_json(2)},
                 {"preprocessor_config.json", preprocessing.to_json(2)}}},
      arguments);
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) try {
  example::run(example::Arguments::parse(argc, argv, /*default_rate=*/1e-4));
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
