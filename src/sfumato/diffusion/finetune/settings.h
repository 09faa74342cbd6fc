#pragma once

#include "sfumato/diffusion/adapters/textual_inversion.h"
#include "sfumato/diffusion/finetune/objective.h"
#include "sfumato/diffusion/finetune/request.h"
#include "sfumato/diffusion/request.h"
#include "sfumato/train/task.h"

namespace sfumato {

/// A request with nothing left open.
struct FinetuneSettings {
  /// Takes each value from the request, else from the "train" part of the model's sfumato.json,
  /// else from what diffusers publishes for the method. `name` is that of the result.
  static FinetuneSettings resolve(const FinetuneRequest& request, const ModelConfig& model,
                                  const std::string& name);

  /// What decides the weights, beside the model, the data and the trainer's own options.
  Fingerprint fingerprint() const;

  /// How sample and class images are drawn. Whether they fit is judged with the other phases.
  Request picture_of(const std::string& prompt) const;

  bool is_adapter() const { return method == Method::Lora || method == Method::Lokr; }
  bool trains_text() const { return text_encoders || method == Method::Embedding; }

  Method method;
  ImageSize size;
  int64_t batch;
  int64_t seed;
  std::optional<std::string> instance_prompt;

  bool text_encoders;
  double text_rate_factor;
  AdapterOptions adapter;
  InversionOptions inversion;

  int64_t class_count;  ///< Images to generate.
  double prior_weight;  ///< 0 if no class images are trained on.

  ObjectiveOptions objective;
  TrainingOptions training;  ///< With prior preservation, its accumulation counts class batches.
  int64_t validate_every;
  int64_t sample_every;

  /// The back end's, in every phase. F32 for 16-bit floats on the CPU, which rounds in the graph.
  Precision precision;
};

}  // namespace sfumato
