#include "server.h"

#include <fcntl.h>

#include <numeric>

#include "api.h"
#include "http_server.h"
#include "openapi.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/core/version.h"
#include "sfumato/diffusion/job.h"
#include "sfumato/diffusion/model_folder.h"
#include "studio.h"

namespace sfumato::server {
namespace {

constexpr int kMaxQueue = 256;
constexpr int kMaxBatch = 32;

/// A request that waits for its images holds a thread. These are for all the others.
constexpr int kSpareThreads = 32;

constexpr Metrics::Name kTasks = {"sfumato_tasks", "Jobs that are running or waiting."};
constexpr Metrics::Name kResident = {"process_resident_memory_bytes", "Memory in use."};

Catalog catalog_of(const ServerOptions& options) {
  std::vector<std::filesystem::path> folders = options.folders;
  folders.push_back(options.data);
  std::vector<Catalog::Entry> models = {{"starter", resolve_model("starter")}};
  if (options.model) models.insert(models.begin(), *options.model);
  return {folders, models};
}

Catalog::Entry first_model(const ServerOptions& options, const Catalog& catalog) {
  if (options.model) return *options.model;
  // People's folders hold cut downloads and other architectures too.
  for (const Catalog::Entry& entry : Catalog(options.folders, {}).list(Catalog::Kind::Model)) {
    try {
      const Catalog::Entry model = catalog.find(Catalog::Kind::Model, entry.name);
      ModelConfig::from(ModelSource::open(model.path));
      return model;
    } catch (const Error& error) {
      options.log(fmt::format("Passing over {}: {}", entry.name, error.what()));
    }
  }
  return catalog.find(Catalog::Kind::Model, "starter");
}

/// In place of the pictures that an inpainting model, a refiner or a depth model cannot do without.
Edit stand_in_pictures(const ModelConfig& model, ImageSize size) {
  const auto pixels = static_cast<size_t>(size.width * size.height);
  Edit edit;
  if (model.extra_input == ExtraInput::MaskedImage || model.family.takes_aesthetic_score) {
    edit.image =
        std::make_shared<Image>(Image{size.width, size.height, std::vector<uint8_t>(3 * pixels)});
  }
  if (model.extra_input == ExtraInput::MaskedImage) {
    edit.mask =
        std::make_shared<Mask>(Mask{size.width, size.height, std::vector<uint8_t>(pixels, 255)});
  }
  if (model.extra_input == ExtraInput::Depth) {
    DepthMap ramp = {size.width, size.height, std::vector<float>(pixels)};
    std::iota(ramp.pixels.begin(), ramp.pixels.end(), 0.0F);
    edit.depth = std::make_shared<DepthMap>(std::move(ramp));
  }
  return edit;
}

}  // namespace

void ServerOptions::check() const {
  check_range("--port", std::optional(port), 0, 65535);
  check_range("--queue", std::optional(queue), 1, kMaxQueue);
  check_range("--batch", std::optional(batch), 1, kMaxBatch);
  require(api_key != "", "the API key is empty");
  require(api_key || is_loopback(host),
          "other machines could reach {:?}, so it needs a key: set SFUMATO_API_KEY or pass "
          "--api-key",
          host);
}

Forecast forecast(const ServerOptions& options) {
  options.check();
  const Catalog::Entry entry = first_model(options, catalog_of(options));
  const DiffusionModel model(ModelSource::open(entry.path, options.overrides));
  // A server that cannot fit this picture still starts, and may draw smaller ones.
  Request request = {.max_memory = options.max_memory,
                     .precision = options.precision,
                     .refuse_over_budget = false};
  const ImageSize size = Settings::resolve(request, model.config).size;
  request.edit = stand_in_pictures(model.config, size);
  const auto plans = std::make_shared<PlanStore>(PlanStore::warm([] { return false; }));
  return {entry.name, size, GenerationJob(model, request, plans).plan().peak_bytes};
}

struct Server::State {
  explicit State(const ServerOptions& options)
      : host(options.host),
        catalog(catalog_of(options)),
        model(first_model(options, catalog)),
        opener(model, options.overrides),
        services{.catalog = catalog,
                 .data = options.data,
                 .max_memory = options.max_memory,
                 .open_model = [this](std::string_view name) { return open(name); },
                 .take_turn = [this](auto work) { return engine.take_turn(std::move(work)); }},
        painter(services, opener, metrics, options.log),
        engine({static_cast<size_t>(options.queue), static_cast<size_t>(options.batch)}, painter),
        api(catalog, opener, engine,
            {.max_memory = options.max_memory, .precision = options.precision}) {
    api.select({model.name});
    const int threads = options.queue + options.batch + kSpareThreads;
    http.emplace(HttpServer::Options{options.host, options.port, threads}, routes(),
                 Guard(options.api_key), metrics);
  }

  /// First, so that the handlers that wait for a job can answer.
  ~State() { engine.stop(); }

  ModelSource open(std::string_view name) const {
    const std::string chosen = name.empty() ? api.selection().model : std::string(name);
    return opener.open({catalog.find(Catalog::Kind::Model, chosen)});
  }

  Routes routes() {
    const auto health = [](const HttpRequest&) {
      return HttpResponse::json(Json::object({{"status", "ok"}, {"version", version()}}));
    };
    const auto figures = [this](const HttpRequest&) -> HttpResponse {
      metrics.set(kTasks, static_cast<double>(engine.tasks().size()));
      metrics.set(kResident, static_cast<double>(resident_memory()));
      return {"text/plain; version=0.0.4; charset=utf-8", metrics.text()};
    };
    Routes all = {
        {.method = Method::Get,
         .path = "/health",
         .summary = "Answers while the server does, and needs no key.",
         .handle = health,
         .needs_key = false},
        {.method = Method::Get,
         .path = "/metrics",
         .summary = "Figures for Prometheus.",
         .reply_type = "text/plain",
         .handle = figures},
        {.method = Method::Get,
         .path = "/openapi.json",
         .summary = "This description.",
         .handle = [this](const HttpRequest&) { return HttpResponse::json(description); }}};
    for (Routes part : {a1111_drawing_routes(api), a1111_state_routes(api), openai_routes(api)}) {
      for (Route& route : part) route.ignores_unknown_fields = true;
      all.insert(all.end(), part.begin(), part.end());
    }
    for (const Routes& part : {job_routes(api), studio_routes(services)}) {
      all.insert(all.end(), part.begin(), part.end());
    }
    description = openapi_description(all);
    return all;
  }

  std::string host;
  Metrics metrics;
  Catalog catalog;
  Catalog::Entry model;
  ModelOpener opener;
  Services services;
  Painter painter;
  Engine engine;
  Api api;
  Json description;
  std::optional<HttpServer> http;
};

Server::Server(const ServerOptions& options) {
  options.check();
  try {
    check_writable_folder(options.data);  // Else a picture would be lost once it was drawn.
    make_folders(options.data);
    // A server knows only of its own pictures and turns, so it could delete a run that another
    // trains.
    const File& folder = locked_data_.emplace(options.data, O_RDONLY | O_DIRECTORY);
    require(folder.try_lock(), "another server is using {}", options.data.string());
  } catch (const Error& error) {
    fail("{}: pass another folder to --data", error.what());
  }
  state_ = std::make_unique<State>(options);
}

Server::~Server() = default;

std::string Server::url() const {
  const std::string& host = state_->host;
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return fmt::format("http://{}:{}", is_ipv6 ? '[' + host + ']' : host, state_->http->port());
}

std::string Server::model() const { return state_->api.selection().model; }

}  // namespace sfumato::server
