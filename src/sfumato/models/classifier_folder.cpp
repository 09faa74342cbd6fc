#include "sfumato/models/classifier_folder.h"

#include "sfumato/formats/config.h"
#include "sfumato/formats/files.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;
using namespace lookup;

constexpr NetworkKind kClassifier = {
    .name = "a transformers model",
    .is_whole =
        [](const Names& files) {
          return holds_network(files) &&
                 (holds_tokenizer(files) || contains(files, "preprocessor_config.json"));
        },
    .check =
        [](const Config& config, const std::string& id) {
          const auto type = config.get<std::string>("model_type", "");
          require(type == "resnet" || type == "mobilenet_v2" || type == "bert",
                  "{} is not a ResNet, a MobileNetV2 or a BERT", id);
        }};

/// Transformers warns of a batch norm that has no count of its steps, though it uses none.
TensorMap with_step_counts(TensorMap tensors) {
  for (const auto& [name, tensor] : TensorMap(tensors)) {
    if (!name.ends_with(".running_mean")) continue;
    const std::string norm = name.substr(0, name.rfind('.'));
    tensors[norm + ".num_batches_tracked"] = Tensor::from(std::vector<int64_t>{0}, {});
  }
  return tensors;
}

}  // namespace

fs::path resolve_classifier(std::string_view name, const ResolveOptions& options) {
  fs::path folder = resolve(name, kClassifier, options);
  require(fs::is_directory(folder), "{} is a file: give the folder that holds it and config.json",
          name);
  return folder;
}

void write_classifier(const fs::path& folder, const TensorMap& weights,
                      const std::map<std::string, std::string>& files) {
  write_safetensors(folder / "model.safetensors", with_step_counts(weights), {{"format", "pt"}});
  for (const auto& [name, content] : files) write_file_atomically(folder / name, content);
}

}  // namespace sfumato
