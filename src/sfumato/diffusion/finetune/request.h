#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "sfumato/core/precision.h"
#include "sfumato/diffusion/samplers/sampler.h"
#include "sfumato/formats/image_size.h"
#include "sfumato/optim/options.h"
#include "sfumato/optim/schedule.h"

namespace sfumato {

enum class Method : uint8_t { Lora, Lokr, Full, Embedding };

/// "lora", "lokr", "full" or "embedding".
Method parse_method(std::string_view name);
std::string_view name_of(Method method);

/// What a user asks to have trained; docs/fine-tuning.md explains each part. Whatever is unset gets
/// a value that suits the method and the model.
struct FinetuneRequest {
  /// Throws on what no model could do, so that it is known before one is fetched.
  void check() const;

  std::filesystem::path data;
  std::filesystem::path output;
  std::optional<std::string> instance_prompt;
  std::optional<ImageSize> size;

  // What is learnt.
  Method method = Method::Lora;
  std::optional<int64_t> rank;
  std::optional<double> alpha;
  std::optional<int64_t> factor;
  std::optional<bool> convolutions;
  std::optional<bool> text_encoders;
  std::optional<std::string> token;
  std::optional<int64_t> vectors;
  std::optional<std::string> initial_text;
  std::optional<std::filesystem::path> start_from;

  // DreamBooth.
  std::optional<std::string> class_prompt;
  std::optional<std::filesystem::path> class_images;
  std::optional<int64_t> class_count;
  std::optional<double> prior_weight;

  // The objective.
  double min_snr = 0;
  double noise_offset = 0;
  double caption_dropout = 0;

  // The optimizer.
  std::optional<int64_t> steps;
  std::optional<int64_t> batch;
  int64_t accumulation = 1;
  int64_t seed = 0;  ///< Not random, so that the same command resumes.
  OptimizerOptions optimizer;
  std::optional<double> weight_decay;
  std::optional<double> rate;
  std::optional<double> text_rate;
  Decay decay = Decay::Constant;
  int64_t warmup_steps = 0;
  std::optional<int64_t> decay_steps;
  double max_gradient_norm = 1;
  double ema_decay = 0;

  // In steps; 0 is never.
  std::optional<int64_t> validate_every;
  std::optional<int64_t> sample_every;
  int64_t save_every = 0;
  std::optional<std::string> sample_prompt;

  Precision precision = Precision::Auto;  ///< Auto keeps that of a run that is resumed.
  bool eager = false;
  std::optional<int> recompute;
  std::optional<int64_t> max_memory;  ///< For the whole process. By default, what is free.
};

}  // namespace sfumato
