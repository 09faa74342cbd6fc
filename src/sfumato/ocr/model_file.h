#pragma once

#include <filesystem>

#include "sfumato/formats/weight_file.h"
#include "sfumato/models/abinet.h"

namespace sfumato::ocr {

/// An ABINet as files hold it: under mindocr's names, with its config in the metadata. A file that
/// has none, as mindocr's own, is of the full size.
struct ModelFile {
  /// The model's name in the folder of a training run.
  static constexpr const char* kName = "model.safetensors";

  /// By the tensors' names. `path` is a file, or the folder of a run.
  static bool is_at(const std::filesystem::path& path);

  /// Reads the table of tensors alone.
  static ModelFile open(const std::filesystem::path& path);

  /// Writes an Abinet's `Weights::tensors` atomically.
  static void write(const std::filesystem::path& file, WeightFormat format,
                    const AbinetConfig& config, const TensorMap& tensors);

  /// Frozen. A model that is built of them checks every name and shape.
  Weights weights() const;

  /// For `sfumato inspect`.
  Config describe() const;

  /// Writes a new .safetensors, .ckpt or .onnx file, the last for `batch` pictures at a time.
  /// Returns the files.
  std::vector<std::filesystem::path> convert(const std::filesystem::path& out, int64_t batch) const;

  std::filesystem::path file;
  WeightFormat format = WeightFormat::Safetensors;
  AbinetConfig config;
  TensorMap tensors;  ///< Under Abinet's names.
};

}  // namespace sfumato::ocr
