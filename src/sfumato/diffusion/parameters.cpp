#include "sfumato/diffusion/parameters.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "sfumato/core/strings.h"
#include "sfumato/core/version.h"
#include "sfumato/diffusion/editing/edit_parameters.h"
#include "sfumato/formats/weight_choice.h"

namespace sfumato {
namespace {

constexpr std::string_view kNegative = "Negative prompt:";

// Ours alone, in this order, for prompts that their own lines would not give back as they were: one
// with a line that starts as the negative one does, or a negative one that is there but empty.
constexpr const char* kExactPrompt = "Exact prompt";
constexpr const char* kExactNegative = "Exact negative prompt";

/// A value that readers would split or misread is written as a JSON string.
std::string quote_if_needed(const std::string& value) {
  const std::string quoted =
      nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  const bool is_plain = quoted == '"' + value + '"' && value == trim(value) &&
                        value.find_first_of(",:[]{}") == std::string::npos;
  return is_plain ? value : quoted;
}

/// Up to the next comma outside quotes and, if the value is JSON as Civitai writes it, brackets.
size_t value_length(std::string_view text) {
  if (text.substr(0, 1).find_first_of("\"[{") != 0)
    return std::min(text.find_first_of(",\n"), text.size());
  bool is_quoted = false;
  int64_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char next = text[at];
    if (next == '\n' || (next == ',' && !is_quoted && depth <= 0)) return at;
    if (next == '"') is_quoted = !is_quoted;
    if (next == '\\') ++at;
    if (!is_quoted && (next == '[' || next == '{')) ++depth;
    if (!is_quoted && (next == ']' || next == '}')) --depth;
  }
  return text.size();
}

std::string unquoted(std::string_view value) {
  if (!value.starts_with('"')) return std::string(value);
  const auto json = nlohmann::json::parse(value, nullptr, /*allow_exceptions=*/false);
  return json.is_string() ? json.get<std::string>() : std::string(value);
}

void read_settings(std::string_view text, Parameters& parameters) {
  while (!(text = trim(text)).empty()) {
    const std::string_view key = text.substr(0, text.find_first_of(":,\n"));
    const bool has_value = text.substr(key.size()).starts_with(':');
    text.remove_prefix(std::min(key.size() + 1, text.size()));
    if (!has_value) continue;
    if (text.starts_with(' ')) text.remove_prefix(1);
    const size_t length = value_length(text);
    std::string value = unquoted(trim(text.substr(0, length)));
    text.remove_prefix(length);
    if (key == kExactPrompt) {
      parameters.prompt = std::move(value);
      parameters.negative.reset();
    } else if (key == kExactNegative) {
      parameters.negative = std::move(value);
    } else {
      parameters.settings.emplace_back(key, std::move(value));
    }
  }
}

/// Tags and lists of hashes have no way to quote the characters that they are split at.
std::string without_separators(std::string text) {
  constexpr std::string_view kSeparators = "<>:,\r\n";
  std::ranges::replace_if(
      text, [&](char c) { return kSeparators.find(c) != std::string_view::npos; }, '_');
  return text;
}

std::string prompt_with_tags(std::string prompt, const std::vector<Credits::File>& adapters) {
  for (const Credits::File& adapter : adapters) {
    if (adapter.in_prompt) continue;
    prompt += fmt::format("{}<lora:{}:{}>", prompt.empty() ? "" : " ",
                          without_separators(adapter.name), adapter.strength);
  }
  return prompt;
}

/// "a: 0123456789ab, b: ..."
std::string hashes(const std::vector<Credits::File>& files) {
  constexpr size_t kDigits = 12;
  std::string list;
  for (const Credits::File& file : files) {
    list += fmt::format("{}{}: {}", list.empty() ? "" : ", ", without_separators(file.name),
                        without_separators(file.hash.substr(0, kDigits)));
  }
  return list;
}

}  // namespace

Parameters Parameters::parse(std::string_view text) {
  const std::string lines = '\n' + std::string(text);
  const size_t settings = std::min(lines.rfind("\nSteps: "), lines.size());
  const std::string_view prompts = std::string_view(lines).substr(0, settings);
  const size_t negative = prompts.find('\n' + std::string(kNegative));
  Parameters parameters = {std::string(trim(prompts.substr(0, negative)))};
  if (negative != std::string_view::npos) {
    parameters.negative = trim(prompts.substr(negative + 1 + kNegative.size()));
  }
  read_settings(std::string_view(lines).substr(settings), parameters);
  return parameters;
}

std::string Parameters::text() const {
  std::string text = prompt.empty() ? "" : prompt + '\n';
  if (negative && !negative->empty()) text += fmt::format("{} {}\n", kNegative, *negative);
  const size_t start = text.size();
  const auto add = [&](std::string_view key, const std::string& value) {
    text += fmt::format("{}{}: {}", text.size() == start ? "" : ", ", key, quote_if_needed(value));
  };
  for (const auto& [key, value] : settings) add(key, value);
  const Parameters read = parse(text);
  if (read.prompt != prompt || read.negative != negative) {
    add(kExactPrompt, prompt);
    if (negative) add(kExactNegative, *negative);
  }
  return text;
}

std::optional<std::string> Parameters::find(std::string_view key) const {
  const auto found = std::ranges::find(settings, key, &decltype(settings)::value_type::first);
  return found == settings.end() ? std::nullopt : std::optional(found->second);
}

template <class T>
void fill_from(std::optional<T>& value, const std::map<std::string, std::string>& settings,
               const std::string& key) {
  const auto found = settings.find(key);
  if (value || found == settings.end()) return;
  const std::string_view text = found->second;
  if constexpr (std::same_as<T, ImageSize>) {
    value = ImageSize::parse(text);
  } else {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value.emplace());
    require(error == std::errc() && end == text.end(), "{} is {:?}, which is not a {}number", key,
            text, std::is_integral_v<T> ? "whole " : "");
  }
}

using Values = std::map<std::string, std::string>;
template void fill_from(std::optional<int>&, const Values&, const std::string&);
template void fill_from(std::optional<int64_t>&, const Values&, const std::string&);
template void fill_from(std::optional<double>&, const Values&, const std::string&);
template void fill_from(std::optional<ImageSize>&, const Values&, const std::string&);

std::string short_model_name(std::string_view model) {
  namespace fs = std::filesystem;
  std::error_code missing;
  if (!fs::exists(model, missing)) return std::string(model);
  // Links are not followed: in the hub's cache a file is a link to a blob, named by its hash.
  fs::path path = fs::absolute(model).lexically_normal();
  if (!path.has_filename() || path.filename() == "model_index.json") path = path.parent_path();
  return std::string(without_weight_extension(path.filename().string()));
}

Parameters parameters_of(const Settings& settings, int index, const ModelNames& models,
                         const Credits& credits) {
  Parameters parameters = {prompt_with_tags(settings.prompt, credits.adapters), settings.negative};
  const auto add = [&](std::string key, const auto& value) {
    parameters.settings.emplace_back(std::move(key), fmt::format("{}", value));
  };
  add("Steps", settings.steps);
  add("Sampler", label_of(settings.sampler.kind()));
  add("Schedule type", label_of(settings.sampler.schedule()));
  add("CFG scale", settings.guidance);
  add("Seed", settings.seed + index);
  add("Size", settings.stated_size());
  add("Model", short_model_name(models.model));
  if (models.family) add("Family", name_of(*models.family));
  if (models.prediction) add("Prediction", name_of(*models.prediction));
  if (models.vae) add("VAE", short_model_name(*models.vae));
  if (models.refiner) add("Refiner", short_model_name(*models.refiner));
  for (const auto& [key, value] : edit_parameters(settings)) add(key, value);
  const auto& [clip_skip, emphasis] = settings.prompt_options;
  if (clip_skip) add("Clip skip", *clip_skip);
  add("RNG", "CPU");
  if (emphasis) add("Emphasis", label_of(*emphasis));
  for (int unit = 0; const auto& [model, weight, finds_edges] : models.controls) {
    add(fmt::format("ControlNet {}", unit++),
        fmt::format("Module: {}, Model: {}, Weight: {}", finds_edges ? "canny" : "none",
                    without_separators(short_model_name(model)), weight));
  }
  if (!credits.adapters.empty()) add("Lora hashes", hashes(credits.adapters));
  if (!credits.embeddings.empty()) add("TI hashes", hashes(credits.embeddings));
  if (settings.precision != Precision::F32) add("Precision", settings.precision);
  add("Version", fmt::format("Sfumato {}", version()));
  return parameters;
}

}  // namespace sfumato
