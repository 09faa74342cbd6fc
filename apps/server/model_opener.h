#pragma once

#include <map>
#include <mutex>

#include "order.h"

namespace sfumato::server {

/// Opens the catalog's models with what the command line said of its own. Any thread may call:
/// each call maps the files anew, so no thread reads a buffer that another may release.
class ModelOpener {
 public:
  /// `overrides` are for `main` alone.
  ModelOpener(Catalog::Entry main, ModelOverrides overrides)
      : main_(std::move(main)), overrides_(std::move(overrides)) {}

  ModelSource open(const ModelFiles& files) const;

  /// What an image's parameters call them.
  ModelNames names(const ModelFiles& files) const;

  /// Remembered until the model's files change. Throws if they hold no model.
  ModelConfig config(const Catalog::Entry& model) const;

 private:
  ModelOverrides overrides_for(const ModelFiles& files) const;

  Catalog::Entry main_;
  ModelOverrides overrides_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::pair<std::string, ModelConfig>> configs_;  ///< With stamps.
};

}  // namespace sfumato::server
