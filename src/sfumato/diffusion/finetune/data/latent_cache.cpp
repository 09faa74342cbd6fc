#include "sfumato/diffusion/finetune/data/latent_cache.h"

#include <map>
#include <utility>

#include "sfumato/core/error.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/image_reading.h"
#include "sfumato/formats/sha256.h"

namespace sfumato {
namespace {

/// Goes up with any change to the way from a file's bytes to its latent.
constexpr int kPreprocessingVersion = 1;

Image read_unchanged(const CaptionedImage& image, ImageSize bucket) {
  const std::string bytes = read_file(image.file);
  require(sha256_of_bytes(bytes) == image.sha256,
          "{} changed while the data was being read: run the command again", image.file.string());
  return decode_image(bytes, image.name, bucket);
}

}  // namespace

std::string LatentCache::key_of(const CaptionedImage& image, ImageSize bucket) const {
  return fmt::format("latent {} {} {} {}", kPreprocessingVersion, image.sha256, bucket,
                     vae_identity_);
}

void LatentCache::fill(const std::vector<const CaptionedImage*>& images, const Buckets& buckets,
                       LatentEncoder& encoder, const ItemProgress& progress) const {
  // In the order of the buckets, so that the encoder is loaded once for each.
  std::map<std::pair<ImageSize, std::string_view>, const CaptionedImage*> missing;
  for (const CaptionedImage* image : images) {
    check_interrupt();
    const ImageSize bucket = buckets.nearest(image->size);
    if (!cache_.contains(key_of(*image, bucket)))
      missing.try_emplace({bucket, image->sha256}, image);
  }
  int64_t done = 0;
  for (const auto& [entry, image] : missing) {
    const ImageSize bucket = entry.first;
    const auto [mean, deviation] = encoder(read_unchanged(*image, bucket));
    cache_.write(key_of(*image, bucket), {{"mean", mean}, {"deviation", deviation}},
                 "the VAE's latent of " + image->name);
    if (progress) progress(++done, std::ssize(missing));
  }
  encoder.unload();
}

Latent LatentCache::read(const CaptionedImage& image, ImageSize bucket) const {
  const TensorMap tensors = cache_.read(key_of(image, bucket));
  return {tensors.at("mean"), tensors.at("deviation")};
}

}  // namespace sfumato
