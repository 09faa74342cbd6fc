#include "api.h"

namespace sfumato::server {

Selection Api::selection() const {
  const std::scoped_lock lock(mutex_);
  return selection_;
}

void Api::select(Selection selection) {
  const Order order = order_for(selection);
  order.request.check();
  const ModelConfig config = order.files.vae ? DiffusionModel(opener.open(order.files)).config
                                             : opener.config(order.files.model);
  order.request.prompt_options.check_fits(config);
  selection.model = order.files.model.name;
  const std::scoped_lock lock(mutex_);
  selection_ = std::move(selection);
}

Order Api::order_for(const Selection& selection) const {
  Order order = {.files = {catalog.find(Catalog::Kind::Model, selection.model)}, .request = base_};
  if (selection.vae) order.files.vae = catalog.find(Catalog::Kind::Vae, *selection.vae);
  order.request.prompt_options.clip_skip = selection.clip_skip;
  return order;
}

std::shared_ptr<Generation> Api::submit(const std::function<Order()>& read) const {
  const std::scoped_lock lock(reading_);
  Order order = read();
  order.complete(catalog);
  return engine.submit(std::move(order));
}

Generation::Report Api::draw(const std::function<Order()>& read, const HttpRequest& request) const {
  constexpr std::chrono::milliseconds kLookEvery(50);
  const std::shared_ptr<Generation> generation = submit(read);
  while (!generation->wait_for(kLookEvery)) {
    if (request.client_has_gone()) generation->cancel();
  }
  generation->rethrow();
  if (generation->state() == Task::State::Cancelled && engine.is_stopping()) {
    throw HttpError(Status::Unavailable, "the server is stopping");
  }
  return generation->report();
}

HttpResponse timed_reply(const Json& body, const Generation::Report& report) {
  HttpResponse response = HttpResponse::json(body);
  response.headers["Server-Timing"] =
      fmt::format("engine;dur={:.2f}", 1000 * report.engine_seconds);
  return response;
}

}  // namespace sfumato::server
