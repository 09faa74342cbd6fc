#include "serve.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "../server/server.h"
#include "common.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/diffusion/parameters.h"

namespace sfumato::cli {
namespace {

namespace fs = std::filesystem;

sem_t stop_asked;
std::atomic<bool> is_stopping = false;

/// In place of the other commands' handler, which would interrupt whichever thread looked first.
void catch_signals_for_server() {
  sem_init(&stop_asked, 0, 0);
  const auto on_stop = [](int signal) {
    if (is_stopping.exchange(true)) std::_Exit(128 + signal);
    sem_post(&stop_asked);
  };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, on_stop) == SIG_IGN) std::signal(signal, SIG_IGN);  // As under nohup.
  }
}

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

fs::path default_data_folder() {
  if (const auto data = variable("XDG_DATA_HOME")) return fs::path(*data) / "sfumato";
  const auto home = variable("HOME");
  require(home.has_value(), "HOME is not set: pass --data");
  return fs::path(*home) / ".local/share/sfumato";
}

void add_options(Parser& parser, CommonOptions& common, server::ServerOptions& options) {
  parser.text({"--model", "MODEL", "Selected at first (default: the first served, or starter)"},
              common.model);
  add_override_options(parser, common);
  parser.add(
      {"--models", "DIR", "Models, with loras/, embeddings/, vae/ and controlnet/ beside them",
       Parser::Count::Repeated},
      [&](const std::string& text) {
        std::error_code missing;
        require(fs::is_directory(text, missing), "--models takes a folder, and {} is none", text);
        require(!fs::exists(fs::path(text) / "model_index.json", missing),
                "{} is one model: pass it to --model, or the folder above it to --models", text);
        options.folders.emplace_back(text);
      });
  parser.text({"--data", "DIR", "The gallery and training runs (default: ~/.local/share/sfumato)"},
              options.data);
  parser.text({"--host", "ADDRESS", "Any but the loopback needs a key (default: 127.0.0.1)"},
              options.host);
  parser.number<int>("--port", options.port, "0 takes any that is free (default: 7860)");
  parser.text({"--api-key", "KEY", "Required of every client (default: $SFUMATO_API_KEY)"},
              options.api_key);
  parser.number<int>("--queue", options.queue, "The most jobs that may wait (default: 32)");
  parser.number<int>("--batch", options.batch, "The most requests to sample at once (default: 4)");
  parser.parsed({"--precision", "NAME", "As for generate (default: auto)"}, options.precision,
                parse_precision);
  add_common_options(parser, common, options.max_memory);
}

std::string report_of(const server::Forecast& first, bool as_json) {
  if (!as_json) {
    return fmt::format("{}, about {} of memory for an image of {}", first.model,
                       format_bytes(first.peak_bytes), first.size);
  }
  return Config({{"model", first.model},
                 {"width", first.size.width},
                 {"height", first.size.height},
                 {"peak_bytes", first.peak_bytes}})
      .to_json();
}

}  // namespace

void serve(int argc, char** argv) {
  CommonOptions common;
  server::ServerOptions options = {.api_key = variable("SFUMATO_API_KEY")};
  Parser parser("serve", "Serves the web studio, and the APIs of A1111 and OpenAI.");
  add_options(parser, common, options);
  const auto check = [&] {
    options.check();
    if (options.data.empty()) options.data = default_data_folder();
    require(!common.model.empty() || !(common.family || common.prediction || common.vae),
            "--family, --prediction and --vae apply only with --model");
  };
  if (!parser.parse(argc, argv, check)) return;

  Console console(common.quiet);
  if (!common.model.empty()) {
    options.model = {short_model_name(common.model),
                     open_model(common, common.dry_run, console).path};
    options.overrides = {common.family, common.prediction};
    if (common.vae) options.overrides.vae = fetch_network(*common.vae, common.dry_run, console);
  }
  Console log(common.quiet);  // The engine's thread has one of its own.
  options.log = [&log](std::string_view line) { log.message(line); };
  if (common.dry_run) {
    console.result(report_of(server::forecast(options), common.json));
    return;
  }

  catch_signals_for_server();
  const server::Server server(options);
  console.result(common.json ? Config({{"url", server.url()}}).to_json() : server.url());
  console.message(fmt::format("Serving {}. Ctrl-C stops it.", server.model()));
  while (sem_wait(&stop_asked) != 0) {
  }
}

}  // namespace sfumato::cli
