#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sfumato/diffusion/editing/framing.h"
#include "sfumato/diffusion/model.h"
#include "sfumato/diffusion/request.h"

namespace sfumato {

/// One run of a sampler, with one model at one size.
struct Pass {
  enum class Start : uint8_t {
    Noise,
    Image,      ///< The encoded image, under noise.
    Enlarged,   ///< The result of the pass before, scaled up and under noise.
    Continued,  ///< The noisy latent that the pass before stopped at.
  };

  Start start;
  ImageSize canvas;
  Sampler sampler;
  int steps;              ///< Of the whole schedule, of which the sampler may have a part.
  int earlier_steps = 0;  ///< The first pass's, in a high-resolution one.
  bool is_refiner = false;
};

/// A request with nothing left open: all that decides the pictures.
struct Settings {
  /// Takes each value from the request, else from the model's sfumato.json, else from what the
  /// model's configs tell of it.
  static Settings resolve(const Request& request, const ModelConfig& model);

  /// What A1111 calls the size: before a high-resolution pass, the first pass's.
  ImageSize stated_size() const { return high_resolution.scale ? passes[0].canvas : size; }

  std::string prompt;
  std::optional<std::string> negative;
  PromptOptions prompt_options;
  ImageSize size;  ///< Of the result.
  int steps;
  double guidance;
  bool guided;      ///< Whether each step also predicts for the negative prompt.
  Sampler sampler;  ///< With all the steps.
  int64_t seed;     ///< Image k has seed + k.
  int count;

  Framing framing;
  bool is_masked;
  std::optional<double> strength;       ///< If there is an image.
  HighResolution high_resolution;       ///< All of it, or none.
  std::optional<double> refiner_start;  ///< If there is a refiner.
  std::vector<Pass> passes;
  Precision precision = Precision::F32;  ///< As the device resolved it.
};

}  // namespace sfumato
