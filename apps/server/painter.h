#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "generation.h"
#include "metrics.h"
#include "services.h"
#include "warm_models.h"

namespace sfumato::server {

/// An order, and where its outcome goes.
struct Ticket {
  Order order;
  std::shared_ptr<Generation> generation;
};

/// Draws orders on warm models. Only the engine's thread may call.
class Painter {
 public:
  using Log = std::function<void(std::string_view line)>;

  Painter(const Services& services, const ModelOpener& opener, Metrics& metrics, Log log)
      : services_(services), metrics_(metrics), log_(std::move(log)), models_(opener) {}

  /// Ends the task of each, whatever happens. Those that can be one batch with the first are.
  void draw(std::span<const Ticket> tickets);

  /// Gives back all that is warm.
  void cool();

 private:
  /// A ticket whose job has been admitted.
  struct Planned {
    const Ticket* ticket;
    GenerationJob job;
    std::vector<std::string> notices;
  };

  Planned plan(const Ticket& ticket, WarmModel& model, const WarmModel::Outfit& outfit) const;
  void draw_alone(const Ticket& ticket);
  void try_together(std::span<const Ticket> tickets);

  /// Runs `job`, which is that of the one of `members` or joins those of all.
  void run(const GenerationJob& job, std::span<const Planned> members, WarmModel& model);

  void deliver(const Planned& member, int index, const Image& image, const WarmModel& model);
  void end(Generation& generation, const std::exception_ptr& thrown);

  const Services& services_;
  Metrics& metrics_;
  Log log_;
  WarmModels models_;
};

}  // namespace sfumato::server
