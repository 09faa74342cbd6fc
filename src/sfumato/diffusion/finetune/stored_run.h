#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "sfumato/diffusion/finetune/request.h"
#include "sfumato/formats/config.h"
#include "sfumato/train/log.h"

namespace sfumato {

/// The training of an adapter, kept in one folder for a front end that gathers it piece by piece:
/// settings.json, images/ with a metadata.jsonl, and what `train FOLDER/images -o FOLDER` writes.
/// It may be read while it trains. Changes must come from one thread at a time.
class StoredRun {
 public:
  static constexpr int64_t kMaxImages = 500;
  static constexpr int64_t kMaxImageBytes = int64_t{32} << 20;
  static constexpr size_t kMaxTextBytes = 2000;  ///< Of a caption, a prompt or an image's name.
  static constexpr int64_t kMaxSteps = 100'000;

  struct Picture {
    int64_t id;        ///< Not used again, while a later one is there.
    std::string file;  ///< Ours: a user's name for a file never becomes part of a path.
    std::string name;  ///< The user's.
    std::string caption;
  };

  /// An image that has been checked. That is the slow part of adding it, and needs no run.
  class Upload {
   public:
    /// `bytes` must outlive it.
    Upload(std::string name, std::string_view bytes);

   private:
    friend StoredRun;

    std::string name_;
    std::string_view bytes_;
    std::string thumbnail_;
  };

  /// The runs in `parent`, the latest change of settings first.
  static std::vector<StoredRun> list(const std::filesystem::path& parent);

  /// The run is named after the words of `title`. Throws if that name is taken.
  static StoredRun create(const std::filesystem::path& parent, std::string_view title,
                          const Config& settings);

  std::string name() const { return folder_.filename(); }

  /// model, method, instance_prompt, class_prompt, class_count, sample_prompt, sample_every, steps,
  /// lr, rank, batch and size, as the command line means them. Each may be missing.
  Config settings() const;
  FinetuneRequest request() const;

  /// Whether there is a state to resume from. The images, and all settings but those that resuming
  /// allows, then stay as they are.
  bool has_started() const;
  void set_settings(const Config& settings) const;

  std::vector<Picture> pictures() const;
  int64_t add_picture(const Upload& upload) const;
  void set_caption(int64_t id, std::string_view caption) const;
  void remove_picture(int64_t id) const;
  std::string thumbnail(int64_t id) const;

  /// The last step in the log, and the records after a step. Only the log's end is read.
  int64_t steps_done() const;
  std::vector<LogRecord> log_after(int64_t step) const;

  /// The steps after which a sample was drawn, in order, and one of those as a PNG file.
  std::vector<int64_t> sample_steps() const;
  std::string sample(int64_t step) const;

  /// Copies the adapter as of the latest save, if there is one.
  void copy_result(const std::filesystem::path& file) const;

  /// Deletes the folder.
  void remove() const;

 private:
  explicit StoredRun(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::filesystem::path settings_file() const { return folder_ / "settings.json"; }
  std::filesystem::path images() const { return folder_ / "images"; }
  std::filesystem::path thumbnail_file(int64_t id) const;
  FinetuneRequest request_of(const Config& settings) const;
  std::vector<Picture> pictures_to_change() const;
  void write_pictures(const std::vector<Picture>& pictures) const;

  std::filesystem::path folder_;
};

}  // namespace sfumato
