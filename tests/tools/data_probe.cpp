// data_probe list DATA [FALLBACK]      a line of JSON for each image; notes go to standard error
// data_probe decode IN OUT.png [SIZE]  an image as training sees it
// data_probe latents DATA VAE SIZE STEP CACHE OUT   fills a cache, and copies its latents to OUT

#include <exception>

#include "sfumato/core/error.h"
#include "sfumato/diffusion/components.h"
#include "sfumato/diffusion/finetune/data/identity.h"
#include "sfumato/diffusion/finetune/data/latent_cache.h"
#include "sfumato/formats/config.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/image_reading.h"

namespace sfumato {
namespace {

using Arguments = std::vector<std::string>;

void list(const Arguments& arguments) {
  DatasetOptions options;
  if (arguments.size() > 1) options.fallback_caption = arguments[1];
  const Dataset dataset = Dataset::read(arguments.at(0), options);
  for (const std::string& note : dataset.notes) fmt::println(stderr, "{}", note);
  for (const CaptionedImage& image : dataset.images) {
    const Config line({{"name", image.name},
                       {"caption", image.caption},
                       {"size", format_as(image.size)},
                       {"sha256", image.sha256}});
    fmt::println("{}", line.to_json());
  }
}

void decode(const Arguments& arguments) {
  const std::string& name = arguments.at(0);
  const std::string bytes = read_file(name);
  const Image image = arguments.size() > 2
                          ? decode_image(bytes, name, ImageSize::parse(arguments[2]))
                          : decode_image(bytes, name);
  write_file_atomically(arguments.at(1), encode_image(image, ImageFormat::Png));
}

void latents(const Arguments& arguments) {
  const Dataset dataset = Dataset::read(arguments.at(0), {.fallback_caption = ""});
  const std::filesystem::path vae = arguments.at(1);
  const Buckets buckets(ImageSize::parse(arguments.at(2)), std::stoi(arguments.at(3)));
  const StoredNetwork stored = read_network_folder(vae);
  LatentEncoder encoder(VaeEncoder(stored.weights("vae"), VaeConfig::from(stored.config)),
                        buckets.sizes());
  const LatentCache cache(TensorCache(arguments.at(4)), component_identity(vae, arguments[4]));
  int64_t encoded = 0;
  const AllocationMeter meter;
  std::vector<const CaptionedImage*> images;
  for (const CaptionedImage& image : dataset.images) images.push_back(&image);
  cache.fill(images, buckets, encoder, [&encoded](int64_t, int64_t) { ++encoded; });
  const Config report(
      {{"encoded", encoded}, {"planned", encoder.peak_bytes()}, {"allocated", meter.peak()}});
  fmt::println("{}", report.to_json());
  TensorMap tensors;
  for (const CaptionedImage& image : dataset.images) {
    const Latent latent = cache.read(image, buckets.nearest(image.size));
    tensors[image.name + " mean"] = latent.mean;
    tensors[image.name + " deviation"] = latent.deviation;
  }
  write_safetensors(arguments.at(5), tensors);
}

}  // namespace
}  // namespace sfumato

int main(int argc, char** argv) try {
  using namespace sfumato;
  if (argc < 2) return 2;
  const std::map<std::string, void (*)(const Arguments&)> commands = {
      {"list", list}, {"decode", decode}, {"latents", latents}};
  commands.at(argv[1])({argv + 2, argv + argc});
  return 0;
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
