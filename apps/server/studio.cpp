#include "studio.h"

#include <algorithm>

#include "sfumato/diffusion/finetune/settings.h"
#include "web_files.h"

namespace sfumato::server {
namespace {

/// Nothing inline and nothing from elsewhere, and no string can become markup or a script.
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; "
    "img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

HttpResponse web_file(std::string_view name) {
  static const std::map<std::filesystem::path, std::string> kTypes = {
      {".html", "text/html; charset=utf-8"},
      {".css", "text/css; charset=utf-8"},
      {".js", "text/javascript; charset=utf-8"},
      {".svg", "image/svg+xml"},
      {".woff2", "font/woff2"}};
  const auto found = std::ranges::find(web::files(), name, &web::File::name);
  if (found == web::files().end()) {
    throw HttpError(Status::NotFound, fmt::format("the studio has no file {:?}", name));
  }
  return {.type = kTypes.at(std::filesystem::path(name).extension()),
          .body = std::string(found->bytes),
          .headers = {{"Content-Security-Policy", kPagePolicy}}};
}

/// Null for a model that cannot be trained; planning a run says why.
Json training_defaults(const ModelConfig& model, sfumato::Method method) try {
  const auto settings = FinetuneSettings::resolve(
      {.data = "data", .output = "output", .method = method, .class_prompt = ""}, model, "");
  return Json::object({{"steps", settings.training.steps},
                       {"lr", settings.training.rate.peak},
                       {"rank", settings.adapter.rank},
                       {"batch", settings.batch},
                       {"size", settings.size.width},
                       {"class_count", settings.class_count},
                       {"sample_every", settings.sample_every}});
} catch (const Error&) {
  return nullptr;
}

Json hints(const ModelSource& source) {
  const ModelConfig model = ModelConfig::from(source);
  return Json::object({{"prompts", model.preferences.get<std::vector<std::string>>("prompts", {})},
                       {"lora", training_defaults(model, sfumato::Method::Lora)},
                       {"lokr", training_defaults(model, sfumato::Method::Lokr)}});
}

}  // namespace

Routes studio_routes(Services& services) {
  Routes routes = {
      {.method = Method::Get,
       .path = "/",
       .summary = "The web studio",
       .reply_type = "text/html",
       .handle = [](const HttpRequest&) { return web_file("index.html"); }},
      {.method = Method::Get,
       .path = "/studio/{file}",
       .summary = "A script, a style sheet, a font or an icon of the web studio",
       .reply_type = "*/*",
       .handle = [](const HttpRequest& request) { return web_file(request.text("file")); }},
      {.method = Method::Get,
       .path = "/api/hints",
       .summary = "Prompts that a model suggests, and its defaults for training",
       .query = {{"model", Field::Type::Text, "By default, the current one"}},
       .handle = [&services](const HttpRequest& request) {
         return HttpResponse::json(hints(services.open_model(request.text("model"))));
       }}};
  for (const Routes& more : {gallery_routes(services), training_routes(services)}) {
    routes.insert(routes.end(), more.begin(), more.end());
  }
  return routes;
}

}  // namespace sfumato::server
