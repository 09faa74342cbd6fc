#pragma once

#include <optional>
#include <vector>

#include "sfumato/diffusion/finetune/captions.h"
#include "sfumato/diffusion/finetune/data/latent_cache.h"
#include "sfumato/diffusion/finetune/datasets.h"
#include "sfumato/diffusion/finetune/model_identity.h"
#include "sfumato/train/data/batch_order.h"
#include "sfumato/train/parallel/process_group.h"

namespace sfumato {

/// Turns a run's images and captions into Examples, by way of the caches.
///
/// With prior preservation, batches of the subject and of the class take turns, and their gradients
/// are accumulated. That is the gradient of the two batches joined, in half the memory, and the
/// two need not share a bucket.
class ExampleSource {
 public:
  /// Plans. All that it is given must outlive it; class images need not exist before `prepare`.
  ExampleSource(const DiffusionModel& model, const FinetuneSettings& settings,
                const Datasets& datasets);

  /// The memory that filling each cache takes, and the disk space of both.
  int64_t latent_peak_bytes() const { return encoder_.peak_bytes(); }
  int64_t text_peak_bytes() const { return captions_.peak_bytes(); }
  int64_t disk_bytes() const;

  void cache_latents(const TensorCache& cache, const ModelIdentity& identity,
                     const ItemProgress& progress);
  void cache_text(const TensorCache& cache, const ModelIdentity& identity,
                  const ItemProgress& progress);

  /// As TrainingTask wants them, with this process's rows only.
  std::vector<TensorTypes> batch_types() const;
  Tensors batch(int64_t micro_step);

  /// One image, with noise that depends on `number` alone.
  TensorTypes probe_types(const CaptionedImage& image) const;
  Tensors probe(const CaptionedImage& image, int64_t number) const;

 private:
  using Images = std::vector<const CaptionedImage*>;

  TensorTypes types(ImageSize bucket, int64_t count, bool with_empty_caption) const;
  Examples load(const Images& images, ImageSize bucket, bool with_empty_caption) const;

  const DiffusionModel& model_;
  const FinetuneSettings& settings_;
  const Datasets& datasets_;
  ProcessGroup::Rows rows_;
  Buckets buckets_;
  BatchOrder subject_order_;
  std::optional<BatchOrder> prior_order_;
  LatentEncoder encoder_;
  Captions captions_;
  std::optional<LatentCache> latents_;
};

}  // namespace sfumato
