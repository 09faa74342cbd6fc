#include "sfumato/diffusion/prompt_options.h"

#include <array>

#include "sfumato/core/error.h"
#include "sfumato/diffusion/model.h"

namespace sfumato {
namespace {

// Both are in the order of Emphasis.
constexpr std::array<std::string_view, 3> kNames = {"original", "no-norm", "none"};
constexpr std::array<std::string_view, 3> kLabels = {"Original", "No norm", "None"};

}  // namespace

std::string_view label_of(Emphasis emphasis) { return kLabels.at(static_cast<size_t>(emphasis)); }

Emphasis parse_emphasis(std::string_view text) {
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (text == kNames[i] || text == kLabels[i]) return static_cast<Emphasis>(i);
  }
  fail("there is no emphasis named '{}': choose from original, no-norm, none", text);
}

void PromptOptions::check() const {
  require(clip_skip.value_or(1) >= 1, "--clip-skip is {}, but it counts from 1, the last layer",
          clip_skip.value_or(1));
}

void PromptOptions::check_fits(const ModelConfig& model) const {
  for (const ClipConfig& encoder : model.text_encoders) {
    require(clip_skip.value_or(1) <= encoder.num_hidden_layers,
            "--clip-skip is {}, but the model's text encoder has only {} layers",
            clip_skip.value_or(1), encoder.num_hidden_layers);
  }
}

}  // namespace sfumato
