#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "sfumato/formats/model_lookup.h"

namespace sfumato {

/// The file or diffusers folder that `name` stands for: a path, "starter", or a Hugging Face hub
/// id. Of a hub model it fetches the configs, the tokenizers and one set of weights; if the cache
/// has these already, it does not use the network.
std::filesystem::path resolve_model(std::string_view name, const ResolveOptions& options = {});

/// The same for one network, such as a VAE or a ControlNet: a folder, a file or a hub id.
std::filesystem::path resolve_network(std::string_view name, const ResolveOptions& options = {});

/// The name by which `resolve_model` finds the model at `path`, even in a folder called starter.
std::string name_to_resolve(const std::filesystem::path& path);

}  // namespace sfumato
