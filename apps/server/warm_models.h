#pragma once

#include <list>
#include <map>
#include <memory>

#include "model_opener.h"
#include "sfumato/diffusion/job.h"
#include "sfumato/diffusion/latent_preview.h"

namespace sfumato::server {

/// A model with the adapters and embeddings of its latest order in it, and the plans for those.
class WarmModel {
 public:
  /// The adapters and embeddings of an order.
  struct Outfit {
    AddOnChoices choices;
    std::string tags;
    std::string key;  ///< Differs if any of them does, or any of their files.
    std::vector<std::string> notices;
  };

  WarmModel(const ModelOpener& opener, const ModelFiles& files, PlanStore::Evict evict);

  /// With those of the served embeddings whose words are in the order's prompts.
  Outfit outfit_of(const Order& order, const Catalog& catalog);

  /// Another outfit than the last drops the plans, and no job of theirs may be left.
  void wear(const Outfit& outfit);

  /// For an order whose outfit it wears.
  GenerationJob plan(const Order& order);

  std::vector<std::string> notices(const Settings& settings) const;
  Parameters parameters(const Order& order, const Settings& settings, int index) const;

  /// The first call decodes a small latent, so call it when there is room for the VAE.
  const LatentPreview& preview();

 private:
  struct Worn {
    Worn(const Outfit& outfit, WarmModel& owner);

    std::string key;
    AddOns add_ons;
    AddOns::InUse in_model;
    std::optional<AddOns::InUse> in_refiner;
    std::map<std::string, std::shared_ptr<const ControlModel>> controls;  ///< By their stamps.
    std::shared_ptr<PlanStore> plans;
  };

  struct Word {
    std::string stamp;
    std::string text;    ///< In lower case.
    std::string misfit;  ///< Why this model cannot learn it; empty if it can.
  };

  const Word& word_of(const Catalog::Entry& embedding);

  ModelNames names_;
  PlanStore::Evict evict_;
  DiffusionModel model_;
  std::optional<DiffusionModel> refiner_;
  std::optional<LatentPreview> preview_;
  std::map<std::string, Word> words_;  ///< By the embeddings' names.
  std::optional<Worn> worn_;
};

/// The few models that were used last. Only the engine's thread may call.
class WarmModels {
 public:
  explicit WarmModels(const ModelOpener& opener) : opener_(opener) {}

  /// It lives until the next call. Its jobs evict the others when they need the memory.
  WarmModel& get(const ModelFiles& files);

  void clear();
  size_t size() const { return models_.size(); }

 private:
  struct Entry {
    ModelFiles files;
    std::string stamp;
    std::unique_ptr<WarmModel> model;
  };

  /// All but the `count` latest. False if there were no more.
  bool keep_only(size_t count);

  const ModelOpener& opener_;
  std::list<Entry> models_;  ///< The latest first.
};

}  // namespace sfumato::server
