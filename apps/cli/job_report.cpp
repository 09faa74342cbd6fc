#include "job_report.h"

#include <fmt/format.h>

#include <algorithm>

#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/core/device.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/devices/devices.h"

namespace sfumato::cli {
namespace {

/// Reading a large photograph may have taken more than the job will.
int64_t peak_bytes(const GenerationJob& job) {
  return std::max(job.plan().peak_bytes, peak_compute_memory());
}

/// ", strength 0.8", and so on.
std::string edits(const Settings& settings) {
  std::string text;
  if (settings.strength) text += fmt::format(", strength {}", *settings.strength);
  if (settings.high_resolution.scale) text += fmt::format(", first at {}", settings.stated_size());
  if (settings.refiner_start) text += fmt::format(", refined from {}", *settings.refiner_start);
  return text;
}

}  // namespace

std::string summary(const GenerationJob& job) {
  const Settings& settings = job.settings();
  const Sampler& sampler = settings.sampler;
  const bool is_plain = sampler.schedule() == NoiseSchedule::Uniform;
  return fmt::format(
      "{} image{} of {}, {} step{} of {}{}{} ({}), cfg {}{}, seed {}, about {} of memory",
      settings.count, settings.count == 1 ? "" : "s", settings.size, settings.steps,
      settings.steps == 1 ? "" : "s", name_of(sampler.kind()), is_plain ? "" : " ",
      is_plain ? "" : name_of(sampler.schedule()), name_of(sampler.prediction()), settings.guidance,
      edits(settings), settings.seed, format_bytes(peak_bytes(job)));
}

Config describe(const GenerationJob& job) {
  const Settings& settings = job.settings();
  const JobPlan& plan = job.plan();
  return {{"width", settings.size.width},
          {"height", settings.size.height},
          {"steps", settings.steps},
          {"cfg", settings.guidance},
          {"sampler", std::string(name_of(settings.sampler.kind()))},
          {"schedule", std::string(name_of(settings.sampler.schedule()))},
          {"prediction", std::string(name_of(settings.sampler.prediction()))},
          {"drawn_width", settings.framing.drawn.width},
          {"drawn_height", settings.framing.drawn.height},
          {"seed", settings.seed},
          {"count", settings.count},
          {"batch", plan.batch()},
          {"take_turns", plan.take_turns},
          {"split_guidance", plan.splits_guidance()},
          {"tiled", plan.decoder.is_tiled()},
          {"tiled_encode", plan.encoder && plan.encoder->is_tiled()},
          {"device", current_device()},
          {"threads", thread_count()},
          {"peak_bytes", peak_bytes(job)},
          {"budget_bytes", plan.budget_bytes}};
}

std::string activity(const Progress& progress, int count) {
  std::string image = count == 1 ? "" : fmt::format("image {}/{}, ", progress.image + 1, count);
  switch (progress.stage) {
    case Progress::Stage::Prompt:
      return "reading the prompt";
    case Progress::Stage::Loading:
      return image + "loading weights";
    case Progress::Stage::Encoding:
      return "encoding the image";
    case Progress::Stage::Sampling:
      return fmt::format("{}step {}/{}", image, progress.step + 1, progress.steps);
    case Progress::Stage::Decoding:
      return image + "decoding";
  }
  return image;
}

}  // namespace sfumato::cli
