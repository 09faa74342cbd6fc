#pragma once

#include "sfumato/train/log.h"

namespace sfumato {

/// A run's folder, which no other run can open while this lives.
class RunFolder {
 public:
  static std::filesystem::path state_file(const std::filesystem::path& folder) {
    return folder / "state.safetensors";
  }

  static std::filesystem::path log_file(const std::filesystem::path& folder) {
    return folder / "log.jsonl";
  }

  /// Throws unless `bytes` more can be written to `folder`, which need not exist yet.
  static void check_room(const std::filesystem::path& folder, int64_t bytes);

  /// Throws if a run would overwrite files that no run has written.
  static void check_no_foreign_files(const std::filesystem::path& folder);

  /// Makes and locks it, and removes what killed runs left half written.
  explicit RunFolder(std::filesystem::path folder);

  void write_curve(const TrainingLog& log) const;

 private:
  std::filesystem::path folder_;
  File lock_;
};

}  // namespace sfumato
