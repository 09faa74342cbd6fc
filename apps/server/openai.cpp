// OpenAI's routes for images, with a few fields of our own for what they cannot say.

#include <algorithm>
#include <ctime>

#include "api.h"
#include "pictures.h"

namespace sfumato::server {
namespace {

using enum Field::Type;

std::vector<Field> with_common_fields(std::vector<Field> fields) {
  fields.insert(fields.begin(),
                {{"prompt", Text, "With weights, schedules and <lora:name:weight> tags."},
                 {"model", Text, "One of /v1/models. OpenAI's own names mean the selected one."},
                 {"n", Integer, "Images to make."},
                 {"size", Text, "WxH, or auto."},
                 {"response_format", Text, "b64_json, or url for a data URL."},
                 {"output_format", Text, "png, jpeg or webp."},
                 {"stream", Boolean, "Refused if true."},
                 {"negative_prompt", Text, "Ours: what to avoid."},
                 {"seed", Integer, "Ours: image k has this seed + k."},
                 {"steps", Integer, "Ours: sampling steps."},
                 {"cfg", Number, "Ours: the guidance scale."},
                 {"sampler", Text, "Ours: as on the command line."},
                 {"schedule", Text, "Ours: as on the command line."}});
  return fields;
}

/// A served model may be named after one of theirs, as dall-e-3-xl is.
bool is_openais(const Catalog& catalog, const std::string& model) {
  const auto is_called_so = [&](const Catalog::Entry& entry) {
    return std::filesystem::path(entry.name).filename() == model || entry.name == model;
  };
  return (model.starts_with("dall-e-") || model.starts_with("gpt-image-") ||
          model.starts_with("chatgpt-image-")) &&
         std::ranges::none_of(catalog.list(Catalog::Kind::Model), is_called_so);
}

Order read_order(const Api& api, const Config& fields) {
  fields.expect("stream", {false});
  fields.expect("response_format", {"b64_json", "url"});
  fields.expect("output_format", {"png", "jpeg", "webp"});
  Selection selection = api.selection();
  const auto model = fields.get<std::string>("model", "");
  if (!model.empty() && !is_openais(api.catalog, model)) selection = {model};
  Order order = api.order_for(selection);
  order.format = image_format_of("image." + fields.get<std::string>("output_format", "png"));
  Request& request = order.request;
  request.prompt = fields.get<std::string>("prompt");
  request.negative = fields.find<std::string>("negative_prompt");
  request.count = fields.find<int>("n");
  if (const auto size = fields.get<std::string>("size", "auto"); size != "auto") {
    request.size = ImageSize::parse(size);
  }
  request.seed = fields.find<int64_t>("seed");
  request.steps = fields.find<int>("steps");
  request.guidance = fields.find<double>("cfg");
  if (const auto name = fields.find<std::string>("sampler")) request.sampler = parse_sampler(*name);
  if (const auto name = fields.find<std::string>("schedule")) {
    request.schedule = parse_schedule(*name);
  }
  return order;
}

/// What is transparent is repainted: in the mask or, if there is none, in the picture itself.
void read_pictures(const HttpRequest& request, Edit& edit) {
  const auto& files = request.files;
  const size_t count = files.count("image") + files.count("image[]");
  require(count == 1, "the request has {} images, but it must have one to edit", count);
  const std::string_view image = files.find(files.contains("image") ? "image" : "image[]")->second;
  edit.image = std::make_shared<Image>(image_in(image, "image"));
  edit.strength = request.fields.find<double>("strength");
  const auto mask = files.find("mask");
  std::optional<Mask> opacity =
      mask != files.end() ? opacity_in(mask->second, "mask") : opacity_in(image, "image");
  const bool has_holes = opacity && std::ranges::min(opacity->pixels) < kRepainted;
  require(has_holes || mask == files.end(),
          "nothing of the mask is transparent: in this API that marks what to repaint");
  if (has_holes) edit.mask = std::make_shared<Mask>(inverted(*std::move(opacity)));
}

HttpResponse draw(const Api& api, const HttpRequest& request, bool is_edit) {
  const auto read = [&] {
    Order order = read_order(api, request.fields);
    if (is_edit) read_pictures(request, order.request.edit);
    return order;
  };
  const Generation::Report report = api.draw(read, request);
  if (std::ssize(report.images) < request.fields.get("n", 1)) {
    throw HttpError(Status::Conflict, "the job was interrupted");
  }
  const auto format = request.fields.get<std::string>("output_format", "png");
  const bool as_url = request.fields.find<std::string>("response_format") == "url";
  const std::string prefix = as_url ? fmt::format("data:image/{};base64,", format) : "";
  const Json data = Json::list(report.images, [&](const Generation::Drawn& image) {
    return Json::object(
        {{as_url ? "url" : "b64_json", json_base64(*image.file, prefix)}, {"seed", image.seed}});
  });
  return timed_reply(Json::object({{"created", std::time(nullptr)},
                                   {"data", data},
                                   {"output_format", format},
                                   {"notices", report.notices}}),
                     report);
}

Json models(const Catalog& catalog) {
  const Json data = Json::list(catalog.list(Catalog::Kind::Model), [](const Catalog::Entry& entry) {
    return Json::object(
        {{"id", entry.name}, {"object", "model"}, {"created", 0}, {"owned_by", "local"}});
  });
  return Json::object({{"object", "list"}, {"data", data}});
}

}  // namespace

Routes openai_routes(Api& api) {
  return {
      {.method = Method::Post,
       .path = "/v1/images/generations",
       .summary = "Draws from text: {created, data: [{b64_json, seed}], notices}.",
       .body = Body::Json,
       .fields = with_common_fields({}),
       .handle = [&](const HttpRequest& request) { return draw(api, request, /*is_edit=*/false); }},
      {.method = Method::Post,
       .path = "/v1/images/edits",
       .summary = "Edits a picture, and answers as generations does.",
       .body = Body::Form,
       .fields = with_common_fields({{"image", File, "The picture."},
                                     {"image[]", File, "The same, as a list of one."},
                                     {"mask", File, "What is transparent is repainted."},
                                     {"strength", Number, "Ours: how much changes, up to 1."}}),
       .handle = [&](const HttpRequest& request) { return draw(api, request, /*is_edit=*/true); }},
      {.method = Method::Get,
       .path = "/v1/models",
       .summary = "The models.",
       .handle = [&](const HttpRequest&) { return HttpResponse::json(models(api.catalog)); }},
  };
}

}  // namespace sfumato::server
