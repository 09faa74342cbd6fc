#include "sfumato/ocr/model_file.h"

#include <algorithm>
#include <array>

#include "sfumato/core/strings.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/onnx.h"
#include "sfumato/ops/views.h"

namespace sfumato::ocr {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfigKey = "abinet_config";
constexpr const char* kTelltale = "head.alignment.w_att.weight";

/// The last part of a norm's tensors' names: mindocr's, and ours.
constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kNormNames = {{
    {"gamma", "weight"},
    {"beta", "bias"},
    {"moving_mean", "running_mean"},
    {"moving_variance", "running_var"},
}};

/// Everything up to the last dot, with it.
std::string module_of(const std::string& name) { return name.substr(0, name.rfind('.') + 1); }

/// Some of the transformers' matrices are stored as [in, out].
Tensor turned_if_needed(const std::string& name, const Tensor& tensor) {
  const bool is_turned = name.ends_with(".projection.weight") || name.ends_with(".mapping.weight");
  if (!is_turned || tensor.rank() != 2) return tensor;
  const Tensor view = transpose(tensor);
  return Tensor::joined({view}, view.type());
}

/// Without the optimizer's state, and the position encodings, which the model makes itself.
TensorMap from_mindocr(const TensorMap& stored) {
  TensorMap tensors;
  for (const auto& [name, tensor] : stored) {
    if ((!name.starts_with("backbone.") && !name.starts_with("head.")) || name.ends_with(".pe")) {
      continue;
    }
    std::string ours = name;
    for (const auto& [theirs, own] : kNormNames) {
      if (name == module_of(name).append(theirs)) ours = module_of(name).append(own);
    }
    tensors.emplace(ours, turned_if_needed(name, tensor));
  }
  return tensors;
}

TensorMap to_mindocr(const TensorMap& tensors, const AbinetConfig& config) {
  TensorMap stored;
  for (const auto& [name, tensor] : tensors) {
    const std::string module = module_of(name);
    const bool is_norm = tensors.at(module + "weight").rank() == 1;
    std::string theirs = name;
    for (const auto& [their, own] : kNormNames) {
      if (is_norm && name.substr(module.size()) == own) theirs = module + std::string(their);
    }
    stored.emplace(theirs, turned_if_needed(name, tensor));
  }
  const auto add_positions = [&](std::string_view module, int64_t count) {
    stored.emplace(fmt::format("{}.pe", module),
                   unsqueeze(position_encodings(count, config.width()), 1));
  };
  const ImageSize features = config.feature_size();
  add_positions("backbone.vision.backbone.pos_encoder", features.width * features.height);
  for (const char* module : {"backbone.vision.attention.pos_encoder", "head.language.token_encoder",
                             "head.language.pos_encoder"}) {
    add_positions(module, config.positions());
  }
  return stored;
}

fs::path file_at(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) ? path / ModelFile::kName : path;
}

}  // namespace

bool ModelFile::is_at(const fs::path& path) try {
  return read_weight_file(file_at(path)).tensors.contains(kTelltale);
} catch (const Error&) {
  return false;
}

ModelFile ModelFile::open(const fs::path& path) {
  const fs::path file = file_at(path);
  require(file == path || fs::exists(file),
          "{} has no {}: name the folder of sfumato ocr train, or a checkpoint's file",
          path.string(), kName);
  const WeightFile stored = read_weight_file(file);
  require(
      stored.tensors.contains(kTelltale),
      "{} is not an ABINet: name a model from sfumato ocr train, or mindocr's checkpoint of one",
      file.string());
  const auto text = stored.metadata.find(kConfigKey);
  const AbinetConfig config = text == stored.metadata.end()
                                  ? AbinetConfig()
                                  : AbinetConfig::from(Config::parse(text->second, file.string()));
  return {file, stored.format, config, from_mindocr(stored.tensors)};
}

void ModelFile::write(const fs::path& file, WeightFormat format, const AbinetConfig& config,
                      const TensorMap& tensors) {
  write_weight_file(file, format, to_mindocr(tensors, config),
                    {{kConfigKey, config.to_config().to_json()}});
}

Weights ModelFile::weights() const { return Weights::from(tensors, file.string(), "abinet"); }

Config ModelFile::describe() const {
  int64_t parameters = 0;
  for (const auto& [name, tensor] : tensors) parameters += tensor.element_count();
  Config report = {{"kind", "ABINet text recogniser"}, {"format", fmt::format("{} file", format)},
                   {"parameters", parameters},         {"alphabet", config.alphabet},
                   {"max_length", config.max_length},  {"size", format_as(config.size)}};
  try {
    const Abinet checked(weights(), config);
  } catch (const Error& error) {
    report.set("problem", error.what());
  }
  return report.set("config", config.to_config());
}

std::vector<fs::path> ModelFile::convert(const fs::path& out, int64_t batch) const {
  const std::string extension = ascii_lower(out.extension().string());
  require(extension == ".onnx" || extension == ".ckpt" || extension == ".safetensors",
          "an ABINet converts to a .safetensors, .ckpt or .onnx file, which {} is not",
          out.string());
  check_new_file(out);
  const Abinet model(weights(), config);
  if (extension == ".onnx") {
    const auto read = [&](const Tensors& inputs) { return Tensors{model(inputs[0])}; };
    return OnnxModel(read, {{"pictures", config.input_type(batch)}}, {"logits"}).write(out);
  }
  write(out, extension == ".ckpt" ? WeightFormat::MindSpore : WeightFormat::Safetensors, config,
        tensors);
  return {out};
}

}  // namespace sfumato::ocr
