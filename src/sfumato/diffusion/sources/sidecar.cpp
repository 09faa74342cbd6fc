#include "sfumato/diffusion/sources/sidecar.h"

#include "sfumato/core/strings.h"
#include "sfumato/formats/text_file.h"

namespace sfumato {
namespace {

constexpr int64_t kMaxBytes = 1 << 20;

}  // namespace

Sidecar::Sidecar(const std::filesystem::path& weights) {
  for (const char* extension : {".yaml", ".yml"}) {
    const auto file = std::filesystem::path(weights).replace_extension(extension);
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(file, ignored)) continue;
    name_ = file.filename();
    text_ = read_text_file(file, kMaxBytes);
    std::erase_if(text_, [](char c) { return c == '"' || c == '\''; });
    return;
  }
}

bool Sidecar::says(std::string_view key, std::string_view value) const {
  return std::ranges::any_of(split(text_, '\n'), [&](std::string_view line) {
    const auto sides = split(line.substr(0, line.find('#')), ':');
    return sides.size() == 2 && trim(sides[0]) == key &&
           ascii_lower(split(trim(sides[1]), '.').back()) == ascii_lower(value);
  });
}

}  // namespace sfumato
