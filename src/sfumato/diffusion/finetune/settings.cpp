#include "sfumato/diffusion/finetune/settings.h"

#include "sfumato/core/backend.h"
#include "sfumato/core/error.h"
#include "sfumato/diffusion/finetune/monitor.h"
#include "sfumato/diffusion/settings.h"
#include "sfumato/train/job_options.h"
#include "sfumato/train/resuming.h"

namespace sfumato {
namespace {

// docs/fine-tuning.md gives the source of each default.
constexpr int64_t kRank = 4;
constexpr int64_t kClassImages = 100;

// Validation then takes about 2% of a run, and a sample of 25 guided steps under 10%.
constexpr int64_t kValidateEvery = 100;
constexpr int64_t kSampleEvery = 250;

/// A whole model and its optimizer are tens of gigabytes to write.
constexpr double kSecondsBetweenFullSaves = 1800;

/// It works with every scheduler config, even one that names a sampler that we lack.
constexpr SamplerKind kSampler = SamplerKind::Dpm2m;

struct Recipe {
  double rate;
  int64_t steps;
};

Recipe published_recipe(Method method) {
  if (method == Method::Full) return {5e-6, 800};
  if (method == Method::Embedding) return {5e-4, 3000};
  return {1e-4, 500};
}

/// The request, with what it leaves open taken from its method's part of a sfumato.json.
FinetuneRequest with_preferences(FinetuneRequest request, const Config& preferences) {
  const Config methods = preferences.object("train");
  methods.expect_only({"lora", "lokr", "full", "embedding"});
  const Config stated = methods.object(name_of(request.method));
  stated.expect_only({"lr", "steps", "batch", "rank", "convolutions", "text-encoders", "vectors",
                      "class-count", "validate-every", "sample-every"});
  const auto fill = [&]<class T>(std::optional<T>& value, std::string_view key) {
    if (!value) value = stated.find<T>(key);
  };
  if (!std::holds_alternative<ProdigyOptions>(request.optimizer)) fill(request.rate, "lr");
  fill(request.steps, "steps");
  fill(request.batch, "batch");
  fill(request.rank, "rank");
  fill(request.convolutions, "convolutions");
  fill(request.text_encoders, "text-encoders");
  fill(request.vectors, "vectors");
  if (request.class_prompt && !request.class_images) fill(request.class_count, "class-count");
  fill(request.validate_every, "validate-every");
  fill(request.sample_every, "sample-every");
  try {
    request.check();
  } catch (const Error& error) {
    fail("in {}, {}", preferences.source(), error.what());
  }
  return request;
}

AdapterOptions adapter_options(const FinetuneRequest& request) {
  using Kind = AdapterOptions::Kind;
  const int64_t rank = request.rank.value_or(kRank);
  return {.kind = request.method == Method::Lokr ? Kind::Lokr : Kind::Lora,
          .rank = rank,
          .alpha = request.alpha.value_or(rank),
          .factor = request.factor.value_or(-1),
          .convolutions = request.convolutions.value_or(false),
          .text_encoders = request.text_encoders.value_or(false),
          .seed = static_cast<uint64_t>(request.seed)};
}

Precision precision_of(const FinetuneRequest& request) {
  if (request.precision != Precision::Auto) return request.precision;
  const Precision fastest = BackendScope::current().with_precision(Precision::Auto).precision();
  // Unlike F16, BF16 needs no loss scale, and skips no steps to find one.
  return saved_precision(request.output)
      .value_or(fastest == Precision::F16 ? Precision::BF16 : fastest);
}

TrainingOptions training_options(const FinetuneRequest& request, bool has_class_batches) {
  const Recipe recipe = published_recipe(request.method);
  const bool finds_its_rate = std::holds_alternative<ProdigyOptions>(request.optimizer);
  const int64_t steps = request.steps.value_or(recipe.steps);
  const RateSchedule rate = {.peak = request.rate.value_or(finds_its_rate ? 1 : recipe.rate),
                             .warmup_steps = request.warmup_steps,
                             .decay = request.decay};
  TrainingOptions options = {.folder = request.output,
                             .steps = steps,
                             .optimizer = request.optimizer,
                             .rate = rate_for_run(rate, request.decay_steps, steps),
                             .accumulation = request.accumulation * (has_class_batches ? 2 : 1),
                             .max_gradient_norm = request.max_gradient_norm,
                             .ema_decay = request.ema_decay,
                             .precision = mixed_type(request.precision),
                             .eager = request.eager,
                             .recompute = request.recompute,
                             .save_every_steps = request.save_every};
  if (request.weight_decay) {
    std::visit([&](auto& rule) { rule.weight_decay = *request.weight_decay; }, options.optimizer);
  }
  if (request.method == Method::Full) options.save_every_seconds = kSecondsBetweenFullSaves;
  return options;
}

/// With no prior to preserve, class images serve only to measure the drift.
int64_t images_to_draw(const FinetuneRequest& request, double prior_weight) {
  if (!request.class_prompt || request.class_images) return 0;
  const int64_t count = request.class_count.value_or(kClassImages);
  return prior_weight > 0 ? count : std::min(count, Monitor::kProbes);
}

}  // namespace

FinetuneSettings FinetuneSettings::resolve(const FinetuneRequest& request, const ModelConfig& model,
                                           const std::string& name) {
  request.check();
  require(model.unet.time_cond_proj_dim == 0,
          "this model is distilled with its guidance built in, which fine-tuning would undo: train "
          "on the model that it was made from");
  require(model.extra_input == ExtraInput::None,
          "this is {} model, which Sfumato cannot fine-tune: train on the model that it was made "
          "from, whose adapters also fit this one",
          model.extra_input == ExtraInput::Depth ? "a depth-conditioned" : "an inpainting");
  require(!model.family.takes_aesthetic_score,
          "this is a refiner, which Sfumato cannot fine-tune: train on the base model");
  FinetuneRequest asked = with_preferences(request, model.preferences);
  asked.precision = precision_of(request);
  const Settings picture = Settings::resolve({.size = asked.size, .sampler = kSampler}, model);
  require(picture.framing.canvas == picture.size,
          "the size is {}, but this model trains on sides that are multiples of {}", picture.size,
          model.vae.factor());
  const double prior_weight =
      asked.class_prompt || asked.class_images ? asked.prior_weight.value_or(1) : 0;
  const TrainingOptions training = training_options(asked, prior_weight > 0);
  const bool text_encoders = asked.text_encoders.value_or(false);
  require(text_encoders || !asked.text_rate, "--text-lr applies only with --text-encoders");

  const std::string token = asked.token.value_or(name);
  std::optional<std::string> instance_prompt = asked.instance_prompt;
  if (asked.method == Method::Embedding && !instance_prompt)
    instance_prompt = "a photo of " + token;
  const bool is_imitated =
      training.precision != DType::F32 && BackendScope::current().device() == nullptr;
  return {.method = asked.method,
          .size = picture.size,
          .batch = asked.batch.value_or(1),
          .seed = asked.seed,
          .instance_prompt = instance_prompt,
          .text_encoders = text_encoders,
          .text_rate_factor = asked.text_rate ? *asked.text_rate / training.rate.peak : 1,
          .adapter = adapter_options(asked),
          .inversion = {token, asked.vectors.value_or(1), asked.initial_text.value_or("object")},
          .class_count = images_to_draw(asked, prior_weight),
          .prior_weight = prior_weight,
          .objective = {picture.sampler.prediction(), asked.min_snr, asked.noise_offset,
                        asked.caption_dropout},
          .training = training,
          .validate_every = asked.validate_every.value_or(kValidateEvery),
          .sample_every = asked.sample_every.value_or(kSampleEvery),
          .precision = is_imitated ? Precision::F32 : asked.precision};
}

Fingerprint FinetuneSettings::fingerprint() const {
  Fingerprint entries;
  const auto add = [&](const char* option, const auto& value) {
    entries.emplace_back(option, fmt::format("{}", value));
  };
  add("--method", name_of(method));
  add("--size", size);
  add("--batch", batch);
  add("--accumulate", training.accumulation / (prior_weight > 0 ? 2 : 1));
  add("--seed", seed);
  add("--text-encoders", text_encoders);
  add("--prior-weight", prior_weight);
  add("--class-count", class_count);
  add("--prediction", name_of(objective.prediction));
  add("--min-snr", objective.min_snr);
  add("--noise-offset", objective.noise_offset);
  add("--caption-dropout", objective.caption_dropout);
  if (text_encoders) add("--text-lr", text_rate_factor * training.rate.peak);
  if (is_adapter()) {
    add("--rank", adapter.rank);
    add("--alpha", adapter.alpha);
    add("--factor", adapter.factor);
    add("--convolutions", adapter.convolutions);
  }
  if (method == Method::Embedding) {
    add("--token", inversion.word);
    add("--vectors", inversion.vectors);
    add("--initial-text", inversion.initial_text);
  }
  return entries;
}

Request FinetuneSettings::picture_of(const std::string& prompt) const {
  return {.prompt = prompt,
          .prompt_options = {.emphasis = Emphasis::None},  // As captions are read.
          .size = size,
          .sampler = kSampler,
          .seed = 0,
          .precision = precision,
          .refuse_over_budget = false};
}

}  // namespace sfumato
