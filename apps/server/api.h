#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine.h"
#include "route.h"

namespace sfumato::server {

/// What a request gets unless it says otherwise. A1111's clients change it, for everybody.
struct Selection {
  std::string model;
  std::optional<std::string> vae;
  std::optional<int> clip_skip;
};

/// What the three APIs share.
class Api {
 public:
  /// Every order starts as `base`.
  Api(const Catalog& catalog, const ModelOpener& opener, Engine& engine, Request base)
      : catalog(catalog), opener(opener), engine(engine), base_(std::move(base)) {}

  Selection selection() const;

  /// Throws, and changes nothing, unless its model opens with its VAE and has the clip skip's
  /// layer.
  void select(Selection selection);

  /// An order for what `selection` names, with nothing to draw yet.
  Order order_for(const Selection& selection) const;

  /// One order is read at a time, since a small file may decode to hundreds of megabytes, which
  /// count against a limit only once they are in the queue.
  std::shared_ptr<Generation> submit(const std::function<Order()>& read) const;

  /// Waits for its end, and cancels it if the client leaves first. Throws if it fails. One that is
  /// cancelled has fewer images.
  Generation::Report draw(const std::function<Order()>& read, const HttpRequest& request) const;

  const Catalog& catalog;
  const ModelOpener& opener;
  Engine& engine;

 private:
  Request base_;
  mutable std::mutex reading_;
  mutable std::mutex mutex_;
  Selection selection_;
};

/// A reply whose Server-Timing header tells how long the models ran.
HttpResponse timed_reply(const Json& body, const Generation::Report& report);

Routes a1111_drawing_routes(Api& api);
Routes a1111_state_routes(Api& api);
Routes openai_routes(Api& api);
Routes job_routes(Api& api);

/// `selection` with A1111's options, or a request's override_settings, applied.
Selection with_a1111_options(Selection selection, const Config& options);

/// What A1111's clients may send in place of the sampler's label, in lower case.
std::vector<std::string_view> a1111_aliases(SamplerKind sampler);

}  // namespace sfumato::server
