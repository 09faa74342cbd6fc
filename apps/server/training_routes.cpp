#include "pictures.h"
#include "studio.h"
#include "training_desk.h"

namespace sfumato::server {
namespace {

using Desk = std::shared_ptr<TrainingDesk>;
using Handler = decltype(Route::handle);
using Type = Field::Type;

std::vector<Field> settings_fields() {
  return {{"model", Type::Text, "A name from the catalog; required"},
          {"method", Type::Text, "lora or lokr"},
          {"instance_prompt", Type::Text, "The caption of images that have none"},
          {"class_prompt", Type::Text, "Turns prior preservation on"},
          {"class_count", Type::Integer, "How many class images are drawn"},
          {"sample_prompt", Type::Text, "By default, the first image's caption"},
          {"sample_every", Type::Integer, "In steps; 0 is never"},
          {"steps", Type::Integer, "A larger number trains a finished run on"},
          {"lr", Type::Number, "The learning rate"},
          {"rank", Type::Integer, "Of the adapter"},
          {"batch", Type::Integer, "Images in a step"},
          {"size", Type::Integer, "The side of the square whose area the images are given"}};
}

/// A run names its model, since the current one may change before it resumes.
Config settings_in(const HttpRequest& request, const Services& services) {
  Config settings = request.fields;
  const auto model =
      services.catalog.find(Catalog::Kind::Model, settings.get<std::string>("model"));
  return settings.set("model", model.name);
}

/// Does something to the run in the path, and answers with that run.
Handler on_run(const Desk& desk,
               const std::function<void(const std::string& name, const HttpRequest&)>& act) {
  return [=](const HttpRequest& request) {
    const std::string name = request.text("run");
    act(name, request);
    return HttpResponse::json(desk->describe(name));
  };
}

Handler changing(const Desk& desk,
                 const std::function<void(const StoredRun&, const HttpRequest&)>& edit) {
  return on_run(desk, [=](const std::string& name, const HttpRequest& request) {
    desk->change(name, [&](const StoredRun& run) { edit(run, request); });
  });
}

Handler starting(const Desk& desk, TrainingDesk::Work work) {
  return on_run(desk, [=](const std::string& name, const auto&) { desk->start(name, work); });
}

Routes run_routes(const Desk& desk, const Services& services) {
  return {{.method = Method::Get,
           .path = "/api/runs",
           .summary = "The training runs",
           .handle = [=](const HttpRequest&) { return HttpResponse::json(desk->list()); }},
          {.method = Method::Post,
           .path = "/api/runs",
           .summary = "Make a training run",
           .query = {{"name", Type::Text, "Its words become the run's name"}},
           .body = Body::Json,
           .fields = settings_fields(),
           .handle =
               [=, &services](const HttpRequest& request) {
                 const Config settings = settings_in(request, services);
                 return HttpResponse::json(
                     desk->describe(desk->create(request.text("name"), settings)));
               }},
          {.method = Method::Get,
           .path = "/api/runs/{run}",
           .summary = "A run, with its images, its samples and its latest turn on the engine",
           .handle = on_run(desk, [](const auto&, const auto&) {})},
          {.method = Method::Put,
           .path = "/api/runs/{run}",
           .summary = "Replace a run's settings",
           .body = Body::Json,
           .fields = settings_fields(),
           .handle = changing(desk,
                              [&services](const StoredRun& run, const HttpRequest& request) {
                                run.set_settings(settings_in(request, services));
                              })},
          {.method = Method::Delete,
           .path = "/api/runs/{run}",
           .summary = "Delete a run, with its images and its adapter",
           .handle = [=](const HttpRequest& request) {
             desk->remove(request.text("run"));
             return HttpResponse::json(Json::object({}));
           }}};
}

Routes image_routes(const Desk& desk) {
  const auto decoding =
      std::make_shared<std::mutex>();  // One image may take hundreds of megabytes.
  const auto add = [=](const std::string& name, const HttpRequest& request) {
    desk->find(name);
    const std::string file_name = request.text("name");
    check_pixels(request.body, file_name);
    const std::scoped_lock lock(*decoding);
    const StoredRun::Upload upload(file_name, request.body);
    desk->change(name, [&](const StoredRun& run) { run.add_picture(upload); });
  };
  const auto caption = [](const StoredRun& run, const HttpRequest& request) {
    run.set_caption(request.number("id").value(), request.fields.get<std::string>("caption"));
  };
  const auto remove = [](const StoredRun& run, const HttpRequest& request) {
    run.remove_picture(request.number("id").value());
  };
  return {{.method = Method::Post,
           .path = "/api/runs/{run}/images",
           .summary = "Add an image to a run",
           .query = {{"name", Type::Text, "What to call it. It is never used as a path"}},
           .body = Body::Bytes,
           .handle = on_run(desk, add)},
          {.method = Method::Get,
           .path = "/api/runs/{run}/images/{id}",
           .summary = "The thumbnail of a run's image",
           .reply_type = "image/webp",
           .handle = [=](const HttpRequest& request) -> HttpResponse {
             const StoredRun run = desk->find(request.text("run"));
             return {"image/webp", run.thumbnail(request.number("id").value())};
           }},
          {.method = Method::Put,
           .path = "/api/runs/{run}/images/{id}",
           .summary = "Caption a run's image",
           .body = Body::Json,
           .fields = {{"caption", Type::Text, "If empty, the instance prompt is used"}},
           .handle = changing(desk, caption)},
          {.method = Method::Delete,
           .path = "/api/runs/{run}/images/{id}",
           .summary = "Take an image out of a run",
           .handle = changing(desk, remove)}};
}

Routes work_routes(const Desk& desk) {
  const auto log = [=](const HttpRequest& request) {
    const StoredRun run = desk->find(request.text("run"));
    const auto describe = [](const LogRecord& record) { return Json::raw(encode_record(record)); };
    return HttpResponse::json(
        Json::list(run.log_after(request.number("after").value_or(0)), describe));
  };
  return {{.method = Method::Post,
           .path = "/api/runs/{run}/plan",
           .summary = "Queue the checks and the memory plan of a run",
           .handle = starting(desk, TrainingDesk::Work::Planning)},
          {.method = Method::Post,
           .path = "/api/runs/{run}/start",
           .summary = "Queue a run, which resumes if it has been saved",
           .handle = starting(desk, TrainingDesk::Work::Training)},
          {.method = Method::Post,
           .path = "/api/runs/{run}/stop",
           .summary = "Save a run and stop it",
           .handle = on_run(desk, [=](const std::string& name, const auto&) { desk->stop(name); })},
          {.method = Method::Get,
           .path = "/api/runs/{run}/log",
           .summary = "The loss and the learning rate of each step",
           .query = {{"after", Type::Integer, "The last step that the client has"}},
           .handle = log},
          {.method = Method::Get,
           .path = "/api/runs/{run}/samples/{step}",
           .summary = "The sample that was drawn after a step",
           .reply_type = "image/png",
           .handle = [=](const HttpRequest& request) -> HttpResponse {
             const StoredRun run = desk->find(request.text("run"));
             return {"image/png", run.sample(request.number("step").value())};
           }}};
}

}  // namespace

Routes training_routes(Services& services) {
  const auto desk = std::make_shared<TrainingDesk>(services);
  Routes routes = run_routes(desk, services);
  for (const Routes& more : {image_routes(desk), work_routes(desk)}) {
    routes.insert(routes.end(), more.begin(), more.end());
  }
  return routes;
}

}  // namespace sfumato::server
