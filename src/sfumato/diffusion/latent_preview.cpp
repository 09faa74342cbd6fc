#include "sfumato/diffusion/latent_preview.h"

#include <algorithm>

#include "sfumato/core/torch_generator.h"
#include "sfumato/diffusion/editing/bicubic.h"
#include "sfumato/diffusion/image_decoder.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

/// The latent that is decoded is noise, enlarged so that it varies slowly, as a picture's does.
constexpr int64_t kNoiseSide = 8;
constexpr int64_t kSide = 16;

constexpr int kSweeps = 50;

/// [positions, C + 1]: each position's channels, and a one.
Tensor features_of(const Tensor& latent) {
  const Tensor channels = transpose(reshape(latent, {latent.size(1), -1}));
  return concat({channels, full({channels.size(0), 1}, 1)}, 1);
}

/// The x for which features times x is nearest to `targets`. Gauss-Seidel suits these normal
/// equations, since the features are all but independent.
Tensor least_squares(const Tensor& features, const Tensor& targets) {
  const int64_t count = features.size(1);
  const std::vector<float> gram = matmul(transpose(features), features).to_vector();
  const std::vector<float> wanted = matmul(transpose(features), targets).to_vector();
  std::vector<float> x(wanted.size());
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (int64_t at = 0; at < std::ssize(x); ++at) {
      const int64_t row = at / kColours;
      float excess = -wanted[at];
      for (int64_t i = 0; i < count; ++i) {
        excess += gram[row * count + i] * x[i * kColours + at % kColours];
      }
      x[at] -= excess / gram[row * count + row];
    }
  }
  return Tensor::from(x, {count, kColours});
}

}  // namespace

LatentPreview::LatentPreview(const DiffusionModel& model) {
  const VaeConfig& vae = model.config.vae;
  const Tensor noise = TorchGenerator(0).normal({1, vae.latent_channels, kNoiseSide, kNoiseSide});
  const Tensor latent = resize_bicubic(noise, {kSide, kSide});
  PlanStore plans;
  const int64_t factor = vae.factor();
  const Image image = ImageDecoder(model, {kSide * factor, kSide * factor}, kSide, plans)(latent);
  const Tensor squares =
      Tensor::from(image.pixels, {kSide, factor, kSide, factor, kColours}, DType::F32);
  map_ = least_squares(features_of(latent), reshape(mean(squares, {1, 3}), {-1, kColours}));
}

Image LatentPreview::operator()(const Tensor& latent) const {
  const std::vector<float> values = matmul(features_of(latent), map_).to_vector();
  Image image = {latent.size(3), latent.size(2), std::vector<uint8_t>(values.size())};
  std::ranges::transform(values, image.pixels.begin(), [](float value) {
    return static_cast<uint8_t>(value > 0 ? std::min(value, 255.0F) : 0);
  });
  return image;
}

}  // namespace sfumato
