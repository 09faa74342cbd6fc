#pragma once

#include <string_view>
#include <vector>

#include "sfumato/formats/config.h"
#include "sfumato/models/unet_config.h"

namespace sfumato {

/// All that sets one line of Stable Diffusion apart from another, beyond its models' configs.
struct Family {
  enum class Kind : uint8_t { Sd1, Sd2, Sdxl, SdxlRefiner, Wukong };

  /// A tokenizer and the encoder that reads its ids, by their folders.
  struct TextSource {
    std::string_view tokenizer;
    std::string_view encoder;
    bool pooled = false;  ///< Whether the UNet also takes this encoder's projected summary.
  };

  /// The family of a model_index.json. Only their UNets tell SD 1 from SD 2.
  static Family from(const Config& index, const UNetConfig& unet = {});

  /// Of "sd1", "sd2", "sdxl" or "wukong".
  static Kind parse(std::string_view option);

  /// The original size and the crop, and then the score or the target size.
  int64_t time_id_count() const;

  Kind kind = Kind::Sd1;
  std::string_view name;                 ///< Of its pipeline, which SD 1 and SD 2 share.
  std::vector<TextSource> text_sources;  ///< The context is their states side by side.
  bool penultimate_states = false;
  bool zeros_for_no_negative = false;   ///< Instead of the encoding of an empty prompt.
  bool uses_latent_statistics = false;  ///< The VAE's latents_mean and latents_std.
  bool takes_aesthetic_score = false;   ///< As a refiner does, in place of the target size.

  /// Whether steps_offset is 1 and clip_sample is off, whatever the scheduler's config says.
  bool corrects_scheduler = false;

  int steps = 0;
  double guidance = 0;
};

/// "Stable Diffusion 1.x". The name lets fmt print a Kind.
std::string_view format_as(Family::Kind kind);

/// SDXL and its refiner share their latents, their scheduler and their way of naming things.
bool is_xl(Family::Kind kind);

/// What --family calls it.
std::string_view name_of(Family::Kind kind);

/// The class that a model_index.json gives a component, or "" if the pipeline lacks it.
std::string class_in(const Config& index, std::string_view component);

}  // namespace sfumato
