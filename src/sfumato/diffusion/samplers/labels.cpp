#include "sfumato/diffusion/samplers/labels.h"

#include "sfumato/core/strings.h"

namespace sfumato {
namespace {

template <class Kind>
std::optional<Kind> find_among(size_t count, std::string_view text) {
  const std::string lower = ascii_lower(text);
  for (size_t i = 0; i < count; ++i) {
    const auto kind = static_cast<Kind>(i);
    if (lower == ascii_lower(label_of(kind)) || lower == name_of(kind)) return kind;
  }
  return std::nullopt;
}

std::optional<NoiseSchedule> find_schedule(std::string_view text) {
  return find_among<NoiseSchedule>(schedule_names().size(), text);
}

}  // namespace

LabelledSampler::LabelledSampler(std::string_view sampler, std::string_view schedule_type) {
  const size_t space = sampler.rfind(' ');
  if (space != std::string_view::npos) schedule = find_schedule(sampler.substr(space + 1));
  kind = find_among<SamplerKind>(sampler_names().size(),
                                 schedule ? sampler.substr(0, space) : sampler);
  if (schedule) return;
  schedule = ascii_lower(schedule_type) != "automatic" ? find_schedule(schedule_type)
             : kind == SamplerKind::Dpm2m              ? NoiseSchedule::Karras
             : kind == SamplerKind::Dpm2mSde           ? NoiseSchedule::Exponential
                                                       : NoiseSchedule::Uniform;
}

}  // namespace sfumato
