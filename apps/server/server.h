#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "catalog.h"
#include "sfumato/core/precision.h"
#include "sfumato/diffusion/model_source.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/image_size.h"

namespace sfumato::server {

struct ServerOptions {
  /// Throws on an address that others could reach without a key, and on what is out of range.
  void check() const;

  std::string host = "127.0.0.1";
  int port = 7860;  ///< A1111's, which its clients look for. 0 is any that is free.
  std::optional<std::string> api_key;

  /// Selected at first. By default the first in the folders that opens, or else the starter.
  std::optional<Catalog::Entry> model;
  ModelOverrides overrides;  ///< For that model.
  std::vector<std::filesystem::path> folders;
  std::filesystem::path data;

  std::optional<int64_t> max_memory;
  std::optional<Precision> precision;
  int queue = 32;
  int batch = 4;
  std::function<void(std::string_view line)> log;
};

/// A server's first picture, if it is drawn with the selected model's defaults.
struct Forecast {
  std::string model;
  ImageSize size;
  int64_t peak_bytes = 0;  ///< Above `max_memory` if the picture would be refused.
};

/// Plans it from shapes. It writes nothing, and does not listen.
Forecast forecast(const ServerOptions& options);

/// Serves while it lives. In the end it cancels all work, and lets a training run save its state.
class Server {
 public:
  explicit Server(const ServerOptions& options);
  ~Server();

  std::string url() const;

  /// The selected one's name.
  std::string model() const;

 private:
  struct State;
  std::optional<File> locked_data_;  ///< Outlives the state, whose training saves as it ends.
  std::unique_ptr<State> state_;
};

}  // namespace sfumato::server
