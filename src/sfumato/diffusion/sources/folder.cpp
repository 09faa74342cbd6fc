#include "sfumato/diffusion/sources/folder.h"

#include "sfumato/core/error.h"
#include "sfumato/diffusion/model_folder.h"
#include "sfumato/diffusion/sources/names.h"
#include "sfumato/formats/weight_file.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

StoredNetwork read_config(const fs::path& folder) {
  return {.config = Config::read(folder / "config.json"), .path = folder};
}

void read_tensors(StoredNetwork& network) {
  const fs::path file = find_weights(network.path);
  network.tensors = read_weight_file(file).tensors;
  network.origin = file.string();
}

void read_text_encoder(StoredNetwork& encoder) {
  read_tensors(encoder);
  TensorMap nested;
  for (const auto& [name, tensor] : encoder.tensors) nested.emplace(with_text_model(name), tensor);
  encoder.tensors = std::move(nested);
}

/// Diffusers before 0.9 saved Stable Diffusion with a sample size of 32 in place of 64.
void correct_sample_size(Config& unet) {
  const auto writer = unet.get<std::string>("_diffusers_version", "");
  const bool is_early = writer.size() > 3 && writer[3] == '.' && writer < "0.9";
  if (is_early && UNetConfig::from(unet).sample_size == std::vector<int64_t>{32, 32}) {
    unet.set("sample_size", 64);
  }
}

}  // namespace

StoredNetwork read_network_folder(const fs::path& folder) {
  require(!fs::exists(folder / "model_index.json"),
          "{} is a whole pipeline: name the folder of one network in it", folder.string());
  StoredNetwork network = read_config(folder);
  read_tensors(network);
  return network;
}

ModelSource read_folder_configs(const fs::path& folder) {
  ModelSource source = {.path = folder,
                        .format = "diffusers folder",
                        .index = Config::read(folder / "model_index.json")};
  for (const Family::TextSource& text : Family::from(source.index).text_sources) {
    source.text_encoders.push_back(read_config(folder / text.encoder));
  }
  source.unet = read_config(folder / "unet");
  correct_sample_size(source.unet.config);
  source.family = Family::from(source.index, UNetConfig::from(source.unet.config));
  source.vae = read_config(folder / "vae");
  source.scheduler = Config::read(folder / "scheduler/scheduler_config.json");
  if (const fs::path file = folder / "sfumato.json"; fs::exists(file)) {
    source.preferences = Config::read(file);
  }
  return source;
}

ModelSource read_model_folder(const fs::path& folder) {
  ModelSource source = read_folder_configs(folder);
  for (const Family::TextSource& text : source.family.text_sources) {
    source.tokenizers.emplace_back(folder / text.tokenizer);
  }
  for (StoredNetwork& encoder : source.text_encoders) read_text_encoder(encoder);
  read_tensors(source.unet);
  read_tensors(source.vae);
  return source;
}

}  // namespace sfumato
