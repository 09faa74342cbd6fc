#include "sfumato/diffusion/finetune/request.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "sfumato/core/error.h"
#include "sfumato/diffusion/editing/framing.h"
#include "sfumato/diffusion/request.h"

namespace sfumato {
namespace {

constexpr std::array<std::string_view, 4> kMethodNames = {"lora", "lokr", "full", "embedding"};

constexpr int64_t kMaxSteps = 1'000'000'000;
constexpr int64_t kMaxBatch = 4096;
constexpr int64_t kMaxRank = 4096;
constexpr int64_t kMaxVectors = 75;
constexpr int64_t kMaxClassImages = 100'000;
constexpr int64_t kSideMultiple = 8;
constexpr double kMaxWeight = 1000;

void check_positive(std::string_view option, std::optional<double> value) {
  if (!value) return;
  require(*value > 0 && std::isfinite(*value), "{} is {}, but it must be above 0", option, *value);
}

void check_numbers(const FinetuneRequest& request) {
  Request{.size = request.size, .seed = request.seed}.check();
  if (request.size) {
    const ImageSize nearest = scaled_size(*request.size, 1, kSideMultiple);
    require(nearest == *request.size,
            "the size is {}, but each side must be a multiple of {}: try --size {}", *request.size,
            kSideMultiple, nearest);
  }
  check_range<int64_t>("--rank", request.rank, 1, kMaxRank);
  check_positive("--alpha", request.alpha);
  check_range<int64_t>("--factor", request.factor, 1, kMaxRank);
  check_range<int64_t>("--vectors", request.vectors, 1, kMaxVectors);
  check_range<int64_t>("--class-count", request.class_count, 1, kMaxClassImages);
  check_range<double>("--prior-weight", request.prior_weight, 0, kMaxWeight);
  check_range<double>("--min-snr", request.min_snr, 0, kMaxWeight);
  check_range<double>("--noise-offset", request.noise_offset, 0, 1);
  check_range<double>("--caption-dropout", request.caption_dropout, 0, 1);
  check_range<int64_t>("--steps", request.steps, 1, kMaxSteps);
  check_range<int64_t>("--batch", request.batch, 1, kMaxBatch);
  check_range<int64_t>("--accumulate", request.accumulation, 1, kMaxBatch);
  check_range<double>("--weight-decay", request.weight_decay, 0, kMaxWeight);
  check_positive("--lr", request.rate);
  check_positive("--text-lr", request.text_rate);
  check_range<int64_t>("--warmup", request.warmup_steps, 0, kMaxSteps);
  check_range<int64_t>("--decay-steps", request.decay_steps, 1, kMaxSteps);
  check_range<double>("--clip", request.max_gradient_norm, 0, kMaxWeight);
  require(request.ema_decay >= 0 && request.ema_decay < 1,
          "--ema is {}, but it must be at least 0 and below 1", request.ema_decay);
  check_range<int64_t>("--validate-every", request.validate_every, 0, kMaxSteps);
  check_range<int64_t>("--sample-every", request.sample_every, 0, kMaxSteps);
  check_range<int64_t>("--save-every", request.save_every, 0, kMaxSteps);
  check_range<int>("--recompute", request.recompute, 0, std::numeric_limits<int>::max());
}

/// An option that would be ignored is a mistake, and hours may pass before it shows.
void check_combinations(const FinetuneRequest& request) {
  const auto only = [](std::string_view option, const auto& value, bool applies,
                       std::string_view with) {
    require(!value.has_value() || applies, "{} applies only with {}", option, with);
  };
  const Method method = request.method;
  const bool adapts = method == Method::Lora || method == Method::Lokr;
  const bool inverts = method == Method::Embedding;
  only("--rank", request.rank, adapts, "--method lora or lokr");
  only("--alpha", request.alpha, adapts, "--method lora or lokr");
  only("--convolutions", request.convolutions, adapts, "--method lora or lokr");
  only("--factor", request.factor, method == Method::Lokr, "--method lokr");
  only("--text-encoders", request.text_encoders, !inverts, "--method lora, lokr or full");
  only("--start-from", request.start_from, method != Method::Full,
       "--method lora, lokr or embedding");
  only("--token", request.token, inverts, "--method embedding");
  only("--vectors", request.vectors, inverts, "--method embedding");
  only("--initial-text", request.initial_text, inverts, "--method embedding");
  only("--class-count", request.class_count, request.class_prompt && !request.class_images,
       "--class-prompt, and no --class-images");
  only("--prior-weight", request.prior_weight, request.class_prompt || request.class_images,
       "--class-prompt or --class-images");
  only("--decay-steps", request.decay_steps, request.decay != Decay::Constant,
       "--schedule cosine or polynomial");
  require(!inverts || request.caption_dropout < 1,
          "--caption-dropout 1 hides the new word from every step: pass a smaller share");
  require(!request.class_prompt || request.class_prompt != request.instance_prompt ||
              request.prior_weight == 0,
          "--class-prompt equals --instance-prompt, so each would undo the other: give the subject "
          "a rare word of its own, as in \"sks cat\"");
}

}  // namespace

Method parse_method(std::string_view name) {
  const auto found = std::ranges::find(kMethodNames, name);
  require(found != kMethodNames.end(), "--method is lora, lokr, full or embedding, not {:?}", name);
  return static_cast<Method>(found - kMethodNames.begin());
}

std::string_view name_of(Method method) { return kMethodNames.at(static_cast<size_t>(method)); }

void FinetuneRequest::check() const {
  require(precision != Precision::Int8,
          "int8 is too coarse for gradients: train with --precision auto, f32 or int16");
  require(!data.empty(), "the name of the data is empty: give a folder of images");
  require(!output.empty(), "-o is empty: give a folder for the results");
  require(output.extension() != ".safetensors" || std::filesystem::is_directory(output),
          "-o names the folder that the result is written into: pass -o {}",
          std::filesystem::path(output).replace_extension().string());
  check_numbers(*this);
  check_combinations(*this);
}

}  // namespace sfumato
