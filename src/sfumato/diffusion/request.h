#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sfumato/core/error.h"
#include "sfumato/core/precision.h"
#include "sfumato/diffusion/editing/edit.h"
#include "sfumato/diffusion/prompt_options.h"
#include "sfumato/diffusion/samplers/sampler.h"
#include "sfumato/formats/image_size.h"

namespace sfumato {

struct DiffusionModel;

/// In pixels.
inline constexpr int64_t kMaxSide = 16384;

/// Throws, with the option's name, if a value is set and is not from `low` to `high`.
template <class T>
void check_range(std::string_view option, std::optional<T> value, T low, T high) {
  if (!value) return;
  require(*value >= low && *value <= high, "{} is {}, but it must be from {} to {}", option, *value,
          low, high);
}

void check_size(std::string_view option, std::optional<ImageSize> size);
void check_strength(std::string_view option, std::optional<double> strength);

/// A first pass at a smaller size, and a second that draws over its enlarged latent.
struct HighResolution {
  static constexpr double kMaxScale = 8;

  std::optional<double> scale;  ///< The result's side over the first pass's. Unset for one pass.
  std::optional<int> steps;
  std::optional<double> strength;
};

/// A second model that does the last steps.
struct Refining {
  const DiffusionModel* model = nullptr;  ///< It must outlive the job.
  std::optional<double> start;            ///< The share of the timesteps that come before it.
};

/// What a user asks for. Whatever is unset gets a value that suits the model.
struct Request {
  /// Throws on what no model could do, so that it is known before one is fetched.
  void check() const;

  std::string prompt;
  std::optional<std::string> negative;
  PromptOptions prompt_options;
  std::optional<ImageSize> size;  ///< Of the result.
  std::optional<int> steps;
  std::optional<double> guidance;
  std::optional<SamplerKind> sampler;
  std::optional<NoiseSchedule> schedule;
  std::optional<int64_t> seed;  ///< Of the first image. Random by default.
  std::optional<int> count;     ///< By default, one batch.
  int batch = 1;                ///< The most images to sample at once.
  std::optional<int64_t>
      max_memory;  ///< For the whole process, in bytes. By default, what is free.
  Edit edit;
  HighResolution high_resolution;
  Refining refiner;
  std::optional<Precision> precision;  ///< Of the products. By default, Auto.

  /// If not, a job that cannot fit is planned as small as it can be, for the caller to judge.
  bool refuse_over_budget = true;
};

}  // namespace sfumato
