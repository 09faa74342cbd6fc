#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "json.h"
#include "services.h"
#include "sfumato/diffusion/finetune/stored_run.h"

namespace sfumato::server {

/// The stored runs, and the turns on the engine that plan and train them. Any thread may call. A
/// name is only compared with those of the runs, and one that matches none is a 404.
class TrainingDesk {
 public:
  enum class Work : uint8_t { Planning, Training };

  explicit TrainingDesk(const Services& services) : services_(services) {}

  StoredRun find(const std::string& name) const;
  Json list() const;
  Json describe(const std::string& name) const;

  /// Gives the run's name.
  std::string create(std::string_view title, const Config& settings);

  /// Applies a change, which outdates the run's plan. A 409 while it trains.
  void change(const std::string& name, const std::function<void(const StoredRun&)>& edit);

  /// With its adapter.
  void remove(const std::string& name);

  void start(const std::string& name, Work work);

  /// A run that trains saves first.
  void stop(const std::string& name);

 private:
  class Report;

  /// A run's latest turn, which may have ended.
  struct Turn {
    Work work;
    std::shared_ptr<Task> task;
    std::shared_ptr<Report> report;
  };

  std::filesystem::path folder() const { return services_.data / "training"; }
  std::filesystem::path adapter_file(const StoredRun& run) const;
  Json::Members summarise(const StoredRun& run) const;
  void forget_turn(const std::string& name);

  const Services& services_;
  mutable std::mutex mutex_;
  std::map<std::string, Turn> turns_;
};

}  // namespace sfumato::server
