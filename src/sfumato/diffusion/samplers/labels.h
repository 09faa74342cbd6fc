#pragma once

#include <optional>
#include <string_view>

#include "sfumato/diffusion/samplers/names.h"

namespace sfumato {

/// A sampler and a schedule as A1111 names them, in any case. What we lack stays unset.
struct LabelledSampler {
  /// A schedule may trail the sampler, as in "DPM++ 2M Karras", and then wins. "Automatic" is the
  /// one that A1111 pairs with the sampler.
  LabelledSampler(std::string_view sampler, std::string_view schedule_type);

  std::optional<SamplerKind> kind;
  std::optional<NoiseSchedule> schedule;
};

}  // namespace sfumato
