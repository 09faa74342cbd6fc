#include "sfumato/diffusion/finetune/data/latent_encoder.h"

#include <algorithm>

#include "sfumato/core/error.h"
#include "sfumato/diffusion/latents.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

TensorType pixels_of(ImageSize size) { return {DType::F32, {1, size.height, size.width, 3}}; }

}  // namespace

LatentEncoder::LatentEncoder(const VaeEncoder& encoder, const std::vector<ImageSize>& sizes)
    : arena_(std::make_shared<Arena>()) {
  const auto encode = [&encoder](const Tensors& inputs) -> Tensors {
    const auto [mean, log_variance] = encoder(permute(inputs[0], {0, 3, 1, 2}) / 127.5 - 1.0);
    return {mean, exp(log_variance * 0.5)};
  };
  const BackendScope backend(vae_backend());
  const Compiled compiled = compile(encode, {.arena = arena_});
  for (const ImageSize size : sizes) plans_[size] = compiled.plan({pixels_of(size)});
}

int64_t LatentEncoder::peak_bytes() const {
  int64_t peak = 0;
  for (const auto& [size, plan] : plans_) {
    const int64_t image = element_count(pixels_of(size).shape) + pixels_of(size).bytes();
    peak = std::max(peak, image + plan->memory().peak());
  }
  return peak;
}

Latent LatentEncoder::operator()(const Image& image) {
  const ImageSize size = {image.width, image.height};
  const auto found = plans_.find(size);
  require(found != plans_.end(), "the VAE's encoder has no plan for images of {}", size);
  if (found->second != loaded_) unload();
  loaded_ = found->second;
  const Tensors moments =
      loaded_->run({Tensor::from(image.pixels, pixels_of(size).shape, DType::F32)});
  return {moments[0], moments[1]};
}

void LatentEncoder::unload() {
  if (loaded_) loaded_->unload();
  loaded_.reset();
  arena_->release();
}

}  // namespace sfumato
