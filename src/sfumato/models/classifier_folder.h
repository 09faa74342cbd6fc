#pragma once

#include <map>

#include "sfumato/formats/model_lookup.h"
#include "sfumato/formats/safetensors.h"

// The folder of a ResNet, a MobileNetV2 or a BERT, as transformers keeps them.

namespace sfumato {

/// The folder that `name` stands for: a path, or a Hugging Face hub id, which it fetches once.
std::filesystem::path resolve_classifier(std::string_view name, const ResolveOptions& options = {});

/// Writes the weights, and beside them `files`: the config and the like, by name.
void write_classifier(const std::filesystem::path& folder, const TensorMap& weights,
                      const std::map<std::string, std::string>& files);

}  // namespace sfumato
