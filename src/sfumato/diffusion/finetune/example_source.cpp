#include "sfumato/diffusion/finetune/example_source.h"

#include <set>

#include "sfumato/diffusion/latents.h"
#include "sfumato/formats/image_reading.h"
#include "sfumato/ops/random.h"

namespace sfumato {
namespace {

/// In latent positions: what a UNet of four levels halves three times. For SD it is 64 pixels.
constexpr int64_t kBucketStep = 8;

/// No run has this seed, so no probe shares its noise with a training sample.
constexpr uint64_t kProbeSeed = ~uint64_t{0};

std::vector<const CaptionedImage*> all_images(const Datasets& datasets) {
  std::vector<const CaptionedImage*> images;
  for (const Dataset* dataset : {&datasets.subject, &datasets.prior}) {
    for (const CaptionedImage& image : dataset->images) images.push_back(&image);
  }
  return images;
}

std::vector<std::string> all_captions(const Datasets& datasets) {
  std::vector<std::string> captions = {""};
  for (const CaptionedImage* image : all_images(datasets)) captions.push_back(image->caption);
  return captions;
}

std::vector<ImageSize> buckets_in_use(const Datasets& datasets, const Buckets& buckets) {
  std::set<ImageSize> sizes;
  for (const CaptionedImage* image : all_images(datasets))
    sizes.insert(buckets.nearest(image->size));
  return {sizes.begin(), sizes.end()};
}

/// `concat` along the first axis, of rows of one type, for the thread that may run no ops.
Tensor join(const Tensors& rows) {
  TensorType type = rows[0].type();
  const int64_t row_bytes = type.bytes();
  type.shape[0] = std::ssize(rows);
  const auto buffer = Buffer::allocate(type.bytes());
  for (size_t i = 0; i < rows.size(); ++i) rows[i].read(buffer->data() + i * row_bytes, type.dtype);
  return {type, {buffer, {row_major(type.shape)}}};
}

Tensor time_ids_of(ImageSize original, ImageSize bucket) {
  const Crop crop = Crop::to_cover(original, bucket);
  return Tensor::from<int64_t>(
      {original.height, original.width, crop.top, crop.left, bucket.height, bucket.width},
      {1, kTimeIdCount}, DType::F32);
}

Tensor weight_of(double value) { return Tensor::from<double>({value}, {}, DType::F32); }

}  // namespace

ExampleSource::ExampleSource(const DiffusionModel& model, const FinetuneSettings& settings,
                             const Datasets& datasets)
    : model_(model),
      settings_(settings),
      datasets_(datasets),
      rows_(ProcessGroup::world().rows_of(settings.batch)),
      buckets_(settings.size, kBucketStep * model.config.vae.factor()),
      subject_order_(datasets.subject, buckets_, settings.batch, settings.seed),
      encoder_(model.encoder(), buckets_in_use(datasets, buckets_)),
      captions_(model, all_captions(datasets), settings.trains_text()) {
  if (settings.prior_weight > 0) {
    prior_order_.emplace(datasets.prior, buckets_, settings.batch, settings.seed + 1);
  }
}

int64_t ExampleSource::disk_bytes() const {
  const TensorType latent = {DType::F32, latent_shape(model_.config, settings_.size)};
  return 2 * latent.bytes() * std::ssize(all_images(datasets_)) + captions_.disk_bytes();
}

void ExampleSource::cache_latents(const TensorCache& cache, const ModelIdentity& identity,
                                  const ItemProgress& progress) {
  const Images images = all_images(datasets_);
  latents_.emplace(cache, identity.vae);
  ProcessGroup::world().share_out(
      [&](Part part) { latents_->fill(part.of(images), buckets_, encoder_, progress); });
}

void ExampleSource::cache_text(const TensorCache& cache, const ModelIdentity& identity,
                               const ItemProgress& progress) {
  captions_.prepare(cache, identity.text, progress);
}

TensorTypes ExampleSource::types(ImageSize bucket, int64_t count, bool with_empty_caption) const {
  const Shape shape = latent_shape(model_.config, bucket, count);
  const Tensor latent = Tensor::placeholder({DType::F32, shape});
  Examples examples = {.keys = sample_keys(0, 0, count),
                       .mean = latent,
                       .deviation = latent,
                       .time_ids = Tensor::placeholder({DType::F32, {count, kTimeIdCount}}),
                       .weight = weight_of(1)};
  for (TensorType type : captions_.types()) {
    type.shape[0] = count + (with_empty_caption ? 1 : 0);
    examples.text.push_back(Tensor::placeholder(type));
  }
  return types_of(examples.flatten());
}

Examples ExampleSource::load(const Images& images, ImageSize bucket,
                             bool with_empty_caption) const {
  Tensors means, deviations, time_ids;
  std::vector<Tensors> text(captions_.types().size());
  const auto add_caption = [&](const std::string& caption) {
    const Tensors parts = captions_.read(caption);
    for (size_t i = 0; i < parts.size(); ++i) text[i].push_back(parts[i]);
  };
  for (const CaptionedImage* image : images) {
    const Latent latent = latents_->read(*image, bucket);
    means.push_back(latent.mean);
    deviations.push_back(latent.deviation);
    time_ids.push_back(time_ids_of(image->size, bucket));
    add_caption(image->caption);
  }
  if (with_empty_caption) add_caption("");
  Examples examples = {.mean = join(means),
                       .deviation = join(deviations),
                       .time_ids = join(time_ids),
                       .weight = weight_of(1)};
  for (const Tensors& rows : text) examples.text.push_back(join(rows));
  return examples;
}

std::vector<TensorTypes> ExampleSource::batch_types() const {
  std::set<ImageSize> buckets;
  for (const ImageSize size : subject_order_.sizes()) buckets.insert(size);
  if (prior_order_) {
    for (const ImageSize size : prior_order_->sizes()) buckets.insert(size);
  }
  std::vector<TensorTypes> all;
  for (const ImageSize bucket : buckets) {
    all.push_back(types(bucket, rows_.count, settings_.objective.caption_dropout > 0));
  }
  return all;
}

Tensors ExampleSource::batch(int64_t micro_step) {
  const int64_t turns = prior_order_ ? 2 : 1;
  const bool is_prior = micro_step % turns == 1;
  const Dataset& dataset = is_prior ? datasets_.prior : datasets_.subject;
  const BatchOrder::Batch picked = (is_prior ? *prior_order_ : subject_order_)(micro_step / turns);
  Images images;
  for (const size_t index : std::span(picked.images).subspan(rows_.first, rows_.count)) {
    images.push_back(&dataset.images[index]);
  }

  Examples examples = load(images, picked.size, settings_.objective.caption_dropout > 0);
  examples.keys =
      sample_keys(settings_.seed, micro_step * settings_.batch + rows_.first, rows_.count);
  // The trainer averages over the turns, and DreamBooth adds them up.
  examples.weight = weight_of(static_cast<double>(turns) * (is_prior ? settings_.prior_weight : 1));
  return examples.flatten();
}

TensorTypes ExampleSource::probe_types(const CaptionedImage& image) const {
  return types(buckets_.nearest(image.size), 1, /*with_empty_caption=*/false);
}

Tensors ExampleSource::probe(const CaptionedImage& image, int64_t number) const {
  Examples examples = load({&image}, buckets_.nearest(image.size), /*with_empty_caption=*/false);
  examples.keys = sample_keys(kProbeSeed, number, 1);
  return examples.flatten();
}

}  // namespace sfumato
