#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace sfumato {

struct ModelConfig;

/// What a prompt's brackets do.
enum class Emphasis : uint8_t {
  Original,  ///< They scale their words' states, and the chunk then gets its mean back.
  NoNorm,    ///< They only scale.
  None,      ///< Nothing: they are text, as is BREAK, and the prompt is read as a caption is.
};

/// A1111's name, "No norm". `parse_emphasis` takes that or the command line's, "no-norm".
std::string_view label_of(Emphasis emphasis);
Emphasis parse_emphasis(std::string_view text);

/// How prompts are read.
struct PromptOptions {
  /// Throws on what no model could do.
  void check() const;

  /// Throws unless each of the model's text encoders has the layer of `clip_skip`.
  void check_fits(const ModelConfig& model) const;

  /// Which layer of the text encoder gives the states, from 1 for the last. By default, the one
  /// that the model was trained with.
  std::optional<int> clip_skip;
  std::optional<Emphasis> emphasis;  ///< By default, Original.
};

}  // namespace sfumato
