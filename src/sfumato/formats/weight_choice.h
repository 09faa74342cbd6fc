#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace sfumato {

/// What files of weights are usually called. Only their content says what they are.
inline constexpr std::string_view kWeightExtensions[] = {".safetensors", ".ckpt", ".pt", ".pth",
                                                         ".bin"};

// In upper or lower case.
bool has_weight_extension(std::string_view name);
std::string_view without_weight_extension(std::string_view name);

/// One copy of a component's weights: a file, or an index and then its shards.
struct WeightFiles {
  std::vector<std::string> names;
  bool complete = false;
};

/// Picks from a folder's file names the first complete set among `variants`, such as "fp16" or ""
/// for the plain one, with any safetensors before any .bin pickle. Failing that it gives an index
/// that lacks shards, or nothing.
WeightFiles choose_weights(const std::vector<std::string>& names,
                           std::initializer_list<std::string_view> variants);

}  // namespace sfumato
