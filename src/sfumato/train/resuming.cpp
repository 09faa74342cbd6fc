#include "sfumato/train/resuming.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/core/error.h"
#include "sfumato/core/version.h"
#include "sfumato/formats/sha256.h"
#include "sfumato/train/parallel/process_group.h"
#include "sfumato/train/run_folder.h"

namespace sfumato {
namespace {

constexpr const char* kProcesses = "the number of processes";

constexpr const char* kPrecision = "the precision";

bool has_name(const Fingerprint& fingerprint, const std::string& name) {
  return std::ranges::count(fingerprint, name, &Fingerprint::value_type::first) > 0;
}

Fingerprint joined(Fingerprint first, const Fingerprint& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void require_same(const std::filesystem::path& folder, const Fingerprint& saved,
                  const Fingerprint& now) {
  const std::string changes = describe_changes(saved, now);
  require(changes.empty(),
          "{} holds a run with other settings or data ({}): go back to those to resume it, or "
          "train into another folder",
          folder.string(), changes);
}

std::string describe_weights(const Trainables& weights) {
  std::string list;
  std::set<double> factors;
  for (const auto& [name, weight, rate_factor, optimizer] : weights) {
    list += fmt::format("{} {} {}\n", name, weight.type(), rate_factor);
    if (optimizer) list += describe(*optimizer) + '\n';
    factors.insert(rate_factor);
  }
  return fmt::format("{} tensors at {} times the rate (list {})", weights.size(),
                     fmt::join(factors, " or "), sha256_of_bytes(list).substr(0, 12));
}

/// Saved runs are compared by these texts, so a change to one needs a new format version.
Fingerprint options_fingerprint(const TrainingTask& task, const TrainingOptions& options) {
  Fingerprint fingerprint{
      {"the optimizer", describe(options.optimizer)},
      {"the learning rate", fmt::to_string(options.rate.peak)},
      {"the rate's schedule", options.rate.describe_shape()},
      {"gradient accumulation", fmt::to_string(options.accumulation)},
      {"the limit on the gradient's norm", fmt::to_string(options.max_gradient_norm)},
      {"the EMA decay", fmt::to_string(options.ema_decay)},
      {kPrecision, options.precision == DType::F32
                       ? fmt::to_string(BackendScope::current().precision())
                       : fmt::to_string(options.precision)},
      {"what is trained", describe_weights(task.weights)}};
  std::string state;
  for (const auto& [name, variable] : task.state)
    state += fmt::format("{} {}\n", name, variable.type());
  if (!state.empty()) {
    fingerprint.emplace_back("the model's state",
                             fmt::format("{} tensors (list {})", task.state.size(),
                                         sha256_of_bytes(state).substr(0, 12)));
  }
  return fingerprint;
}

}  // namespace

SavedState starting_state(const TrainingTask& task, const TrainingOptions& options) {
  const Fingerprint own = options_fingerprint(task, options);
  auto saved = SavedState::read(RunFolder::state_file(options.folder));
  if (!saved) {
    return {.task = task.fingerprint,
            .options = own,
            .loss_scale = {options.precision == DType::F16 ? LossScale::kInitial : 1}};
  }
  // In one message, since a setting of the task may only follow from an option.
  require_same(options.folder, joined(saved->options, saved->task), joined(own, task.fingerprint));
  require(saved->step <= options.steps,
          "{} holds a run that has done {} steps, more than the {} asked for: ask for at least as "
          "many, or train into another folder",
          options.folder.string(), saved->step, options.steps);
  if (!has_name(saved->plan, kProcesses)) saved->plan.emplace_back(kProcesses, "1");
  return *saved;
}

Fingerprint plan_fingerprint(const TrainingOptions& options, int recomputed) {
  return {{kProcesses, fmt::to_string(ProcessGroup::world().size())},
          {"the number of threads", fmt::to_string(thread_count())},
          {"the number of recomputed blocks", fmt::to_string(recomputed)},
          {"the mode", options.eager ? "eager" : "compiled"},
          {"the instruction set", instruction_set()},
          {"Sfumato's version", std::string(version())}};
}

Fingerprint rank_fingerprint(const TrainingTask& task, const TrainingOptions& options,
                             int64_t saved_step) {
  return joined(joined(options_fingerprint(task, options), task.fingerprint),
                {{"the number of steps", fmt::to_string(options.steps)},
                 {"the step that is saved in the folder", fmt::to_string(saved_step)},
                 {"the device", BackendScope::current().device() ? "a GPU" : "the CPU"},
                 {"the form of the batches", fmt::format("{}", task.batch_types)},
                 {"the mode", options.eager ? "eager" : "compiled"},
                 {"Sfumato's version", std::string(version())}});
}

std::optional<Precision> saved_precision(const std::filesystem::path& folder) {
  const SavedState saved = SavedState::read(RunFolder::state_file(folder)).value_or(SavedState());
  for (const auto& [name, value] : saved.options) {
    if (name == kPrecision) return parse_precision(value);
  }
  return std::nullopt;
}

void check_resumable(const std::filesystem::path& folder, const Fingerprint& part) {
  auto saved = SavedState::read(RunFolder::state_file(folder));
  if (!saved) return;
  std::erase_if(saved->task, [&](const auto& entry) { return !has_name(part, entry.first); });
  require_same(folder, saved->task, part);
}

}  // namespace sfumato
