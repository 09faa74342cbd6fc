#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sfumato/formats/image_size.h"
#include "sfumato/train/data/findings.h"

namespace sfumato {

struct CaptionedImage {
  std::filesystem::path file;
  std::string name;  ///< The path from the data set's folder.
  std::string caption;
  int64_t repeats = 1;  ///< How often an epoch shows it.
  ImageSize size;       ///< Upright.
  std::string sha256;   ///< Of the file.
};

struct DatasetOptions {
  /// For images without a caption of their own. It goes before a kohya folder's class words.
  std::optional<std::string> fallback_caption;

  /// How to supply one, for the error if there is none.
  std::string fallback_option = "--instance-prompt";

  /// Folders inside the data that are no part of it, such as the output. They need not exist.
  std::vector<std::filesystem::path> excluded;

  ItemProgress progress;
};

/// Captioned images, each of which is known to decode.
struct Dataset {
  /// `data` is a folder, or a .jsonl or .csv file that lists images; docs/datasets.md has the
  /// layouts. One Error lists every bad image and caption. Stops at check_interrupt().
  static Dataset read(const std::filesystem::path& data, const DatasetOptions& options = {});

  std::vector<CaptionedImage> images;  ///< At least one, in the order of their names.
  std::vector<std::string> notes;      ///< For the user: what was left out, or taken to be meant.
};

}  // namespace sfumato
