#include "sfumato/diffusion/repetition.h"

#include <algorithm>
#include <map>
#include <utility>

#include "sfumato/core/error.h"
#include "sfumato/core/strings.h"
#include "sfumato/diffusion/editing/edit_parameters.h"
#include "sfumato/diffusion/model_folder.h"
#include "sfumato/diffusion/samplers/labels.h"
#include "sfumato/formats/hub_cache.h"
#include "sfumato/formats/image_text.h"
#include "sfumato/formats/sha256.h"
#include "sfumato/formats/weight_choice.h"
#include "sfumato/text/prompt_syntax.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

/// Keys that have no bearing on the picture, or that are judged along with another.
constexpr std::string_view kPassedOver[] = {
    "Version",           "RNG",          "VAE hash",         "Hashes",     "User",     "Template",
    "Negative Template", "Created Date", "Civitai metadata", "Batch size", "Batch pos"};

/// What repeats a setting, by the start of its key.
constexpr std::pair<std::string_view, std::string_view> kRemedies[] = {
    {"VAE", "--vae"},
    {"Refiner", "--refiner"},
    {"ControlNet", "--control"},
    {"Denoising strength", "--image"},
    {"Mask", "--image and --mask"},
    {"Inpaint", "--image and --mask"},
    {"Lora hashes", "that very file to --lora"},
    {"TI hashes", "that very file to --embedding"}};

bool is_cached(const std::string& id, bool is_pipeline) {
  if (!HubCache(HubSettings::from_environment().cache, id).main_snapshot()) return false;
  try {
    (is_pipeline ? resolve_model : resolve_network)(id, {.download = false});
    return true;
  } catch (const Error&) {
    return false;  // Only a part of it is there.
  }
}

std::optional<std::string> find_nearby(const std::string& name, bool is_pipeline,
                                       const fs::path& image) {
  if (is_pipeline && name == "starter") return name;
  std::error_code missing;
  if (is_hub_id(name) && !fs::exists(name, missing) && is_cached(name, is_pipeline)) return name;
  if (name.empty() || name.starts_with('.') || name.find('/') != std::string::npos) return {};
  for (const fs::path& folder : {fs::path("."), image.parent_path()}) {
    for (const std::string_view extension : kWeightExtensions) {
      fs::path file = folder / (name + std::string(extension));
      if (fs::is_regular_file(file, missing)) return file;
    }
    if (fs::exists(folder / name / (is_pipeline ? "model_index.json" : "config.json"), missing))
      return folder / name;
  }
  return std::nullopt;
}

LabelledSampler stored_sampler(const Parameters& stored) {
  return {stored.find("Sampler").value_or(""), stored.find("Schedule type").value_or("Uniform")};
}

std::optional<Emphasis> stored_emphasis(const Parameters& stored) {
  for (const Emphasis emphasis : {Emphasis::Original, Emphasis::NoNorm, Emphasis::None}) {
    if (stored.find("Emphasis") == label_of(emphasis)) return emphasis;
  }
  return std::nullopt;
}

/// Whether it started from a picture.
bool is_edit(const Parameters& parameters) {
  return parameters.find("Denoising strength") && !parameters.find("Hires upscale") &&
         !parameters.find("Hires resize");
}

/// Whether its second pass drew over an enlarged picture. The low strength that suits that would
/// leave an enlarged latent blurred.
bool enlarges_pixels(const Parameters& parameters) {
  return !parameters.find("Hires upscaler").value_or("Latent").starts_with("Latent");
}

/// Whether each hash of a list "name: hash, name: hash" is in another.
bool has_hashes(std::string_view wanted, std::string_view list) {
  return std::ranges::all_of(split(wanted, ','), [&](std::string_view entry) {
    return list.find(trim(entry.substr(entry.rfind(':') + 1))) != std::string_view::npos;
  });
}

/// Where an option can replace a value, it is enough that `drawn` has the key.
bool is_repeated(const std::string& key, const std::string& value, const Parameters& drawn,
                 const LabelledSampler& sampler) {
  if (std::ranges::count(kPassedOver, key) > 0) return true;
  if (key == "Sampler") return sampler.kind.has_value();
  if (key == "Schedule type") return sampler.kind && sampler.schedule;
  if (key == "Hires resize") return drawn.find("Hires upscale").has_value();
  const std::optional<std::string> ours = drawn.find(key);
  if (!ours) return false;
  if (key == "Model" || key == "VAE" || key == "Refiner") return bare_model_name(value) == *ours;
  if (key.ends_with(" hashes")) return has_hashes(value, *ours);
  const bool must_match =
      key == "Hires upscaler" || key.starts_with("ControlNet") || (key == "Size" && is_edit(drawn));
  return !must_match || value == *ours;
}

std::string remedy_for(std::string_view key, const Parameters& stored) {
  if (key == "Denoising strength" && enlarges_pixels(stored)) return ": it suits another upscaler";
  for (const auto& [start, options] : kRemedies) {
    if (key.starts_with(start)) return fmt::format(": to repeat it, pass {}", options);
  }
  return "";
}

}  // namespace

std::string_view bare_model_name(std::string_view stored) {
  if (stored.ends_with(']')) stored = stored.substr(0, stored.rfind(" ["));
  return without_weight_extension(stored);
}

void read_stored_settings(const Parameters& stored, Request& request, const ModelNames& models) {
  std::map<std::string, std::string> values(stored.settings.begin(), stored.settings.end());
  if (!models.refiner) values.erase("Refiner switch at");
  // A new edit keeps the shape of its picture, and has no use for a second pass's strength.
  const bool starts_editing = request.edit.image && !is_edit(stored);
  if (starts_editing || request.edit.extend) values.erase("Size");
  if (starts_editing || enlarges_pixels(stored)) values.erase("Denoising strength");
  read_edit_parameters(values, request);
  fill_from(request.size, values, "Size");
  fill_from(request.steps, values, "Steps");
  fill_from(request.guidance, values, "CFG scale");
  fill_from(request.seed, values, "Seed");
  fill_from(request.prompt_options.clip_skip, values, "Clip skip");
  if (!request.negative) request.negative = stored.negative;
  if (!request.prompt_options.emphasis) request.prompt_options.emphasis = stored_emphasis(stored);
  const LabelledSampler sampler = stored_sampler(stored);
  if (!request.sampler) request.sampler = sampler.kind;
  if (!request.schedule && sampler.kind) request.schedule = sampler.schedule;
  if (!request.precision && stored.find("Version").value_or("").starts_with("Sfumato")) {
    request.precision = parse_precision(stored.find("Precision").value_or("f32"));
  }
  request.check();
}

Repetition::Repetition(fs::path image)
    : image_(std::move(image)), stored_(Parameters::parse(read_parameters(image_).value_or(""))) {
  require(!stored_.settings.empty(),
          "{} stores no settings in A1111's format: editors and web sites often remove them, so "
          "use the original PNG, JPEG or WebP file",
          image_.string());
}

std::vector<std::string> Repetition::fill_models(ModelNames& models) const {
  std::vector<std::string> found;
  const auto find = [&](std::string_view key) -> std::optional<std::string> {
    const std::string name(bare_model_name(stored_.find(key).value_or("")));
    auto model = find_nearby(name, key != "VAE", image_);
    if (model)
      found.push_back(fmt::format("{}: {}, by the name in {}.", key, *model, image_.string()));
    return model;
  };
  const std::optional<std::string> name = stored_.find("Model");
  if (models.model.empty()) {
    require(name.has_value(), "{} does not name its model: pass --model", image_.string());
    models.model = find("Model").value_or("");
    require(!models.model.empty(),
            "{} was made with the model {:?}, which is not here: pass --model with its path or hub "
            "id, or with another model",
            image_.string(), *name);
  }
  if (!models.vae) models.vae = find("VAE");
  if (!models.refiner) models.refiner = find("Refiner");

  // These corrected one model, and would spoil another.
  if (bare_model_name(name.value_or("")) != short_model_name(models.model)) return found;
  if (const auto family = stored_.find("Family"); family && !models.family) {
    models.family = Family::parse(*family);
  }
  for (const Prediction prediction : {Prediction::Noise, Prediction::Velocity}) {
    if (!models.prediction && stored_.find("Prediction") == name_of(prediction)) {
      models.prediction = prediction;
    }
  }
  return found;
}

std::string Repetition::prompt(std::span<const AdapterChoice> chosen) const {
  std::string prompt = stored_.prompt;
  for (const AdapterTag& tag : take_adapter_tags(stored_.prompt).adapters) {
    const auto reweights = [&](const AdapterChoice& choice) {
      return choice.strength != AdapterStrength() &&
             short_model_name(choice.file.string()) == tag.name;
    };
    if (std::ranges::any_of(chosen, reweights))
      prompt.erase(prompt.find(tag.text), tag.text.size());
  }
  return prompt == stored_.prompt ? prompt : std::string(trim(prompt));
}

void Repetition::fill_request(Request& request, const ModelNames& models) const try {
  read_stored_settings(stored_, request, models);
  require(models.refiner || !request.refiner.start, "--refiner-start applies only with --refiner");
} catch (const Error& error) {
  fail("with the settings of {}, {}", image_.string(), error.what());
}

std::vector<std::string> Repetition::departures(const Parameters& drawn,
                                                const ModelNames& models) const {
  const std::string image = image_.string();
  std::vector<std::string> sentences;
  if (!stored_.find("Version").value_or("").starts_with("Sfumato")) {
    sentences.push_back(
        image +
        (stored_.find("RNG") == "CPU"
             ? " comes from another program, whose samplers differ in detail: so will the picture."
             : " did not draw its noise on the CPU (RNG), so its seed gives another picture "
               "here."));
    if (stored_.prompt.find(" AND ") != std::string::npos) {
      sentences.emplace_back("AND is read as a word, and does not join prompts as in A1111.");
    }
  }

  // A hash settles whether a file is the model, whatever it is called. A folder has only its name.
  std::map<std::string, bool> verdicts;
  std::error_code missing;
  if (const auto hash = stored_.find("Model hash");
      hash && fs::is_regular_file(models.model, missing)) {
    const bool is_same = sha256_of(models.model).starts_with(ascii_lower(*hash));
    verdicts["Model hash"] = is_same;
    if (is_same) verdicts["Model"] = true;
  } else if (stored_.find("Model")) {
    verdicts["Model hash"] = true;
  }

  if (const char* key = "Denoising strength"; enlarges_pixels(stored_)) {
    verdicts[key] = stored_.find(key) == drawn.find(key);
  }

  const LabelledSampler sampler = stored_sampler(stored_);
  for (const auto& [key, value] : stored_.settings) {
    if (verdicts.contains(key) ? verdicts[key] : is_repeated(key, value, drawn, sampler)) continue;
    sentences.push_back(fmt::format("{} has {:?}, which is not repeated{}.", image,
                                    fmt::format("{:.60}: {:.200}", key, value),
                                    remedy_for(key, stored_)));
  }
  return sentences;
}

}  // namespace sfumato
