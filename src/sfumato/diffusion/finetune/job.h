#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "sfumato/diffusion/finetune/settings.h"
#include "sfumato/train/job_memory.h"
#include "sfumato/train/progress.h"

namespace sfumato {

/// Any may be empty.
struct FinetuneCallbacks {
  /// The work before the first step, such as "drawing class images".
  std::function<void(std::string_view activity, int64_t done, int64_t total)> on_preparing;

  std::function<void(const StepProgress&)> on_step;
  std::function<void(int64_t step, const Measurements&)> on_validation;

  /// A sentence for the user.
  std::function<void(const std::string&)> on_note;
};

/// What a job found and decided.
struct FinetuneSummary {
  FinetuneSettings settings;
  std::filesystem::path result;
  std::string sample_prompt;
  int64_t images = 0;
  int64_t class_images = 0;
  int64_t buckets = 0;
  int64_t parameters = 0;  ///< The numbers that are trained.
  int64_t steps_done = 0;  ///< By a saved run that this one resumes.
  int recomputed = 0;
  JobMemory memory;
  int64_t disk_bytes = 0;
  std::vector<std::string> notices;
};

/// Images to an adapter, an embedding or a whole model. Whatever can be known to fail does so in
/// the constructor, which reads all the data, plans every phase, and writes nothing.
class FinetuneJob {
 public:
  FinetuneJob(const ModelSource& model, const FinetuneRequest& request,
              FinetuneCallbacks callbacks = {});
  ~FinetuneJob();

  /// Throws now what the constructor would throw about the paths: fetching a model is slow.
  static void check_paths(const FinetuneRequest& request);

  const FinetuneSummary& summary() const;

  /// Call it once. However it is stopped, a job with the same request resumes it.
  void run();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace sfumato
