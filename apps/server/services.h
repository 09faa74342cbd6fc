#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "catalog.h"
#include "sfumato/diffusion/model_source.h"
#include "task.h"

namespace sfumato::server {

/// What the gallery and the training routes need of the server. It outlives every handler's call
/// and every turn.
struct Services {
  const Catalog& catalog;

  /// Where the server keeps what users make. It is a served folder too, so a file that is put in
  /// `data / Catalog::folder_name(kind)` can be used at once.
  std::filesystem::path data;

  std::optional<int64_t> max_memory;  ///< For the whole process, in bytes.

  /// Opens a model of the catalog as the jobs do; the current one if `name` is empty.
  std::function<ModelSource(std::string_view name)> open_model;

  /// Queues `work` to run alone on the engine's thread, with all that was warm given back first.
  /// Cancelling the task, or stopping the server, makes `check_interrupt` throw in it, and the
  /// server waits for it to return. Throws a 429 if the queue is full.
  std::function<std::shared_ptr<Task>(std::function<void()> work)> take_turn;

  /// Set before the server listens. It stores an image and gives its URL, on the engine's thread;
  /// if it throws, the job fails.
  std::function<std::string(std::string_view png, std::string_view prompt)> keep_image;
};

}  // namespace sfumato::server
