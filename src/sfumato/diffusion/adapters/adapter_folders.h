#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace sfumato {

/// Where a prompt's adapters are sought if the user names no folder: ./loras, and for a model file
/// the Lora or loras folder that A1111 or ComfyUI keeps beside the model's.
std::vector<std::filesystem::path> default_adapter_folders(const std::filesystem::path& model);

/// Whether the file's ss_output_name is `name`.
bool has_alias(const std::filesystem::path& file, std::string_view name);

/// The adapter that a <lora:name> tag means, from the first of `folders` that has one at any depth.
/// `name` is compared with what is there, and is never opened as a path: first with each file's
/// name and its path within the folder, then with its ss_output_name.
/// Throws if there is none, or if one folder has two.
std::filesystem::path find_adapter(std::string_view name,
                                   const std::vector<std::filesystem::path>& folders);

}  // namespace sfumato
