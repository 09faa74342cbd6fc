#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace example {

/// The words in CLIP's vocabulary that have three to `max_length` letters from a to z, shuffled.
std::vector<std::string> english_words(size_t max_length);

/// Writes a picture of each word and gt.txt into `folder`, unless that was done before. Fonts,
/// case, colours and margins vary.
void render_words(std::span<const std::string> words, const std::filesystem::path& folder);

}  // namespace example
