#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sfumato/diffusion/plan_store.h"
#include "sfumato/diffusion/prompt_options.h"
#include "sfumato/diffusion/text_conditioning.h"

namespace sfumato {

/// The text of one pass of sampling, in the syntax of text/prompt_syntax.h. Adapter tags are passed
/// over: the model must have those adapters already.
struct Prompts {
  std::string prompt;
  std::optional<std::string> negative;
  PromptOptions options;
  bool guided = false;    ///< Whether each step also predicts for the negative prompt.
  int steps = 1;          ///< Those that are run, a refiner's included.
  int earlier_steps = 0;  ///< In a second pass, those of the first.
};

/// What the UNet takes at each step: the context [branches, tokens, width] and, if the model takes
/// it, the pooled text [branches, width]. Under guidance the negative branch is the first of two.
struct EncodedPrompts {
  /// Steps with the same text get the very same tensors. `step` counts from 0.
  const Tensors& at(int step) const { return versions[version_of_step.at(step)]; }

  std::vector<Tensors> versions;
  std::vector<size_t> version_of_step;
};

/// Turns a job's prompts into what the UNet takes.
class PromptEncoder {
 public:
  /// Parses, tokenises and plans. The model must outlive it.
  PromptEncoder(const DiffusionModel& model, const Prompts& prompts, PlanStore& plans);

  /// Runs the text encoders in turn. `load` is told of each one's plan before that runs.
  EncodedPrompts encode(const std::function<void(Plan&)>& load) const;

  /// Whether the text differs from step to step.
  bool is_scheduled() const { return passes_[0].versions.size() > 1; }

  /// The types of every step's tensors.
  const TensorTypes& types() const { return types_; }

  /// The size of what `encode` returns.
  int64_t held_bytes() const;

  /// What each text encoder costs beside that.
  std::vector<PlanMemory> memory() const;

  /// In the same order.
  std::vector<Plan*> plans() const;

 private:
  /// Tokens are looked up outside the plan, which would budget for the whole of a table that is
  /// mostly never read.
  struct Pass {
    const ClipTextModel* encoder;
    std::vector<FramedChunks> versions;
    TensorType embedded;
    PlanStore::Planned encode;
  };

  std::vector<Pass> passes_;
  std::vector<size_t> version_of_step_;
  Emphasis emphasis_;
  bool zero_negative_;
  TensorTypes types_;
};

}  // namespace sfumato
