#include "training_desk.h"

#include "route.h"
#include "sfumato/diffusion/finetune/job.h"

namespace sfumato::server {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxRuns = 200;

/// Within the folder of adapters, so that a run never replaces one that a user put there.
constexpr std::string_view kTrained = "trained";

Json describe_plan(const FinetuneSummary& job, const std::vector<StoredRun::Picture>& pictures) {
  // A note on a caption names the stored file, which the user has never seen.
  std::vector<std::string> notices = job.notices;
  for (const StoredRun::Picture& picture : pictures) {
    std::erase_if(notices, [&](const std::string& notice) {
      return notice.find(picture.file) != std::string::npos;
    });
  }
  Json::Members phases;
  for (const auto& [phase, bytes] : job.memory.peaks) phases.emplace_back(phase, bytes);
  return Json::object({{"steps", job.settings.training.steps},
                       {"parameters", job.parameters},
                       {"peak_bytes", job.memory.peak_bytes},
                       {"phase_peak_bytes", Json::object(phases)},
                       {"budget_bytes", job.memory.budget_bytes},
                       {"disk_bytes", job.disk_bytes},
                       {"notices", notices}});
}

Json describe_picture(const StoredRun::Picture& picture) {
  return Json::object({{"id", picture.id}, {"name", picture.name}, {"caption", picture.caption}});
}

}  // namespace

/// What a turn has found so far: the engine's thread writes it, and requests read it.
class TrainingDesk::Report {
 public:
  FinetuneCallbacks callbacks() {
    return {.on_preparing =
                [this](std::string_view stage, int64_t done, int64_t total) {
                  set(progress_,
                      Json::object({{"stage", stage}, {"done", done}, {"total", total}}));
                },
            .on_step =
                [this](const StepProgress& now) {
                  set(progress_, Json::object({{"stage", "training"},
                                               {"done", now.step},
                                               {"total", now.steps},
                                               {"seconds_left", now.seconds_left}}));
                }};
  }

  void set_plan(Json plan) { set(plan_, std::move(plan)); }

  Json::Members members() const {
    const std::scoped_lock lock(mutex_);
    return {{"plan", plan_}, {"progress", progress_}};
  }

 private:
  void set(Json& part, Json value) {
    const std::scoped_lock lock(mutex_);
    part = std::move(value);
  }

  mutable std::mutex mutex_;
  Json plan_;
  Json progress_;
};

StoredRun TrainingDesk::find(const std::string& name) const {
  for (const StoredRun& run : StoredRun::list(folder())) {
    if (run.name() == name) return run;
  }
  throw HttpError(Status::NotFound, fmt::format("there is no run named {:?}", name));
}

Json TrainingDesk::list() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Json> runs;
  for (const StoredRun& run : StoredRun::list(folder())) {
    try {
      runs.push_back(Json::object(summarise(run)));
    } catch (const Error&) {
      continue;  // Damaged settings hide one run, not all. Asking for that one gives the reason.
    }
  }
  return runs;
}

Json TrainingDesk::describe(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  const StoredRun run = find(name);
  Json::Members members = summarise(run);
  members.emplace_back("images", Json::list(run.pictures(), describe_picture));
  members.emplace_back("samples", run.sample_steps());
  return Json::object(members);
}

Json::Members TrainingDesk::summarise(const StoredRun& run) const {
  // The turn comes first: the files of a run that is said to have ended are then its last.
  Json turn;
  if (const auto found = turns_.find(run.name()); found != turns_.end()) {
    const auto& [work, task, report] = found->second;
    const Task::State state = task->state();
    Json::Members members = report->members();
    members.insert(members.end(),
                   {{"work", work == Work::Training ? "training" : "planning"},
                    {"state", name_of(state)},
                    {"error", state == Task::State::Failed ? Json(task->error()) : Json()}});
    turn = Json::object(members);
  }
  const bool has_adapter = fs::exists(adapter_file(run));
  return {{"name", run.name()},
          {"settings", run.settings()},
          {"turn", turn},
          {"started", run.has_started()},
          {"step", run.steps_done()},
          {"adapter", has_adapter ? Json(fmt::format("{}/{}", kTrained, run.name())) : Json()}};
}

std::string TrainingDesk::create(std::string_view title, const Config& settings) {
  const std::scoped_lock lock(mutex_);
  require(StoredRun::list(folder()).size() < kMaxRuns, "there are {} runs already: delete one",
          kMaxRuns);
  return StoredRun::create(folder(), title, settings).name();
}

void TrainingDesk::change(const std::string& name,
                          const std::function<void(const StoredRun&)>& edit) {
  const std::scoped_lock lock(mutex_);
  const StoredRun run = find(name);
  forget_turn(name);
  edit(run);
}

void TrainingDesk::remove(const std::string& name) {
  change(name, [&](const StoredRun& run) {
    fs::remove(adapter_file(run));
    run.remove();
  });
}

void TrainingDesk::start(const std::string& name, Work work) {
  const std::scoped_lock lock(mutex_);
  const StoredRun run = find(name);
  require(!run.pictures().empty(), "{} has no images yet: add some", name);
  forget_turn(name);
  FinetuneRequest request = run.request();
  request.max_memory = services_.max_memory;
  const auto report = std::make_shared<Report>();
  const auto task = services_.take_turn([=, open_model = services_.open_model,
                                         model = run.settings().get<std::string>("model", ""),
                                         adapter = adapter_file(run)] {
    FinetuneJob job(open_model(model), request, report->callbacks());
    report->set_plan(describe_plan(job.summary(), run.pictures()));
    if (work == Work::Planning) return;
    try {
      job.run();
    } catch (...) {
      run.copy_result(adapter);  // A run that was stopped or diverged has its last good save.
      throw;
    }
    run.copy_result(adapter);
  });
  turns_[name] = {work, task, report};
}

void TrainingDesk::stop(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = turns_.find(find(name).name()); found != turns_.end()) {
    found->second.task->cancel();
  }
}

fs::path TrainingDesk::adapter_file(const StoredRun& run) const {
  return services_.data / Catalog::folder_name(Catalog::Kind::Adapter) / kTrained /
         (run.name() + ".safetensors");
}

void TrainingDesk::forget_turn(const std::string& name) {
  const auto found = turns_.find(name);
  if (found == turns_.end()) return;
  const auto& [work, task, report] = found->second;
  if (work == Work::Training && !task->has_ended()) {
    throw HttpError(Status::Conflict, fmt::format("{} is training: stop it first", name));
  }
  task->cancel();
  turns_.erase(found);
}

}  // namespace sfumato::server
