// The rest of /sdapi/v1: lists, options, progress and interruption.

#include "api.h"
#include "pictures.h"
#include "sfumato/core/strings.h"
#include "sfumato/formats/image_text.h"

namespace sfumato::server {
namespace {

using enum Field::Type;
using Entry = Catalog::Entry;
using Kind = Catalog::Kind;

constexpr const char* kModel = "sd_model_checkpoint";
constexpr const char* kVae = "sd_vae";
constexpr const char* kClipSkip = "CLIP_stop_at_last_layers";

const Json kNothing = Json::raw("{}");

/// The oldest that runs. Training is none, and no client of this API may stop it.
std::shared_ptr<Generation> current(const Engine& engine) {
  for (const std::shared_ptr<Task>& task : engine.tasks()) {
    if (task->state() == Task::State::Running && !task->is_cancelled()) {
      return std::dynamic_pointer_cast<Generation>(task);
    }
  }
  return nullptr;
}

Json options(const Api& api) {
  const Selection selection = api.selection();
  return Json::object({{kModel, selection.model},
                       {kVae, selection.vae.value_or("Automatic")},
                       {kClipSkip, selection.clip_skip.value_or(1)},
                       {"samples_format", "png"}});
}

Json progress(const Api& api, bool with_image) {
  const std::shared_ptr<Generation> generation = current(api.engine);
  const Generation::Report report = generation ? generation->report() : Generation::Report();
  const Progress done = report.progress.value_or(Progress());
  const Json state = Json::object({{"skipped", false},
                                   {"interrupted", false},
                                   {"job", generation ? "generation" : ""},
                                   {"job_count", generation ? 1 : 0},
                                   {"job_no", 0},
                                   {"sampling_step", done.step},
                                   {"sampling_steps", done.steps}});
  const Json image = with_image && report.preview
                         ? json_base64(encode_image(*report.preview, ImageFormat::Png))
                         : Json();
  return Json::object({{"progress", done.fraction},
                       {"eta_relative", report.seconds_left().value_or(0)},
                       {"state", state},
                       {"current_image", image},
                       {"textinfo", nullptr}});
}

Json png_info(const Config& fields) {
  const std::optional<std::string> text =
      parameters_in(from_base64(fields.get<std::string>("image"), "image"));
  if (!text) return Json::object({{"info", ""}, {"items", kNothing}, {"parameters", kNothing}});
  const Parameters stored = Parameters::parse(*text);
  Json::Members parameters = {{"Prompt", stored.prompt},
                              {"Negative prompt", stored.negative.value_or("")}};
  parameters.insert(parameters.end(), stored.settings.begin(), stored.settings.end());
  return Json::object({{"info", text},
                       {"items", Json::object({{"parameters", text}})},
                       {"parameters", Json::object(parameters)}});
}

// Where A1111 gives a path, these give the file's name, which tells nothing of the owner's folders.

Json describe_model(const Entry& entry) {
  return Json::object({{"title", entry.name},
                       {"model_name", entry.name},
                       {"filename", entry.path.filename().string()},
                       {"hash", nullptr},
                       {"sha256", nullptr},
                       {"config", nullptr}});
}

Json describe_adapter(const Entry& entry) {
  return Json::object({{"name", entry.name},
                       {"alias", entry.name},
                       {"path", entry.path.filename().string()},
                       {"metadata", kNothing}});
}

Json embeddings(const Catalog& catalog) {
  Json::Members loaded;
  for (const Entry& entry : catalog.list(Kind::Embedding))
    loaded.emplace_back(entry.name, kNothing);
  return Json::object({{"loaded", Json::object(loaded)}, {"skipped", kNothing}});
}

Json samplers() {
  return Json::list(sampler_names(), [](std::string_view name) {
    const SamplerKind kind = parse_sampler(name);
    return Json::object(
        {{"name", label_of(kind)}, {"aliases", a1111_aliases(kind)}, {"options", kNothing}});
  });
}

Json schedulers() {
  std::vector<Json> all = {Json::object({{"name", "automatic"}, {"label", "Automatic"}})};
  for (const std::string_view name : schedule_names()) {
    all.push_back(Json::object({{"name", name}, {"label", label_of(parse_schedule(name))}}));
  }
  return all;
}

Route plain(Method method, std::string_view path, std::string_view summary,
            std::function<Json()> answer) {
  return {.method = method,
          .path = path,
          .summary = summary,
          .handle = [answer = std::move(answer)](const HttpRequest&) {
            return HttpResponse::json(answer());
          }};
}

}  // namespace

Selection with_a1111_options(Selection selection, const Config& options) {
  if (const auto model = options.get<std::string>(kModel, ""); !model.empty()) {
    selection.model = model;
  }
  if (const auto vae = options.find<std::string>(kVae)) {
    const bool is_own = vae->empty() || vae == "Automatic" || vae == "None";
    selection.vae = is_own ? std::nullopt : vae;
  }
  // Clients send A1111's default of 1 to models of any family, and mean the model's own layer.
  if (const auto skip = options.find<int>(kClipSkip)) {
    selection.clip_skip = skip == 1 ? std::nullopt : skip;
  }
  return selection;
}

std::vector<std::string_view> a1111_aliases(SamplerKind sampler) {
  constexpr std::pair<SamplerKind, std::string_view> kAliases[] = {
      {SamplerKind::Euler, "k_euler"},
      {SamplerKind::EulerAncestral, "k_euler_a"},
      {SamplerKind::EulerAncestral, "k_euler_ancestral"},
      {SamplerKind::Heun, "k_heun"},
      {SamplerKind::Dpm2m, "k_dpmpp_2m"},
      {SamplerKind::Dpm2mSde, "k_dpmpp_2m_sde"},
      {SamplerKind::Lcm, "k_lcm"}};
  std::vector<std::string_view> aliases = {name_of(sampler)};
  for (const auto& [kind, alias] : kAliases) {
    if (kind == sampler) aliases.push_back(alias);
  }
  return aliases;
}

Routes a1111_state_routes(Api& api) {
  using enum Method;
  const auto listing = [&](Kind kind, Json (*describe)(const Entry&)) {
    return [&api, kind, describe] { return Json::list(api.catalog.list(kind), describe); };
  };
  const auto fixed = [](const char* json) { return [json] { return Json::raw(json); }; };
  const auto interrupt = [&] {
    if (const auto generation = current(api.engine)) generation->cancel();
    return kNothing;
  };
  const auto controls = [&] {
    return Json::object(
        {{"model_list", Json::list(api.catalog.list(Kind::ControlNet), &Entry::name)}});
  };
  constexpr const char* kRefresh = "Does nothing: the folders are read at each request.";
  return {
      plain(Get, "/sdapi/v1/options", "What is selected.", [&] { return options(api); }),
      {.method = Post,
       .path = "/sdapi/v1/options",
       .summary = "Selects, for every client, what a request gets unless it says otherwise.",
       .body = Body::Json,
       .fields = {{kModel, Text, "One of /sdapi/v1/sd-models."},
                  {kVae, Text, "One of /sdapi/v1/sd-vae, or Automatic."},
                  {kClipSkip, Integer, "The text encoder's layer; 1 for the model's own."}},
       .handle =
           [&](const HttpRequest& request) {
             api.select(with_a1111_options(api.selection(), request.fields));
             return HttpResponse::json(nullptr);
           }},
      {.method = Get,
       .path = "/sdapi/v1/progress",
       .summary = "How far the running job is, with a preview of it in base64.",
       .query = {{"skip_current_image", Boolean, "Leaves the preview out."}},
       .handle =
           [&](const HttpRequest& request) {
             const std::string skip = ascii_lower(request.text("skip_current_image"));
             const bool with_image = skip.empty() || skip == "false" || skip == "0";
             return HttpResponse::json(progress(api, with_image));
           }},
      {.method = Post,
       .path = "/sdapi/v1/png-info",
       .summary = "The settings that a picture stores.",
       .body = Body::Json,
       .fields = {{"image", Text, "In base64 or as a data URL."}},
       .handle =
           [](const HttpRequest& request) { return HttpResponse::json(png_info(request.fields)); }},
      plain(Post, "/sdapi/v1/interrupt", "Stops the running job, which gives what it has finished.",
            interrupt),
      plain(Get, "/sdapi/v1/sd-models", "The models.", listing(Kind::Model, describe_model)),
      plain(Get, "/sdapi/v1/sd-vae", "The VAEs.", listing(Kind::Vae, describe_model)),
      plain(Get, "/sdapi/v1/loras", "The adapters.", listing(Kind::Adapter, describe_adapter)),
      plain(Get, "/sdapi/v1/embeddings", "The embeddings.",
            [&] { return embeddings(api.catalog); }),
      plain(Get, "/controlnet/model_list", "The ControlNets.", controls),
      plain(Get, "/sdapi/v1/samplers", "The samplers.", samplers),
      plain(Get, "/sdapi/v1/schedulers", "The schedules.", schedulers),
      plain(Get, "/sdapi/v1/upscalers", "The upscalers of pixels: none.", fixed("[]")),
      plain(Get, "/sdapi/v1/latent-upscale-modes", "How a second pass enlarges the latent.",
            fixed(R"json([{"name": "Latent"}, {"name": "Latent (bicubic)"}])json")),
      plain(Get, "/sdapi/v1/prompt-styles", "The styles: none.", fixed("[]")),
      plain(Get, "/sdapi/v1/scripts", "The scripts: none.",
            fixed(R"({"txt2img": [], "img2img": []})")),
      plain(Post, "/sdapi/v1/refresh-checkpoints", kRefresh, fixed("null")),
      plain(Post, "/sdapi/v1/refresh-loras", kRefresh, fixed("null")),
  };
}

}  // namespace sfumato::server
