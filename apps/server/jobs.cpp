// Our own API, which the studio uses: a job is submitted, followed and cancelled by its id.

#include <algorithm>
#include <deque>
#include <random>

#include "api.h"
#include "pictures.h"
#include "request_limits.h"
#include "sfumato/diffusion/repetition.h"
#include "sfumato/formats/image_text.h"

namespace sfumato::server {
namespace {

using enum Field::Type;
using Kind = Catalog::Kind;

/// Of those that have ended.
constexpr size_t kRememberedJobs = 256;

class JobList {
 public:
  /// Gives its id, which nobody else can guess.
  std::string add(std::shared_ptr<Generation> generation) {
    const std::scoped_lock lock(mutex_);
    std::string id = fmt::format("{:08x}{:08x}{:08x}", random_(), random_(), random_());
    jobs_.push_back({id, std::move(generation)});
    const auto has_ended = [](const Job& job) { return job.generation->has_ended(); };
    while (std::ranges::count_if(jobs_, has_ended) > std::ptrdiff_t{kRememberedJobs}) {
      jobs_.erase(std::ranges::find_if(jobs_, has_ended));
    }
    return id;
  }

  std::shared_ptr<Generation> find(const std::string& id) const {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(jobs_, id, &Job::id);
    if (found == jobs_.end()) throw HttpError(Status::NotFound, "there is no such job");
    return found->generation;
  }

 private:
  struct Job {
    std::string id;
    std::shared_ptr<Generation> generation;
  };

  mutable std::mutex mutex_;
  std::random_device random_;
  std::deque<Job> jobs_;
};

std::vector<Field> job_fields() {
  return {{"prompt", Text, "With weights, schedules and <lora:name:weight> tags."},
          {"negative", Text, "What to avoid."},
          {"model", Text, "By default, the selected one."},
          {"vae", Text, "In place of the model's own."},
          {"width", Integer, "Of the result, in pixels."},
          {"height", Integer, "Of the result, in pixels."},
          {"steps", Integer, "Sampling steps."},
          {"cfg", Number, "The guidance scale."},
          {"sampler", Text, "One of /api/catalog's."},
          {"schedule", Text, "One of /api/catalog's."},
          {"seed", Integer, "Image k has this seed + k. Random by default."},
          {"count", Integer, "Images to make."},
          {"batch", Integer, "Images to sample at once."},
          {"clip_skip", Integer, "The text encoder's layer, from 1 for the last."},
          {"emphasis", Text, "original, no-norm or none."},
          {"loras", Objects, "Each {name, weight}."},
          {"image", Text, "The picture to start from, in base64 or as a data URL."},
          {"mask", Text, "White where it is repainted."},
          {"strength", Number, "How much of it changes, up to 1."},
          {"extend", Integers, "Pixels to paint beyond its left, top, right and bottom."},
          {"mask_blur", Number, "Softens the seam outside the mask, in pixels."},
          {"inpaint", Text, "whole, or masked to zoom in on the mask."},
          {"inpaint_padding", Integer, "Pixels around the mask to zoom in on."},
          {"hires", Number, "Draws so many times smaller first."},
          {"hires_steps", Integer, "Of the second pass."},
          {"hires_strength", Number, "Of the second pass."},
          {"controls", Objects, "Each {model, image, weight, canny}."}};
}

template <class Parse>
auto parsed(const Config& fields, std::string_view key, const Parse& parse) {
  const std::optional<std::string> text = fields.find<std::string>(key);
  return text ? std::optional(parse(*text)) : std::nullopt;
}

Edit read_edit(const Config& fields) {
  Edit edit = {.strength = fields.find<double>("strength"),
               .mask_blur = fields.find<double>("mask_blur"),
               .area = parsed(fields, "inpaint", parse_inpaint_area),
               .padding = fields.find<int>("inpaint_padding")};
  if (const auto text = fields.find<std::string>("image")) {
    edit.image = std::make_shared<Image>(image_in(from_base64(*text, "image"), "image"));
  }
  if (const auto text = fields.find<std::string>("mask")) {
    edit.mask = std::make_shared<Mask>(mask_in(from_base64(*text, "mask"), "mask"));
  }
  if (const auto sides = fields.find<std::vector<int64_t>>("extend")) {
    if (sides->size() != 4) fields.invalid("extend", "[left, top, right, bottom]");
    edit.extend = {sides->at(0), sides->at(1), sides->at(2), sides->at(3)};
  }
  return edit;
}

Order read_order(const Api& api, const Config& fields) {
  Order order = api.order_for({fields.get("model", api.selection().model),
                               fields.find<std::string>("vae"), fields.find<int>("clip_skip")});
  order.is_sent = false;
  order.is_kept = true;
  Request& request = order.request;
  request.prompt = fields.get<std::string>("prompt");
  request.negative = fields.find<std::string>("negative");
  request.prompt_options.emphasis = parsed(fields, "emphasis", parse_emphasis);
  request.size = size_in(fields);
  request.steps = fields.find<int>("steps");
  request.guidance = fields.find<double>("cfg");
  request.sampler = parsed(fields, "sampler", parse_sampler);
  request.schedule = parsed(fields, "schedule", parse_schedule);
  request.seed = fields.find<int64_t>("seed");
  request.count = fields.find<int>("count");
  request.batch = fields.get("batch", 1);
  request.high_resolution = {fields.find<double>("hires"), fields.find<int>("hires_steps"),
                             fields.find<double>("hires_strength")};
  request.edit = read_edit(fields);
  for (const Config& lora : fields.objects("loras")) {
    order.add_adapter(api.catalog, lora.get<std::string>("name"), lora.get("weight", 1.0));
  }
  for (const Config& control : fields.objects("controls")) {
    order.add_control(api.catalog, control.get<std::string>("model"),
                      control.get<std::string>("image", ""), control.get("weight", 1.0),
                      control.get("canny", false));
  }
  return order;
}

Json describe(const Api& api, const std::string& id, const std::shared_ptr<Generation>& job) {
  constexpr const char* kStages[] = {"prompt", "loading", "encoding", "sampling", "decoding"};
  const Task::State state = job->state();  // First, so that a job that is done has all its images.
  const Generation::Report report = job->report();
  const Progress progress = report.progress.value_or(Progress());
  const bool is_running = state == Task::State::Running && report.progress;
  const std::vector<std::shared_ptr<Task>> tasks = api.engine.tasks();
  const auto place = std::ranges::find(tasks, std::shared_ptr<Task>(job));
  const Json images = Json::list(report.images, [](const Generation::Drawn& image) {
    return Json::object(
        {{"url", image.url}, {"seed", image.seed}, {"parameters", image.parameters}});
  });
  return Json::object(
      {{"id", id},
       {"state", name_of(state)},
       {"ahead", state == Task::State::Queued && place != tasks.end() ? place - tasks.begin() : 0},
       {"stage", is_running ? Json(kStages[static_cast<size_t>(progress.stage)]) : Json()},
       {"step", progress.step},
       {"steps", progress.steps},
       {"fraction", state == Task::State::Done ? 1 : progress.fraction},
       {"seconds_left", is_running ? report.seconds_left() : std::nullopt},
       {"preview", report.preview && is_running
                       ? Json(fmt::format("/api/jobs/{}/preview?n={}", id, report.previews))
                       : Json()},
       {"images", images},
       {"notices", report.notices},
       {"error", state == Task::State::Failed ? Json(job->error()) : Json()}});
}

Json catalog(const Api& api) {
  const auto names = [&](Kind kind) {
    return Json::list(api.catalog.list(kind), &Catalog::Entry::name);
  };
  const auto labelled = [](const std::vector<std::string_view>& all, const auto& parse) {
    return Json::list(all, [&](std::string_view name) {
      return Json::object({{"name", name}, {"label", label_of(parse(name))}});
    });
  };
  return Json::object({{"model", api.selection().model},
                       {"models", names(Kind::Model)},
                       {"loras", names(Kind::Adapter)},
                       {"embeddings", names(Kind::Embedding)},
                       {"vaes", names(Kind::Vae)},
                       {"controlnets", names(Kind::ControlNet)},
                       {"samplers", labelled(sampler_names(), parse_sampler)},
                       {"schedules", labelled(schedule_names(), parse_schedule)},
                       {"limits", Json::object({{"body_bytes", kMaxBodyBytes},
                                                {"pixels", kMaxDrawnPixels},
                                                {"picture_pixels", kMaxPicturePixels},
                                                {"steps", kMaxSteps},
                                                {"count", kMaxImages},
                                                {"queue", api.engine.capacity()}})}});
}

Json defaults(const Api& api, const HttpRequest& request) {
  const std::string asked = request.text("model");
  const Catalog::Entry model =
      api.catalog.find(Kind::Model, asked.empty() ? api.selection().model : asked);
  const ModelConfig config = api.opener.config(model);
  const Settings settings = Settings::resolve({}, config);
  return Json::object({{"model", model.name},
                       {"family", name_of(config.family.kind)},
                       {"width", settings.size.width},
                       {"height", settings.size.height},
                       {"steps", settings.steps},
                       {"cfg", settings.guidance},
                       {"sampler", name_of(settings.sampler.kind())},
                       {"schedule", name_of(settings.sampler.schedule())},
                       {"needs_mask", config.extra_input == ExtraInput::MaskedImage}});
}

/// The fields of a job that would draw the image again.
Json stored_fields(const Catalog& catalog, const std::string& text) {
  const Parameters stored = Parameters::parse(text);
  Request request;
  read_stored_settings(stored, request);
  Json::Members fields = {{"prompt", stored.prompt}};
  const auto add = [&](const char* key, const auto& value) {
    if (value) fields.emplace_back(key, *value);
  };
  const auto add_name = [&](const char* key, Kind kind, const std::optional<std::string>& name) {
    try {
      if (name) fields.emplace_back(key, catalog.find(kind, *name).name);
    } catch (const Error&) {
      fields.emplace_back(key, name);  // The page can then say what is missing.
    }
  };
  add_name("model", Kind::Model, stored.find("Model"));
  add_name("vae", Kind::Vae, stored.find("VAE"));
  add("negative", request.negative);
  if (request.size) fields.emplace_back("width", request.size->width);
  if (request.size) fields.emplace_back("height", request.size->height);
  add("steps", request.steps);
  add("cfg", request.guidance);
  if (request.sampler) fields.emplace_back("sampler", name_of(*request.sampler));
  if (request.schedule) fields.emplace_back("schedule", name_of(*request.schedule));
  add("seed", request.seed);
  const auto& [clip_skip, emphasis] = request.prompt_options;
  add("clip_skip", clip_skip);
  if (emphasis) fields.emplace_back("emphasis", label_of(*emphasis));
  add("hires", request.high_resolution.scale);
  add("hires_steps", request.high_resolution.steps);
  add("hires_strength", request.high_resolution.strength);
  return Json::object(fields);
}

}  // namespace

Routes job_routes(Api& api) {
  const auto jobs = std::make_shared<JobList>();
  const auto submit = [&api, jobs](const HttpRequest& request) {
    const std::shared_ptr<Generation> job =
        api.submit([&] { return read_order(api, request.fields); });
    return HttpResponse::json(describe(api, jobs->add(job), job), Status::Accepted);
  };
  const auto follow = [&api, jobs](const HttpRequest& request) {
    const std::string& id = request.parameters.at("id");
    return HttpResponse::json(describe(api, id, jobs->find(id)));
  };
  const auto cancel = [jobs, follow](const HttpRequest& request) {
    jobs->find(request.parameters.at("id"))->cancel();
    return follow(request);
  };
  const auto preview = [jobs](const HttpRequest& request) -> HttpResponse {
    const auto image = jobs->find(request.parameters.at("id"))->report().preview;
    if (!image) return {"image/png", "", Status::NoContent};
    return {"image/png", encode_image(*image, ImageFormat::Png)};
  };
  const auto parameters = [&api](const HttpRequest& request) {
    const auto text = request.fields.get<std::string>("text");
    require(text.size() <= kMaxImageTextBytes, "the text is longer than any that an image stores");
    return HttpResponse::json(stored_fields(api.catalog, text));
  };
  return {
      {.method = Method::Get,
       .path = "/api/catalog",
       .summary = "All that a job may name, and the limits.",
       .handle = [&](const HttpRequest&) { return HttpResponse::json(catalog(api)); }},
      {.method = Method::Get,
       .path = "/api/defaults",
       .summary = "The settings that suit a model.",
       .query = {{"model", Text, "By default, the selected one."}},
       .handle =
           [&](const HttpRequest& request) { return HttpResponse::json(defaults(api, request)); }},
      {.method = Method::Post,
       .path = "/api/parameters",
       .summary = "The fields of a job, from the text that an image stores.",
       .body = Body::Json,
       .fields = {{"text", Text, "In A1111's format."}},
       .handle = parameters},
      {.method = Method::Post,
       .path = "/api/jobs",
       .summary = "Queues a job, whose images go to the gallery, and gives its state at once.",
       .body = Body::Json,
       .fields = job_fields(),
       .handle = submit},
      {.method = Method::Get,
       .path = "/api/jobs/{id}",
       .summary = "{id, state, ahead, stage, step, steps, fraction, seconds_left, preview, "
                  "images: [{url, seed, parameters}], notices, error}",
       .handle = follow},
      {.method = Method::Delete,
       .path = "/api/jobs/{id}",
       .summary = "Cancels a job, and gives its state.",
       .handle = cancel},
      {.method = Method::Get,
       .path = "/api/jobs/{id}/preview",
       .summary = "The picture so far, with a pixel for each latent position; else 204.",
       .reply_type = "image/png",
       .handle = preview},
  };
}

}  // namespace sfumato::server
