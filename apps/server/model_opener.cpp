#include "model_opener.h"

namespace sfumato::server {

ModelOverrides ModelOpener::overrides_for(const ModelFiles& files) const {
  ModelOverrides overrides = files.model == main_ ? overrides_ : ModelOverrides();
  if (files.vae) overrides.vae = files.vae->path;
  return overrides;
}

ModelSource ModelOpener::open(const ModelFiles& files) const {
  return ModelSource::open(files.model.path, overrides_for(files));
}

ModelNames ModelOpener::names(const ModelFiles& files) const {
  const ModelOverrides overrides = overrides_for(files);
  ModelNames names = {files.model.name, overrides.family, overrides.prediction};
  if (overrides.vae) names.vae = overrides.vae->string();
  if (files.refiner) names.refiner = files.refiner->name;
  return names;
}

ModelConfig ModelOpener::config(const Catalog::Entry& model) const {
  const std::string stamp = stamp_of(model.path);
  const std::scoped_lock lock(mutex_);
  auto known = configs_.find(model.name);
  if (known == configs_.end() || known->second.first != stamp) {
    known =
        configs_.insert_or_assign(model.name, std::pair(stamp, ModelConfig::from(open({model}))))
            .first;
  }
  return known->second.second;
}

}  // namespace sfumato::server
