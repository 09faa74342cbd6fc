#include "sfumato/diffusion/finetune/captions.h"

#include <algorithm>

#include "sfumato/core/error.h"
#include "sfumato/diffusion/text_conditioning.h"
#include "sfumato/train/parallel/process_group.h"

namespace sfumato {

Captions::Captions(const DiffusionModel& model, std::vector<std::string> captions, bool trains_text)
    : model_(model), captions_(std::move(captions)) {
  std::ranges::sort(captions_);
  captions_.erase(std::ranges::unique(captions_).begin(), captions_.end());
  chunks_ = count_chunks(model, captions_);
  types_ = types_of(tokens_of(""));
  if (trains_text) return;

  const TensorTypes tokens = types_;
  const auto encode = [&](const Tensors& inputs) {
    Tensors text = encode_tokens(model, inputs);
    types_ = types_of(text);
    return text;
  };
  plan_ = compile(encode, {.arena = arena_}).plan(tokens);
}

Tensors Captions::tokens_of(const std::string& caption) const {
  return tokenize_prompts(model_, std::span(&caption, 1), chunks_);
}

int64_t Captions::disk_bytes() const {
  return plan_ ? std::ssize(captions_) * plan_->memory().outputs : 0;
}

void Captions::prepare(const TensorCache& cache, const std::string& text_identity,
                       const ItemProgress& progress) {
  if (!plan_) return;
  const auto encode = [&](const std::string& caption) {
    TensorMap named;
    for (const Tensor& part : plan_->run(tokens_of(caption))) {
      named.emplace(std::to_string(named.size()), part);
    }
    return named;
  };
  cache_.emplace(cache, fmt::format("{} in {} chunks", text_identity, chunks_));
  ProcessGroup::world().share_out(
      [&](Part part) { cache_->fill(part.of(captions_), encode, progress); });
  plan_->unload();
  arena_->release();
}

Tensors Captions::read(const std::string& caption) const {
  if (!plan_) return tokens_of(caption);
  Tensors text;
  for (const auto& [position, part] : cache_->read(caption)) text.push_back(part);
  return text;
}

}  // namespace sfumato
