#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "console.h"
#include "parser.h"
#include "sfumato/diffusion/model.h"
#include "sfumato/diffusion/request.h"

namespace sfumato::cli {

/// The files that the options of an edit name.
struct EditFiles {
  struct Control {
    std::string model;
    std::filesystem::path image;
  };

  std::filesystem::path image, mask, depth;
  std::vector<Control> controls;  ///< One for each of the edit's.
  std::optional<std::string> refiner;
};

/// For each picture that is named, the request gets an empty one, which is enough for its `check`.
void add_edit_options(Parser& parser, Request& request, EditFiles& files);

/// Replaces those with the files' pixels. One that no plan could fit is refused by its header.
void read_pictures(const EditFiles& files, Edit& edit, std::optional<int64_t> max_memory);

/// Fetches and opens the ControlNets. One that is named twice is opened once.
void open_controls(const EditFiles& files, const ModelConfig& model, bool dry_run, Console& console,
                   Edit& edit);

}  // namespace sfumato::cli
