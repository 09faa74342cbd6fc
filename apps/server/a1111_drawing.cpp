// txt2img and img2img. What a request leaves out is the model's default, as on the command line.

#include <algorithm>

#include "api.h"
#include "pictures.h"
#include "request_limits.h"
#include "sfumato/core/strings.h"
#include "sfumato/diffusion/samplers/labels.h"

namespace sfumato::server {
namespace {

using enum Field::Type;

constexpr double kStrength = 0.75;
constexpr double kEnlargement = 2;

std::vector<Field> with_common_fields(std::vector<Field> fields) {
  fields.insert(
      fields.begin(),
      {{"prompt", Text, "With weights, schedules and <lora:name:weight> tags."},
       {"negative_prompt", Text, "What to avoid."},
       {"seed", Integer, "Image k has this seed + k; -1 is random."},
       {"steps", Integer, "Sampling steps."},
       {"cfg_scale", Number, "The guidance scale."},
       {"width", Integer, "In pixels."},
       {"height", Integer, "In pixels."},
       {"sampler_name", Text, "One of /sdapi/v1/samplers, by its name or an alias."},
       {"sampler_index", Text, "The older name of sampler_name."},
       {"scheduler", Text, "One of /sdapi/v1/schedulers."},
       {"batch_size", Integer, "Images to sample at once."},
       {"n_iter", Integer, "Batches."},
       {"denoising_strength", Number, "How much img2img, or the second pass, changes."},
       {"refiner_checkpoint", Text, "A model that does the last steps."},
       {"refiner_switch_at", Number, "Where it takes over, from 0 to 1."},
       {"override_settings", Object, "sd_model_checkpoint, sd_vae, CLIP_stop_at_last_layers."},
       {"override_settings_restore_afterwards", Boolean, "If false, they stay selected."},
       {"alwayson_scripts", Object, "controlnet.args: image, model, weight, module (none, canny)."},
       {"send_images", Boolean, "Whether the reply holds the images. True by default."},
       {"save_images", Boolean, "Whether they go to the gallery. False by default."},
       {"tiling", Boolean, "Refused if true."},
       {"restore_faces", Boolean, "Refused if true."},
       {"subseed_strength", Number, "Refused unless 0."},
       {"styles", Texts, "Refused unless empty."},
       {"script_name", Text, "Refused unless empty."}});
  return fields;
}

/// Clients send "" and "None" for what they do not use.
std::optional<std::string> named(const Config& fields, std::string_view key) {
  std::optional<std::string> name = fields.find<std::string>(key);
  if (name && (name->empty() || ascii_lower(*name) == "none")) name.reset();
  return name;
}

/// The label that an alias stands for. Other text stays as it is.
std::string without_alias(const std::string& text) {
  const std::string lower = ascii_lower(text);
  for (const std::string_view name : sampler_names()) {
    const SamplerKind kind = parse_sampler(name);
    if (std::ranges::count(a1111_aliases(kind), lower) > 0) return std::string(label_of(kind));
  }
  return text;
}

void read_sampler(const Config& fields, Request& request) {
  const char* key = named(fields, "sampler_name") ? "sampler_name" : "sampler_index";
  const std::optional<std::string> name = named(fields, key);
  std::string type = ascii_lower(named(fields, "scheduler").value_or("automatic"));
  if (type == "normal") type = "uniform";  // ComfyUI's word, which SillyTavern starts with.
  const LabelledSampler sampler(without_alias(name.value_or("")), type);
  if (name && !sampler.kind) fields.invalid(key, "one of /sdapi/v1/samplers");
  if (!sampler.schedule) fields.invalid("scheduler", "one of /sdapi/v1/schedulers");
  request.sampler = sampler.kind;
  if (name || type != "automatic") request.schedule = sampler.schedule;
}

void read_controls(const Config& scripts, const Catalog& catalog, Order& order) {
  for (const std::string& name : scripts.keys()) {
    if (ascii_lower(name) != "controlnet") {
      order.notices.push_back(fmt::format("The script {:?} is not here, and had no effect.", name));
      continue;
    }
    for (const Config& unit : scripts.object(name).objects("args")) {
      const std::optional<std::string> model = named(unit, "model");
      if (!model || !unit.get("enabled", true)) continue;
      unit.expect("module", {"none", "None", "canny"});
      unit.expect("control_mode", {0, "Balanced"});
      unit.expect_defaults({{"guidance_start", 0}, {"guidance_end", 1}, {"mask", ""}});
      const char* picture = unit.has("input_image") ? "input_image" : "image";
      order.add_control(catalog, *model, unit.get<std::string>(picture, ""),
                        unit.get("weight", 1.0), named(unit, "module").has_value());
    }
  }
}

void read_common(const Config& fields, const Catalog& catalog, Order& order) {
  fields.expect_defaults({{"tiling", false},
                          {"restore_faces", false},
                          {"subseed_strength", 0},
                          {"styles", std::vector<std::string>()},
                          {"script_name", ""}});
  Request& request = order.request;
  request.prompt = fields.get<std::string>("prompt", "");
  request.negative = fields.find<std::string>("negative_prompt");
  if (request.negative == "") request.negative.reset();
  request.seed = fields.find<int64_t>("seed");
  if (request.seed == -1) request.seed.reset();
  request.steps = fields.find<int>("steps");
  request.guidance = fields.find<double>("cfg_scale");
  request.size = size_in(fields);
  read_sampler(fields, request);
  for (const char* key : {"batch_size", "n_iter"}) {
    check_range(key, fields.find<int>(key), 1, kMaxImages);
  }
  request.batch = fields.get("batch_size", 1);
  request.count = request.batch * fields.get("n_iter", 1);
  if (const auto refiner = named(fields, "refiner_checkpoint")) {
    order.files.refiner = catalog.find(Catalog::Kind::Model, *refiner);
    request.refiner.start = fields.find<double>("refiner_switch_at");
  }
  order.is_sent = fields.get("send_images", true);
  order.is_kept = fields.get("save_images", false);
}

/// A1111's width and height are the first pass's, and ours the result's.
void read_second_pass(const Config& fields, Order& order) {
  if (!fields.get("enable_hr", false)) return;
  if (!fields.get<std::string>("hr_upscaler", "Latent").starts_with("Latent")) {
    fields.invalid("hr_upscaler", "one of /sdapi/v1/latent-upscale-modes");
  }
  fields.expect_defaults({{"hr_prompt", ""}, {"hr_negative_prompt", ""}});
  fields.expect("hr_checkpoint_name", {"", "Use same checkpoint"});
  fields.expect("hr_sampler_name", {"", "Use same sampler"});
  Request& request = order.request;
  auto& [scale, steps, strength] = request.high_resolution;
  const ImageSize wanted = {fields.get("hr_resize_x", 0), fields.get("hr_resize_y", 0)};
  scale = fields.get("hr_scale", kEnlargement);
  if (wanted != ImageSize()) {
    require(request.size.has_value(), "hr_resize_x and hr_resize_y need width and height");
    scale =
        std::max(static_cast<double>(wanted.width) / static_cast<double>(request.size->width),
                 static_cast<double>(wanted.height) / static_cast<double>(request.size->height));
  }
  check_range("hr_scale", scale, 1.0, HighResolution::kMaxScale);
  if (wanted.width > 0 && wanted.height > 0) {
    request.size = wanted;
  } else if (request.size) {
    request.size = scaled_size(*request.size, *scale);
  }
  if (const int own = fields.get("hr_second_pass_steps", 0); own != 0) steps = own;
  strength = fields.find<double>("denoising_strength");
}

/// White is repainted; but in a mask that has any transparency, what is opaque.
Mask read_mask(const Config& fields) {
  const std::string bytes = from_base64(fields.get<std::string>("mask"), "mask");
  std::optional<Mask> mask = opacity_in(bytes, "mask");
  if (!mask) mask = mask_in(bytes, "mask");
  return fields.get("inpainting_mask_invert", false) ? inverted(*std::move(mask))
                                                     : *std::move(mask);
}

void read_pictures(const Config& fields, Order& order) {
  Request& request = order.request;
  Edit& edit = request.edit;
  const auto images = fields.get<std::vector<std::string>>("init_images");
  require(images.size() == 1, "init_images holds {} images, but a request edits one",
          images.size());
  Image image = image_in(from_base64(images[0], "init_images"), "init_images");
  edit.strength = fields.get("denoising_strength", kStrength);

  std::optional<Mask> mask;
  if (named(fields, "mask")) {
    mask = read_mask(fields);
    edit.mask_blur = fields.find<double>("mask_blur");
    edit.area = fields.get("inpaint_full_res", true) ? InpaintArea::Masked : InpaintArea::Whole;
    if (fields.get("inpainting_fill", 1) != 1 && edit.strength < 1) {
      order.notices.emplace_back(
          "The masked part starts from the original, as with inpainting_fill 1: a "
          "denoising_strength of 1 leaves nothing of it.");
    }
  }
  if (edit.area == InpaintArea::Masked) {
    edit.padding = fields.get("inpaint_full_res_padding", 0);
    edit.inpaint_size = std::exchange(request.size, std::nullopt);
  } else if (const auto& size = request.size;
             size && size->width * image.height != size->height * image.width) {
    fields.expect("resize_mode", {0, 1});
    if (fields.get("resize_mode", 0) == 0) {
      image = resize(image, *size);
      if (mask) mask = resize(*mask, *size);
    }
  }
  edit.image = std::make_shared<Image>(std::move(image));
  if (mask) edit.mask = std::make_shared<Mask>(*std::move(mask));
}

Json info_of(const Generation::Report& report) {
  using Drawn = Generation::Drawn;
  Json::Members info = {{"all_seeds", Json::list(report.images, &Drawn::seed)},
                        {"infotexts", Json::list(report.images, &Drawn::parameters)},
                        {"notices", report.notices}};
  if (!report.settings) return Json::object(info);
  const Settings& settings = *report.settings;
  const auto each = [&](const std::string& text) {
    return std::vector(report.images.size(), text);
  };
  info.insert(info.end(), {{"prompt", settings.prompt},
                           {"all_prompts", each(settings.prompt)},
                           {"negative_prompt", settings.negative.value_or("")},
                           {"all_negative_prompts", each(settings.negative.value_or(""))},
                           {"seed", settings.seed},
                           {"width", settings.stated_size().width},
                           {"height", settings.stated_size().height},
                           {"sampler_name", label_of(settings.sampler.kind())},
                           {"cfg_scale", settings.guidance},
                           {"steps", settings.steps},
                           {"sd_model_name", report.model},
                           {"index_of_first_image", 0}});
  return Json::object(info);
}

/// The request's plain fields, without its pictures.
Config echo_of(const Config& fields) {
  Config echo = fields;
  for (const char* key : {"init_images", "mask", "alwayson_scripts"}) {
    if (echo.has(key)) echo.set(key, nullptr);
  }
  return echo;
}

HttpResponse draw(Api& api, const HttpRequest& request, void (*read_own)(const Config&, Order&)) {
  const Config& fields = request.fields;
  const auto read = [&] {
    const Selection selection =
        with_a1111_options(api.selection(), fields.object("override_settings"));
    Order order = api.order_for(selection);
    read_common(fields, api.catalog, order);
    read_own(fields, order);
    read_controls(fields.object("alwayson_scripts"), api.catalog, order);
    if (!fields.get("override_settings_restore_afterwards", true)) api.select(selection);
    return order;
  };
  const Generation::Report report = api.draw(read, request);
  std::vector<Json> images;
  for (const Generation::Drawn& image : report.images) {
    if (image.file) images.push_back(json_base64(*image.file));
  }
  return timed_reply(
      Json::object(
          {{"images", images}, {"parameters", echo_of(fields)}, {"info", info_of(report).text()}}),
      report);
}

}  // namespace

Routes a1111_drawing_routes(Api& api) {
  return {
      {.method = Method::Post,
       .path = "/sdapi/v1/txt2img",
       .summary = "Draws from text: {images in base64, parameters, info as a JSON string}.",
       .body = Body::Json,
       .fields = with_common_fields(
           {{"enable_hr", Boolean, "Whether a second pass enlarges the picture."},
            {"hr_scale", Number, "By how much."},
            {"hr_resize_x", Integer, "Or to what width."},
            {"hr_resize_y", Integer, "Or to what height."},
            {"hr_upscaler", Text, "One of /sdapi/v1/latent-upscale-modes."},
            {"hr_second_pass_steps", Integer, "0 for as many as the first."},
            {"hr_prompt", Text, "Refused unless empty."},
            {"hr_negative_prompt", Text, "Refused unless empty."},
            {"hr_checkpoint_name", Text, "Refused unless empty."},
            {"hr_sampler_name", Text, "Refused unless empty."}}),
       .handle = [&](const HttpRequest& request) { return draw(api, request, read_second_pass); }},
      {.method = Method::Post,
       .path = "/sdapi/v1/img2img",
       .summary = "Edits a picture, and answers as txt2img does.",
       .body = Body::Json,
       .fields = with_common_fields(
           {{"init_images", Texts, "One picture, in base64 or as a data URL."},
            {"resize_mode", Integer, "For another shape: 0 stretches, 1 crops."},
            {"mask", Text, "White is repainted; or, if it has transparency, what is opaque."},
            {"mask_blur", Number, "Softens the seam outside the mask, in pixels."},
            {"inpainting_mask_invert", Boolean, "Repaints the rest instead."},
            {"inpainting_fill", Integer, "Always drawn as 1: from the original."},
            {"inpaint_full_res", Boolean, "Zooms in on the mask, at width x height. The default."},
            {"inpaint_full_res_padding", Integer, "Pixels around the mask to zoom in on."}}),
       .handle = [&](const HttpRequest& request) { return draw(api, request, read_pictures); }},
  };
}

}  // namespace sfumato::server
