#include "painter.h"

#include <algorithm>

#include "sfumato/core/interrupt.h"

namespace sfumato::server {
namespace {

constexpr Metrics::Name kImages = {"sfumato_images_total", "Images drawn."};
constexpr Metrics::Name kJoined = {"sfumato_joined_requests_total",
                                   "Requests that shared a batch with others."};
constexpr Metrics::Name kJobs = {"sfumato_jobs_total", "Jobs that had their turn, by outcome."};
constexpr Metrics::Name kSeconds = {"sfumato_job_seconds", "Time that finished jobs ran for."};
constexpr Metrics::Name kWarm = {"sfumato_warm_models", "Models that are open."};

using Report = Generation::Report;

void append(std::vector<std::string>& list, const std::vector<std::string>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

}  // namespace

void Painter::draw(std::span<const Ticket> tickets) {
  if (tickets.size() > 1) try_together(tickets);
  for (const Ticket& ticket : tickets) draw_alone(ticket);
}

void Painter::cool() {
  models_.clear();
  metrics_.set(kWarm, 0);
}

Painter::Planned Painter::plan(const Ticket& ticket, WarmModel& model,
                               const WarmModel::Outfit& outfit) const {
  const Order& order = ticket.order;
  Planned planned = {&ticket, model.plan(order), order.notices};
  const Settings& settings = planned.job.settings();
  check_encodable(order.format, settings.size.width, settings.size.height,
                  model.parameters(order, settings, settings.count - 1).text());
  append(planned.notices, outfit.notices);
  append(planned.notices, model.notices(settings));
  append(planned.notices, planned.job.notices());
  return planned;
}

void Painter::draw_alone(const Ticket& ticket) {
  Generation& generation = *ticket.generation;
  if (!generation.start()) return;
  try {
    const InterruptPoll poll([&] { return generation.is_cancelled(); });
    WarmModel& model = models_.get(ticket.order.files);
    const WarmModel::Outfit outfit = model.outfit_of(ticket.order, services_.catalog);
    model.wear(outfit);
    const Planned planned = plan(ticket, model, outfit);
    try {
      run(planned.job, {&planned, 1}, model);
    } catch (const Error& error) {
      throw HttpError(Status::InternalError, error.what());  // The request had passed every check.
    }
  } catch (const std::exception&) {
    end(generation, std::current_exception());
  }
}

// Whatever goes wrong, those that have not ended are then drawn alone, and so fail alone.
void Painter::try_together(std::span<const Ticket> tickets) try {
  const InterruptPoll poll([&] {
    return std::ranges::all_of(
        tickets, [](const Ticket& ticket) { return ticket.generation->is_cancelled(); });
  });
  WarmModel& model = models_.get(tickets[0].order.files);
  const WarmModel::Outfit shared = model.outfit_of(tickets[0].order, services_.catalog);
  model.wear(shared);
  std::vector<Planned> members;
  for (const Ticket& ticket : tickets) {
    const WarmModel::Outfit outfit = model.outfit_of(ticket.order, services_.catalog);
    if (outfit.key != shared.key || ticket.generation->is_cancelled()) continue;
    Planned planned = plan(ticket, model, outfit);
    if (planned.job.can_join(members.empty() ? planned.job : members[0].job)) {
      members.push_back(std::move(planned));
    }
  }
  if (members.size() < 2) return;
  std::vector<const GenerationJob*> jobs;
  for (const Planned& member : members) jobs.push_back(&member.job);
  if (const auto joined = GenerationJob::joined(jobs)) {
    metrics_.count(kJoined, "", static_cast<double>(members.size()));
    run(*joined, members, model);
  }
} catch (const std::exception&) {
}

void Painter::run(const GenerationJob& job, std::span<const Planned> members, WarmModel& model) {
  const bool is_joined = members.size() > 1;
  const auto generation_of = [](const Planned& member) -> Generation& {
    return *member.ticket->generation;
  };
  for (const Planned& member : members) {
    if (!generation_of(member).start()) continue;
    generation_of(member).update([&](Report& report) {
      report = {.model = member.ticket->order.files.model.name,
                .settings = std::make_shared<Settings>(member.job.settings()),
                .notices = member.notices};
    });
  }
  const InterruptPoll poll([&] {
    return std::ranges::all_of(members, [&](const Planned& member) {
      return generation_of(member).is_cancelled() || generation_of(member).has_ended();
    });
  });
  const LatentPreview& preview = model.preview();

  const auto on_progress = [&](const Progress& progress) {
    for (const Planned& member : members) {
      Generation& generation = generation_of(member);
      // The others of its batch go on.
      if (generation.is_cancelled()) end(generation, std::make_exception_ptr(Interrupted()));
      generation.update([&](Report& report) {
        if (progress.fraction == 0) report.since_first_step = {};
        report.progress = progress;
      });
    }
  };
  const auto on_preview = [&](int index, const Tensor& latent) {
    if (!is_joined && index % job.plan().batch() != 0) return;
    const auto image = std::make_shared<const Image>(preview(latent));
    generation_of(members[is_joined ? index : 0]).update([&](Report& report) {
      report.preview = image;
      ++report.previews;
    });
  };
  const Stopwatch running;
  double delivering = 0;
  const auto on_image = [&](int index, const Image& image) {
    const Planned& member = members[is_joined ? index : 0];
    Generation& generation = generation_of(member);
    if (generation.has_ended()) return;
    const double seconds = running.seconds() - delivering;
    generation.update([&](Report& report) { report.engine_seconds = seconds; });
    deliver(member, is_joined ? 0 : index, image, model);
    delivering = running.seconds() - seconds;
    if (is_joined || index + 1 == job.settings().count) end(generation, nullptr);
  };
  job.run({.image = on_image, .progress = on_progress, .preview = on_preview});
}

void Painter::deliver(const Planned& member, int index, const Image& image,
                      const WarmModel& model) {
  const Order& order = member.ticket->order;
  const Settings& settings = member.job.settings();
  Generation::Drawn drawn = {.seed = settings.seed + index,
                             .parameters = model.parameters(order, settings, index).text()};
  std::string file = encode_image(image, order.format, drawn.parameters);
  if (order.is_kept) drawn.url = services_.keep_image(file, settings.prompt);
  if (order.is_sent) drawn.file = std::make_shared<const std::string>(std::move(file));
  metrics_.count(kImages);
  member.ticket->generation->update(
      [&](Report& report) { report.images.push_back(std::move(drawn)); });
}

void Painter::end(Generation& generation, const std::exception_ptr& thrown) {
  if (generation.has_ended()) return;
  // Counted first, so that a client who has its answer finds it in the metrics.
  const Task::State outcome = Task::outcome_of(thrown);
  metrics_.count(kJobs, fmt::format(R"(outcome="{}")", name_of(outcome)));
  metrics_.set(kWarm, static_cast<double>(models_.size()));
  const Report report = generation.report();
  if (outcome == Task::State::Done) metrics_.observe(kSeconds, report.engine_seconds);
  generation.update([](Report& ended) { ended.preview.reset(); });
  generation.end(thrown);
  if (outcome == Task::State::Failed) log_(fmt::format("A job failed: {:?}", generation.error()));
  if (outcome != Task::State::Done) return;
  log_(fmt::format("Drew {} of {} with {} in {:.2f} s", report.images.size(), report.settings->size,
                   report.model, report.engine_seconds));
}

}  // namespace sfumato::server
