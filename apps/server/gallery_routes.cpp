#include <algorithm>
#include <memory>

#include "sfumato/diffusion/gallery.h"
#include "sfumato/diffusion/parameters.h"
#include "studio.h"

namespace sfumato::server {
namespace {

constexpr int64_t kPageSize = 60;
constexpr size_t kMaxSearchBytes = 200;

std::string url_of(Gallery::Id id) { return fmt::format("/api/gallery/{}", id); }

Json describe(const Gallery::Entry& entry) {
  const Parameters parameters = Parameters::parse(entry.parameters);
  Json::Members settings;
  for (const auto& [key, value] : parameters.settings) settings.emplace_back(key, value);
  return Json::object({{"id", entry.id},
                       {"url", url_of(entry.id)},
                       {"file_name", entry.file_name},
                       {"prompt", parameters.prompt},
                       {"negative", parameters.negative},
                       {"settings", Json::object(settings)},
                       {"parameters", entry.parameters}});
}

HttpResponse list(const Gallery& gallery, const HttpRequest& request) {
  const std::string words = request.text("search");
  require(words.size() <= kMaxSearchBytes, "a search has at most {} bytes", kMaxSearchBytes);
  const size_t count =
      std::clamp<int64_t>(request.number("count").value_or(kPageSize), 1, kPageSize);
  const auto page = gallery.page(request.number("before"), count, words);
  return HttpResponse::json(
      Json::object({{"images", Json::list(page, describe)},
                    {"next", page.size() == count ? Json(page.back().id) : Json()},
                    {"total", gallery.size()}}));
}

Gallery::Id id_in(const Gallery& gallery, const HttpRequest& request) {
  const Gallery::Id id = request.number("id").value();
  if (gallery.contains(id)) return id;
  throw HttpError(Status::NotFound, fmt::format("the gallery has no image {}", id));
}

/// An id never comes to mean another image.
HttpResponse lasting(std::string type, std::string bytes) {
  return {.type = std::move(type),
          .body = std::move(bytes),
          .headers = {{"Cache-Control", "private, max-age=31536000, immutable"}}};
}

}  // namespace

Routes gallery_routes(Services& services) {
  const auto gallery = std::make_shared<Gallery>(services.data / "gallery");
  services.keep_image = [gallery](std::string_view png, std::string_view prompt) {
    return url_of(gallery->add(png, prompt));
  };
  return {{.method = Method::Get,
           .path = "/api/gallery",
           .summary = "A page of the gallery, newest first",
           .query = {{"before", Field::Type::Integer, "The `next` of the page before"},
                     {"count", Field::Type::Integer, "At most 60, which is the default"},
                     {"search", Field::Type::Text, "Words that the prompt must have"}},
           .handle = [=](const HttpRequest& request) { return list(*gallery, request); }},
          {.method = Method::Get,
           .path = "/api/gallery/{id}",
           .summary = "An image of the gallery, with its settings in it",
           .reply_type = "image/png",
           .handle =
               [=](const HttpRequest& request) {
                 return lasting("image/png", gallery->png(id_in(*gallery, request)));
               }},
          {.method = Method::Get,
           .path = "/api/gallery/{id}/thumbnail",
           .summary = "The middle of an image of the gallery, as a small square",
           .reply_type = "image/webp",
           .handle =
               [=](const HttpRequest& request) {
                 return lasting("image/webp", gallery->thumbnail(id_in(*gallery, request)));
               }},
          {.method = Method::Delete,
           .path = "/api/gallery/{id}",
           .summary = "Delete an image of the gallery",
           .handle = [=](const HttpRequest& request) {
             gallery->remove(id_in(*gallery, request));
             return HttpResponse::json(Json::object({}));
           }}};
}

}  // namespace sfumato::server
