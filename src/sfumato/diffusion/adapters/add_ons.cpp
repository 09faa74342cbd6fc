#include "sfumato/diffusion/adapters/add_ons.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "sfumato/core/error.h"
#include "sfumato/core/strings.h"
#include "sfumato/diffusion/adapters/adapter_folders.h"
#include "sfumato/formats/sha256.h"
#include "sfumato/text/prompt_syntax.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

constexpr double kMaxStrength = AdapterChoice::kMaxStrength;

/// Each tag costs a search of the folders, and a pass over the weights.
constexpr size_t kMaxTags = 64;

void require_strength(bool is_valid, std::string_view adapter, std::string_view written) {
  require(is_valid, "the weight of {} is {:?}, but it must be a number from {} to {}", adapter,
          written, -kMaxStrength, kMaxStrength);
}

AdapterStrength strength_of(const AdapterTag& tag) {
  for (const double strength : {tag.text_strength, tag.unet_strength}) {
    require_strength(std::abs(strength) <= kMaxStrength, tag.name, fmt::to_string(strength));
  }
  return {tag.text_strength, tag.unet_strength};
}

/// kohya's hash leaves the header out, so that editing the metadata keeps it.
std::string hash_of(const AdapterFile& adapter) {
  const auto& [format, tensors, metadata] = adapter.stored();
  if (format != WeightFormat::Safetensors) return sha256_of(adapter.file());
  if (metadata.contains("sshs_model_hash")) return metadata.at("sshs_model_hash");
  size_t header = fs::file_size(adapter.file());
  for (const auto& [name, tensor] : tensors) header -= tensor.type().bytes();
  return sha256_of(adapter.file(), header);
}

/// What a tag would call it.
std::string name_of(const fs::path& adapter) {
  std::error_code missing;
  return fs::is_directory(adapter, missing) ? fs::canonical(adapter).filename() : adapter.stem();
}

}  // namespace

AdapterChoice AdapterChoice::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::error_code missing;
  if (colon == std::string_view::npos || fs::exists(text, missing)) return {text};
  const std::string_view file = text.substr(0, colon);
  const std::string_view weight = text.substr(colon + 1);
  double strength = 0;
  const auto [end, error] = std::from_chars(weight.begin(), weight.end(), strength);
  const bool is_number = error == std::errc() && end == weight.end();
  if (!is_number && !fs::exists(file, missing)) return {text};
  require_strength(is_number && std::abs(strength) <= kMaxStrength, file, weight);
  return {file, {strength, strength}};
}

AddOns::AddOns(const AddOnChoices& choices, std::string_view prompt, const fs::path& model) {
  const std::vector<AdapterTag> tags = take_adapter_tags(prompt).adapters;
  require(tags.size() <= kMaxTags, "the prompt names {} adapters, but the most is {}", tags.size(),
          kMaxTags);
  const auto folders = choices.folders.empty() ? default_adapter_folders(model) : choices.folders;
  std::vector<AdapterChoice> untagged = choices.adapters;
  for (const AdapterTag& tag : tags) {
    const AdapterStrength strength = strength_of(tag);
    const bool is_known = choices.tagged.contains(tag.name);
    const auto chosen = std::ranges::find_if(untagged, [&](const AdapterChoice& choice) {
      return is_known ? choice.file == choices.tagged.at(tag.name)
                      : name_of(choice.file) == tag.name;
    });
    if (chosen == untagged.end()) {
      const fs::path file =
          is_known ? choices.tagged.at(tag.name) : find_adapter(tag.name, folders);
      open({file, strength}, tag.name, /*in_prompt=*/true);
      continue;
    }
    require(chosen->strength == strength || chosen->strength == AdapterStrength(),
            "the prompt and --lora give {:?} different weights: leave one of them out", tag.name);
    open({chosen->file, strength}, tag.name, /*in_prompt=*/true);
    untagged.erase(chosen);
  }
  for (const AdapterChoice& choice : untagged) {
    open(choice, choice.name.value_or(name_of(choice.file)), /*in_prompt=*/false);
  }
  for (const fs::path& file : choices.embeddings) {
    credits_.embeddings.push_back({embeddings_.emplace_back(file).word(), sha256_of(file)});
  }
  // As in A1111, an adapter's own embedding gives way to any other for the same word.
  for (const auto& [adapter, strength] : adapters_) {
    for (const EmbeddingFile& own : adapter.embeddings()) {
      const auto has_its_word = [&](const EmbeddingFile& other) {
        return ascii_lower(other.word()) == ascii_lower(own.word());
      };
      if (std::ranges::none_of(embeddings_, has_its_word)) embeddings_.push_back(own);
    }
  }
}

void AddOns::open(const AdapterChoice& choice, const std::string& name, bool in_prompt) {
  const AdapterFile& adapter = adapters_.emplace_back(choice.file, choice.strength).first;
  adapter.check_values();
  credits_.adapters.push_back({name, hash_of(adapter), choice.strength.unet, in_prompt});
}

AddOns::InUse::InUse(const AddOns& add_ons, DiffusionModel& model, Parts parts) : words_(model) {
  for (const EmbeddingFile& embedding : add_ons.embeddings_) embedding.add_to(model);
  if (parts == Parts::Words) return;
  for (const auto& [adapter, strength] : add_ons.adapters_) {
    plugs_.splice(plugs_.end(), adapter.plug_into(model, strength));
  }
}

std::vector<std::string> AddOns::notices(const DiffusionModel& model,
                                         const Settings& settings) const {
  std::vector<std::string> notices;
  for (const auto& [adapter, strength] : adapters_) {
    if (adapter.training_state().empty()) continue;
    notices.push_back(
        fmt::format("{} tensors of {} are the state of its training, and have no effect.",
                    adapter.training_state().size(), adapter.file().string()));
  }
  const Tokenizer& tokenizer = model.text_encoders[0].tokenizer;
  for (const EmbeddingFile& embedding : embeddings_) {
    const int32_t id = tokenizer.encode(embedding.word()).front();
    const auto has_word = [&](std::string_view prompt) {
      return std::ranges::count(tokenizer.encode(prompt), id) > 0;
    };
    if (has_word(settings.prompt) || has_word(settings.negative.value_or(""))) continue;
    notices.push_back(fmt::format("An embedding has no effect, since no prompt has its word, {:?}.",
                                  embedding.word()));
  }
  return notices;
}

}  // namespace sfumato
