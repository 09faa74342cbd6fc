#include "sfumato/diffusion/family.h"

#include <algorithm>
#include <array>

#include "sfumato/core/error.h"
#include "sfumato/models/time_embedding.h"

namespace sfumato {
namespace {

using enum Family::Kind;

struct Names {
  Family::Kind kind;
  std::string_view option;
  std::string_view title;
};

constexpr std::array<Names, 5> kNames = {{{Sd1, "sd1", "Stable Diffusion 1.x"},
                                          {Sd2, "sd2", "Stable Diffusion 2.x"},
                                          {Sdxl, "sdxl", "Stable Diffusion XL"},
                                          {SdxlRefiner, "sdxl", "Stable Diffusion XL refiner"},
                                          {Wukong, "wukong", "Wukong-Huahua"}}};

constexpr std::array kPipelines = {
    "StableDiffusionPipeline", "StableDiffusionImg2ImgPipeline", "StableDiffusionInpaintPipeline",
    "StableDiffusionDepth2ImgPipeline", "LatentConsistencyModelPipeline"};
constexpr std::array kXlPipelines = {"StableDiffusionXLPipeline",
                                     "StableDiffusionXLImg2ImgPipeline",
                                     "StableDiffusionXLInpaintPipeline"};

/// A model of a width that was never published goes by its projections.
bool is_sd2(const UNetConfig& unet) {
  return unet.cross_attention_dim == 1024 ||
         (unet.cross_attention_dim != 768 && unet.use_linear_projection);
}

/// SD 1.x, SD 2.x and Wukong, whose differences are all in their configs and tokenizers.
Family stable_diffusion(const Config& index, const UNetConfig& unet) {
  Family family = {.kind = is_sd2(unet) ? Sd2 : Sd1,
                   .name = "Stable Diffusion",
                   .text_sources = {{"tokenizer", "text_encoder"}},
                   .corrects_scheduler = true,
                   .steps = 25,
                   .guidance = 7.5};
  if (class_in(index, "tokenizer").starts_with("Bert")) {
    family.kind = Wukong;
    family.name = format_as(Wukong);
  }
  return family;
}

Family stable_diffusion_xl(const Config& index) {
  Family family = {
      .kind = Sdxl,
      .name = format_as(Sdxl),
      .text_sources = {{"tokenizer", "text_encoder"}, {"tokenizer_2", "text_encoder_2", true}},
      .penultimate_states = true,
      .zeros_for_no_negative = index.get("force_zeros_for_empty_prompt", true),
      .uses_latent_statistics = true,
      .takes_aesthetic_score = index.get("requires_aesthetics_score", false),
      .steps = 30,
      .guidance = 5};
  if (!family.takes_aesthetic_score) return family;
  family.kind = SdxlRefiner;
  family.name = format_as(SdxlRefiner);
  // The published refiner has the second encoder alone. Some copies call it the first.
  if (class_in(index, "text_encoder").empty()) {
    family.text_sources = {family.text_sources.back()};
  } else if (class_in(index, "text_encoder_2").empty()) {
    family.text_sources = {{"tokenizer", "text_encoder", true}};
  }
  return family;
}

}  // namespace

Family Family::from(const Config& index, const UNetConfig& unet) {
  const auto pipeline = index.get<std::string>("_class_name");
  if (std::ranges::count(kPipelines, pipeline) > 0) return stable_diffusion(index, unet);
  if (std::ranges::count(kXlPipelines, pipeline) > 0) return stable_diffusion_xl(index);
  index.unsupported("_class_name");
}

Family::Kind Family::parse(std::string_view option) {
  const auto* found = std::ranges::find(kNames, option, &Names::option);
  require(found != kNames.end(), "--family is sd1, sd2, sdxl or wukong, not {:?}", option);
  return found->kind;
}

int64_t Family::time_id_count() const {
  return takes_aesthetic_score ? kRefinerTimeIdCount : kTimeIdCount;
}

std::string_view format_as(Family::Kind kind) { return kNames.at(static_cast<size_t>(kind)).title; }

bool is_xl(Family::Kind kind) { return kind == Sdxl || kind == SdxlRefiner; }

std::string_view name_of(Family::Kind kind) { return kNames.at(static_cast<size_t>(kind)).option; }

std::string class_in(const Config& index, std::string_view component) {
  return index.is_list(component) ? index.items(component).get<std::string>("1", "") : "";
}

}  // namespace sfumato
