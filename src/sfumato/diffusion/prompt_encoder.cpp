#include "sfumato/diffusion/prompt_encoder.h"

#include <algorithm>
#include <map>
#include <utility>

#include "sfumato/core/error.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

/// The chunks of each branch that is encoded.
using Branches = std::vector<std::vector<Chunk>>;

/// The different texts that the steps have, as chunks for each encoder.
struct Versions {
  std::vector<std::vector<Branches>> by_encoder;
  std::vector<size_t> of_step;
  int64_t chunks = 1;  ///< The most that any of them has.
};

Versions read_versions(const DiffusionModel& model, const std::vector<std::string>& branches,
                       const Prompts& prompts) {
  const bool is_literal = prompts.options.emphasis == Emphasis::None;
  const int64_t room = chunk_room(model);
  Versions versions = {.by_encoder = {model.text_encoders.size(), std::vector<Branches>()}};
  const auto add = [&](const std::vector<std::string>& texts) {
    for (size_t i = 0; i < model.text_encoders.size(); ++i) {
      const Tokenizer& tokenizer = model.text_encoders[i].tokenizer;
      Branches& chunks = versions.by_encoder[i].emplace_back();
      for (const std::string& text : texts) {
        chunks.push_back(is_literal ? literal_chunks(text, tokenizer, room)
                                    : weighted_chunks(parse_weights(text), tokenizer, room));
        versions.chunks = std::max(versions.chunks, checked_count(chunks.back(), room));
      }
    }
  };
  if (is_literal) {
    add(branches);
    versions.of_step.resize(prompts.steps);
    return versions;
  }

  const std::vector<ScheduledPrompt> schedules(branches.begin(), branches.end());
  std::map<std::vector<std::string>, size_t> known;
  for (int step = 0; step < prompts.steps; ++step) {
    std::vector<std::string> texts;
    texts.reserve(schedules.size());
    for (const ScheduledPrompt& schedule : schedules) {
      texts.push_back(schedule.at({step, prompts.steps, prompts.earlier_steps}));
    }
    const auto [version, is_new] = known.emplace(std::move(texts), known.size());
    if (is_new) add(version->first);
    versions.of_step.push_back(version->second);
  }
  return versions;
}

/// What gives a chunk its mean back after weighting, from the means of its rows.
double restoring_factor(std::span<const float> means, std::span<const float> weights) {
  double before = 0;
  double after = 0;
  for (size_t row = 0; row < means.size(); ++row) {
    before += means[row];
    after += double{means[row]} * weights[row];
  }
  // Where the rows' means all but cancel, the ratio is noise, and could turn the whole prompt into
  // its opposite.
  constexpr double kMostChange = 10;
  const double factor = before / after;
  return factor >= 1 / kMostChange && factor <= kMostChange ? factor : 1;
}

/// `states` is [prompts, chunks x length, width].
Tensor apply_weights(const Tensor& states, const FramedChunks& tokens, Emphasis emphasis) {
  if (std::ranges::all_of(tokens.weights, [](float weight) { return weight == 1; })) return states;
  std::vector<float> scales = tokens.weights;
  if (emphasis == Emphasis::Original) {
    const std::vector<float> means = mean(states, {-1}).to_vector();
    const auto length = static_cast<size_t>(tokens.ids.size(2));
    for (size_t first = 0; first < scales.size(); first += length) {
      const std::span<float> chunk = std::span(scales).subspan(first, length);
      const double factor = restoring_factor(std::span(means).subspan(first, length), chunk);
      for (float& scale : chunk) scale = static_cast<float>(scale * factor);
    }
  }
  return states * Tensor::from(scales, {states.size(0), states.size(1), 1});
}

}  // namespace

PromptEncoder::PromptEncoder(const DiffusionModel& model, const Prompts& prompts, PlanStore& plans)
    : emphasis_(prompts.options.emphasis.value_or(Emphasis::Original)),
      zero_negative_(prompts.guided && !prompts.negative &&
                     model.config.family.zeros_for_no_negative) {
  prompts.options.check_fits(model.config);
  const std::string negative = prompts.negative.value_or("");
  require(take_adapter_tags(negative).adapters.empty(),
          "an adapter's tag cannot stand in the negative prompt: move it to the prompt, with a "
          "negative weight if you mean the opposite");
  std::vector<std::string> texts;
  if (prompts.guided && !zero_negative_) texts.push_back(negative);
  texts.push_back(take_adapter_tags(prompts.prompt).text);
  const Versions versions = read_versions(model, texts, prompts);
  version_of_step_ = versions.of_step;

  const int64_t branches = prompts.guided ? 2 : 1;
  const std::optional<int> clip_skip = prompts.options.clip_skip;
  types_.resize(1);
  for (size_t i = 0; i < model.text_encoders.size(); ++i) {
    const ClipConfig& config = model.config.text_encoders[i];
    std::vector<FramedChunks> framed;
    for (const Branches& version : versions.by_encoder[i]) {
      framed.push_back(frame_chunks(model, i, version, versions.chunks));
    }
    TensorType embedded = {DType::F32, framed.at(0).ids.shape()};
    embedded.shape.push_back(config.hidden_size);
    const auto function = [&model, i, clip_skip](const Tensors& inputs) {
      return encode_embedded(model, i, inputs[0], inputs[1], clip_skip);
    };
    const std::string key =
        fmt::format("text {} {} {}", fmt::ptr(&model), i, clip_skip.value_or(0));
    passes_.push_back({&model.text_encoders[i].model, framed, embedded,
                       plans.plan(key, function, {embedded, framed[0].pooled_positions.type()})});
    if (config.with_projection) types_.push_back({DType::F32, {branches, config.projection_dim}});
  }
  const int64_t length = versions.chunks * passes_.at(0).embedded.shape[2];
  types_[0] = {DType::F32, {branches, length, model.config.unet.cross_attention_dim}};
}

EncodedPrompts PromptEncoder::encode(const std::function<void(Plan&)>& load) const {
  std::vector<std::vector<Tensors>> parts(passes_[0].versions.size());
  for (const Pass& pass : passes_) {
    load(*pass.encode.plan);
    for (size_t version = 0; version < parts.size(); ++version) {
      check_interrupt();
      const FramedChunks& tokens = pass.versions[version];
      Tensors part =
          pass.encode.function({pass.encoder->embed(tokens.ids), tokens.pooled_positions});
      part[0] = apply_weights(part[0], tokens, emphasis_);
      parts[version].push_back(std::move(part));
    }
  }
  EncodedPrompts encoded = {.version_of_step = version_of_step_};
  for (std::vector<Tensors>& version : parts) {
    Tensors& text = encoded.versions.emplace_back(join_encoders(std::exchange(version, {})));
    if (!zero_negative_) continue;
    for (Tensor& part : text) part = pad(part, 0, 1, 0);
  }
  return encoded;
}

int64_t PromptEncoder::held_bytes() const {
  int64_t bytes = 0;
  for (const TensorType& type : types_) bytes += type.bytes();
  return bytes * std::ssize(passes_[0].versions);
}

std::vector<PlanMemory> PromptEncoder::memory() const {
  std::vector<PlanMemory> memory;
  memory.reserve(passes_.size());
  for (const Pass& pass : passes_) {
    memory.push_back(pass.encode.plan->memory());
    memory.back().outputs += pass.embedded.bytes();
  }
  return memory;
}

std::vector<Plan*> PromptEncoder::plans() const {
  std::vector<Plan*> plans;
  plans.reserve(passes_.size());
  for (const Pass& pass : passes_) plans.push_back(pass.encode.plan.get());
  return plans;
}

}  // namespace sfumato
