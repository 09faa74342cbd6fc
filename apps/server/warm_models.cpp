#include "warm_models.h"

#include <malloc.h>

#include <algorithm>
#include <cctype>

#include "sfumato/core/strings.h"
#include "sfumato/diffusion/editing/control_model.h"
#include "sfumato/text/prompt_syntax.h"

namespace sfumato::server {
namespace {

constexpr size_t kMostModels = 3;

bool has_word(std::string_view text, std::string_view word) {
  const auto is_letter = [&](size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if (!is_letter(at - 1) && !is_letter(at + word.size())) return true;
  }
  return false;
}

}  // namespace

WarmModel::Worn::Worn(const Outfit& outfit, WarmModel& owner)
    : key(outfit.key),
      add_ons(outfit.choices, outfit.tags, {}),
      in_model(add_ons, owner.model_),
      plans(std::make_shared<PlanStore>(PlanStore::warm(owner.evict_))) {
  if (owner.refiner_) in_refiner.emplace(add_ons, *owner.refiner_, AddOns::Parts::Words);
}

WarmModel::WarmModel(const ModelOpener& opener, const ModelFiles& files, PlanStore::Evict evict)
    : names_(opener.names(files)), evict_(std::move(evict)), model_(opener.open(files)) {
  if (files.refiner) refiner_.emplace(opener.open({*files.refiner, files.vae}));
}

const WarmModel::Word& WarmModel::word_of(const Catalog::Entry& embedding) {
  Word& word = words_[embedding.name];
  std::string stamp = stamp_of(embedding.path);
  if (word.stamp == stamp) return word;
  word = {std::move(stamp), ascii_lower(embedding.path.stem().native())};
  try {
    const EmbeddingFile file(embedding.path);
    word.text = ascii_lower(file.word());
    file.lineage().require_fit(embedding.name, model_.config);
  } catch (const Error& error) {
    word.misfit = error.what();
  }
  return word;
}

WarmModel::Outfit WarmModel::outfit_of(const Order& order, const Catalog& catalog) {
  Outfit outfit = {order.add_ons};
  const TaggedPrompt prompt = take_adapter_tags(order.request.prompt);
  for (const AdapterTag& tag : prompt.adapters) {
    outfit.tags += tag.text;
    outfit.key += tag.text + stamp_of(order.add_ons.tagged.at(tag.name));
  }
  for (const auto& [file, strength, name] : order.add_ons.adapters) {
    outfit.key +=
        fmt::format("{} {} {} {}", strength.text, strength.unet, name.value_or(""), stamp_of(file));
  }
  const std::string text = ascii_lower(prompt.text + '\n' + order.request.negative.value_or(""));
  for (const Catalog::Entry& embedding : catalog.list(Catalog::Kind::Embedding)) {
    const Word& word = word_of(embedding);
    if (!has_word(text, word.text)) {
      // A1111 takes a file's name for its word, and its clients offer that.
      if (has_word(text, ascii_lower(embedding.path.stem().native()))) {
        outfit.notices.push_back(fmt::format("The embedding {} has no effect: its word is {:?}.",
                                             embedding.name, word.text));
      }
      continue;
    }
    // A folder serves every family, and its words may be plain ones to the others.
    if (!word.misfit.empty()) {
      outfit.notices.push_back(fmt::format("An embedding is left out: {}.", word.misfit));
      continue;
    }
    outfit.choices.embeddings.push_back(embedding.path);
    outfit.key += word.stamp;
  }
  return outfit;
}

void WarmModel::wear(const Outfit& outfit) {
  if (!worn_ || worn_->key != outfit.key) worn_.emplace(outfit, *this);
}

GenerationJob WarmModel::plan(const Order& order) {
  Request request = order.request;
  if (refiner_) request.refiner.model = &*refiner_;
  for (size_t i = 0; i < order.controls.size(); ++i) {
    const std::filesystem::path& path = order.controls[i].path;
    std::shared_ptr<const ControlModel>& control = worn_->controls[stamp_of(path)];
    if (!control) control = std::make_shared<ControlModel>(ControlModel::open(path, model_.config));
    request.edit.controls[i].model = control;
  }
  check_drawn_size(Settings::resolve(request, model_.config).framing.drawn);
  return {model_, request, worn_->plans};
}

std::vector<std::string> WarmModel::notices(const Settings& settings) const {
  return worn_->add_ons.notices(model_, settings);
}

Parameters WarmModel::parameters(const Order& order, const Settings& settings, int index) const {
  ModelNames names = names_;
  for (size_t i = 0; i < order.controls.size(); ++i) {
    const Control& control = order.request.edit.controls[i];
    names.controls.push_back({order.controls[i].name, control.weight, control.finds_edges});
  }
  return parameters_of(settings, index, names, worn_->add_ons.credits());
}

const LatentPreview& WarmModel::preview() {
  if (!preview_) preview_.emplace(model_);
  return *preview_;
}

WarmModel& WarmModels::get(const ModelFiles& files) {
  std::string stamp = stamp_of(files.model.path);
  for (const auto& part : {files.vae, files.refiner}) stamp += part ? stamp_of(part->path) : "";
  std::erase_if(models_,
                [&](const Entry& entry) { return entry.files == files && entry.stamp != stamp; });
  if (const auto known = std::ranges::find(models_, files, &Entry::files); known != models_.end()) {
    models_.splice(models_.begin(), models_, known);
  } else {
    const auto evict = [this] { return keep_only(std::max<size_t>(models_.size() - 1, 1)); };
    models_.push_front({files, stamp, std::make_unique<WarmModel>(opener_, files, evict)});
    keep_only(kMostModels);
  }
  return *models_.front().model;
}

void WarmModels::clear() { keep_only(0); }

bool WarmModels::keep_only(size_t count) {
  const bool has_more = models_.size() > count;
  while (models_.size() > count) models_.pop_back();
  malloc_trim(0);  // Jobs are admitted by what the process has in memory.
  return has_more;
}

}  // namespace sfumato::server
