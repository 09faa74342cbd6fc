#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "sfumato/train/data/findings.h"

namespace sfumato::ocr {

/// Pictures of words with their labels, as one LMDB or one label file holds them. Samples count
/// from 0, and any thread may ask.
class WordSet {
 public:
  WordSet() = default;
  WordSet(const WordSet&) = delete;
  WordSet& operator=(const WordSet&) = delete;
  virtual ~WordSet() = default;

  virtual int64_t size() const = 0;

  /// What messages call the sample.
  virtual std::string name(int64_t sample) const = 0;

  /// In UTF-8.
  virtual std::string label(int64_t sample) const = 0;

  /// The bytes of an image file.
  virtual std::string picture(int64_t sample) const = 0;
};

/// A folder with a data.mdb, whose keys are num-samples, and image-N and label-N from 000000001.
std::unique_ptr<WordSet> open_lmdb(const std::filesystem::path& folder);

/// A file with a picture's path and its word on each line. Each bad line is a problem in
/// `findings`. docs/ocr.md has the forms.
std::unique_ptr<WordSet> open_label_file(const std::filesystem::path& file, Findings& findings);

}  // namespace sfumato::ocr
