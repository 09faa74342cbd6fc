#include "sfumato/diffusion/finetune/class_images.h"

#include "sfumato/core/error.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/sha256.h"
#include "sfumato/train/parallel/process_group.h"

namespace sfumato {

namespace fs = std::filesystem;

ClassImages::ClassImages(ModelSource model, Request picture, int64_t count)
    : base_(std::move(model)), picture_(std::move(picture)), count_(count) {}

Dataset ClassImages::expected() const {
  Dataset dataset;
  for (int64_t k = 0; k < count_; ++k) {
    dataset.images.push_back(
        {.name = fmt::format("{:05}.png", k), .caption = picture_.prompt, .size = *picture_.size});
  }
  return dataset;
}

GenerationJob ClassImages::job(int64_t first, int64_t last, int64_t max_memory) const {
  Request request = picture_;
  request.seed = first;
  request.count = static_cast<int>(last - first);
  request.max_memory = max_memory;
  return {base_, request};
}

void ClassImages::draw(Dataset& dataset, const fs::path& root, const ModelIdentity& identity,
                       int64_t max_memory, const ItemProgress& progress) const {
  const Settings settings = Settings::resolve(picture_, base_.config);
  const std::string recipe =
      fmt::format("{} {:?} {} {} {} {} {} {}", identity.whole(), settings.prompt, settings.size,
                  settings.steps, settings.guidance, name_of(settings.sampler.kind()),
                  name_of(settings.sampler.schedule()), name_of(settings.sampler.prediction()));
  const fs::path folder = root / sha256_of_bytes(recipe).substr(0, 16);
  for (CaptionedImage& image : dataset.images) image.file = folder / image.name;
  ProcessGroup::world().share_out([&](Part part) {
    std::vector<int64_t> missing;
    for (int64_t k = part.begin(count_); k < part.end(count_); ++k) {
      if (!fs::exists(dataset.images[k].file)) missing.push_back(k);
    }
    if (missing.empty()) return;
    const int64_t first = missing.front();
    const auto save = [&](int index, const Image& image) {
      // One that is there already may have been trained on.
      std::ignore =
          write_new_file(dataset.images[first + index].file, encode_image(image, ImageFormat::Png));
    };
    const auto report = [&](const Progress& now) { progress(first + now.image, part.end(count_)); };
    job(first, missing.back() + 1, max_memory).run({.image = save, .progress = report});
  });
  for (CaptionedImage& image : dataset.images) image.sha256 = sha256_of(image.file);
}

}  // namespace sfumato
