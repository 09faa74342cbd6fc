#include "sfumato/train/run_folder.h"

#include <fcntl.h>

#include "sfumato/core/error.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/train/loss_curve.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLock = ".lock";
constexpr const char* kCurve = "loss.png";

fs::path made(fs::path folder) {
  make_folders(folder);
  return folder;
}

}  // namespace

void RunFolder::check_room(const fs::path& folder, int64_t bytes) {
  std::error_code error;
  // The disk may be full of just the drafts that opening the folder will remove.
  const std::vector<fs::path> drafts = abandoned_drafts(folder);
  if (drafts.empty()) check_writable_folder(folder);
  fs::path nearest = fs::absolute(folder);
  while (nearest.has_relative_path() && !fs::exists(nearest, error)) {
    nearest = nearest.parent_path();
  }
  auto free = static_cast<int64_t>(fs::space(nearest, error).available);
  if (error) return;
  for (const fs::path& draft : drafts) free += static_cast<int64_t>(fs::file_size(draft, error));
  require(free >= bytes,
          "training needs {} on the disk of {}, where {} is free: make room, or choose another "
          "folder",
          format_bytes(bytes), folder.string(), format_bytes(free));
}

void RunFolder::check_no_foreign_files(const fs::path& folder) {
  std::error_code ignored;
  // A run that was killed before it saved has left only its lock to tell by.
  if (fs::exists(state_file(folder), ignored) || fs::exists(folder / kLock, ignored)) return;
  for (const fs::path& file : {log_file(folder), folder / kCurve}) {
    require(!fs::exists(file, ignored),
            "{} is in the way, and no run of Sfumato wrote it: move it away, or train into another "
            "folder",
            file.string());
  }
}

RunFolder::RunFolder(fs::path folder)
    : folder_(made(std::move(folder))), lock_(folder_ / kLock, O_RDWR | O_CREAT) {
  require(lock_.try_lock(), "another run is training into {}: stop it, or choose another folder",
          folder_.string());
  std::error_code ignored;
  for (const fs::path& draft : abandoned_drafts(folder_)) fs::remove(draft, ignored);
}

void RunFolder::write_curve(const TrainingLog& log) const {
  if (log.records().empty()) return;
  write_file_atomically(folder_ / kCurve,
                        encode_image(draw_loss_curve(log.records()), ImageFormat::Png));
}

}  // namespace sfumato
