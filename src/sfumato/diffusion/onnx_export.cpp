#include "sfumato/diffusion/onnx_export.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "sfumato/diffusion/convert.h"
#include "sfumato/diffusion/latents.h"
#include "sfumato/diffusion/settings.h"
#include "sfumato/diffusion/text_conditioning.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/onnx.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;
using enum DType;

/// ClipConfig::pooled_position of each row of `ids`, inside the graph.
Tensor pooled_positions(const Tensor& ids, const ClipConfig& config) {
  return argmax(cast(config.pools_at_largest_id() ? ids : equal(ids, config.eos_token_id), F32), 1);
}

/// A model's networks at fixed shapes. Inputs and outputs have diffusers' names where it has any.
struct Networks {
  int64_t tokens() const { return chunk_room(model) + 2; }  // With the start and the end.

  OnnxModel text_encoder(size_t index) const {
    const ClipConfig& config = model.config.text_encoders[index];
    const auto encode = [&](const Tensors& x) {
      const Tensor embedded = model.text_encoders[index].model.embed(unsqueeze(x[0], 1));
      return encode_embedded(model, index, embedded, pooled_positions(x[0], config));
    };
    std::vector<std::string> outputs{"encoder_hidden_states"};
    if (config.with_projection) outputs.emplace_back("text_embeds");
    return {encode, {{"input_ids", {I64, {batch, tokens()}}}}, outputs};
  }

  OnnxModel unet() const {
    const UNetConfig& config = model.config.unet;
    Shape sample = latent_shape(model.config, size, batch);
    sample[1] = config.in_channels;
    std::vector<OnnxModel::Input> inputs{
        {"sample", {F32, sample}},
        {"timestep", {F32, {1}}},
        {"encoder_hidden_states", {F32, {batch, tokens(), config.cross_attention_dim}}}};
    const bool takes_sizes = config.addition_time_embed_dim > 0;
    const bool takes_guidance = config.time_cond_proj_dim > 0;
    if (takes_sizes) {
      inputs.push_back(
          {"text_embeds", {F32, {batch, model.config.text_encoders.back().projection_dim}}});
      inputs.push_back({"time_ids", {F32, {batch, model.config.family.time_id_count()}}});
    }
    if (takes_guidance) inputs.push_back({"guidance_scale", {F32, {1}}});
    const auto predict = [&](const Tensors& x) -> Tensors {
      const Conditioning conditioning = {.context = x[2],
                                         .pooled_text = takes_sizes ? x[3] : Tensor(),
                                         .time_ids = takes_sizes ? x[4] : Tensor(),
                                         .guidance = takes_guidance ? x.back() : Tensor()};
      return {model.unet(x[0], x[1], conditioning)};
    };
    return {predict, inputs, {"out_sample"}};
  }

  OnnxModel vae_decoder() const {
    return {[&](const Tensors& x) -> Tensors { return {model.decoder(x[0])}; },
            {{"latent_sample", {F32, latent_shape(model.config, size, batch)}}},
            {"sample"}};
  }

  OnnxModel vae_encoder() const {
    const auto encode = [encoder = model.encoder()](const Tensors& x) -> Tensors {
      const VaePosterior posterior = encoder(x[0]);
      return {posterior.mean, posterior.log_variance};
    };
    return {encode, {{"sample", {F32, {batch, 3, size.height, size.width}}}}, {"mean", "logvar"}};
  }

  using Part = std::pair<std::string, std::function<OnnxModel()>>;

  std::vector<Part> parts() const {
    std::vector<Part> all;
    for (size_t i = 0; i < model.text_encoders.size(); ++i) {
      all.emplace_back(model.config.family.text_sources[i].encoder,
                       [this, i] { return text_encoder(i); });
    }
    all.emplace_back("unet", [this] { return unet(); });
    all.emplace_back("vae_decoder", [this] { return vae_decoder(); });
    if (!tensors_under(model.source.vae.tensors, "encoder.").empty()) {
      all.emplace_back("vae_encoder", [this] { return vae_encoder(); });
    }
    return all;
  }

  const DiffusionModel& model;
  ImageSize size;
  int64_t batch;
};

ImageSize size_for(const ModelConfig& model, std::optional<ImageSize> asked) {
  const ImageSize size = Settings::resolve({.size = asked}, model).framing.canvas;
  require(size == asked.value_or(size), "this model's sides are multiples of {}: try --size {}",
          model.vae.factor(), size);
  return size;
}

}  // namespace

void NetworkExport::check() const { Request{.size = size, .batch = batch}.check(); }

std::vector<fs::path> export_networks(const ModelSource& source, const fs::path& out,
                                      const NetworkExport& options) {
  options.check();
  const DiffusionModel model(source);
  const Networks networks{model, size_for(model.config, options.size), options.batch};
  std::vector<std::pair<fs::path, OnnxModel>> planned;
  std::vector<std::string> names;
  int64_t bytes = 0;
  for (const auto& [name, trace] : networks.parts()) {
    names.push_back(name);
    if (options.part.value_or(name) != name) continue;
    fs::path file = out;
    if (!options.part) file.replace_extension(name + out.extension().string());
    check_new_file(file);
    const int64_t own_bytes = planned.emplace_back(file, trace()).second.bytes();
    if (own_bytes > OnnxModel::kMaxFileBytes) check_new_file(OnnxModel::data_file(file));
    bytes += own_bytes;
  }
  require(!planned.empty(), "this model has no part {:?}: choose among {}",
          options.part.value_or(""), fmt::join(names, ", "));
  make_room(fs::absolute(out).parent_path(), bytes);

  std::vector<fs::path> written;
  try {
    for (const auto& [file, network] : planned) {
      std::ranges::copy(network.write(file), std::back_inserter(written));
    }
  } catch (...) {
    std::error_code ignored;
    for (const fs::path& file : written) fs::remove(file, ignored);
    throw;
  }
  return written;
}

}  // namespace sfumato
