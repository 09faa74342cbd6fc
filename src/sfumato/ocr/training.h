#pragma once

#include <memory>

#include "sfumato/ocr/reader.h"
#include "sfumato/optim/schedule.h"
#include "sfumato/train/progress.h"

namespace sfumato::ocr {

struct TrainingRequest {
  /// Refuses what is wrong whatever the files hold.
  void check() const;

  /// `rate`, or by default 1e-4. Prodigy finds its own, and is given 1.
  double peak_rate() const { return rate.value_or(optimizer == "prodigy" ? 1 : 1e-4); }

  std::vector<std::filesystem::path> data;
  std::vector<std::filesystem::path> validation;
  std::filesystem::path output;

  /// A model to train further. Without one, a new model of `architecture` is drawn.
  std::optional<std::filesystem::path> start_from;
  AbinetConfig architecture;

  int64_t steps = 1000;
  int64_t batch = 32;
  int64_t accumulation = 1;
  uint64_t seed = 0;
  double augmentation = 1;

  /// A name for `optimizer_named`, or "muon", which leaves what is no matrix to AdamW.
  std::string optimizer = "adamw";
  std::optional<double> rate;
  int64_t warmup_steps = 0;
  Decay decay = Decay::Constant;
  std::optional<int64_t> decay_steps;  ///< By default, `steps`.
  double max_gradient_norm = 20;
  Precision precision = Precision::Auto;  ///< F32, which Auto is too, or mixed with F16 or BF16.

  int64_t validate_every = 500;  ///< In steps, and after the last; with 0, only then.
  int64_t save_every = 0;        ///< In steps, besides every few minutes.
  std::optional<int64_t> max_memory;
};

struct TrainingSummary {
  std::filesystem::path result;
  int64_t parameters = 0;
  int64_t words = 0;
  int64_t validation_words = 0;
  int64_t steps_done = 0;  ///< By an earlier run.
  int recomputed = 0;
  JobMemory memory;
  std::vector<std::string> notes;
};

/// Trains an ABINet into a folder. The same request resumes it.
class TrainingJob {
 public:
  /// Any may be empty.
  struct Callbacks {
    std::function<void(const StepProgress&)> on_step;
    std::function<void(int64_t step, const Score&)> on_validation;
    std::function<void(const std::string&)> on_note;
  };

  /// Checks the folder, the model and the data, and plans the memory. It writes nothing.
  explicit TrainingJob(TrainingRequest request, const ItemProgress& checking = {});
  ~TrainingJob();

  const TrainingSummary& summary() const;

  /// As `Trainer::run`. The model is written whenever the state is saved.
  void run(const Callbacks& callbacks);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace sfumato::ocr
