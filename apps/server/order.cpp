#include "order.h"

#include <tuple>

#include "pictures.h"
#include "request_limits.h"
#include "sfumato/text/prompt_syntax.h"

namespace sfumato::server {
namespace {

void check_adapter_count(size_t count) {
  require(count <= kMaxAdapters, "a request may name at most {} adapters", kMaxAdapters);
}

}  // namespace

void Order::add_adapter(const Catalog& catalog, std::string_view name, double weight) {
  check_adapter_count(add_ons.adapters.size() + 1);
  check_range("the weight of an adapter", std::optional(weight), -AdapterChoice::kMaxStrength,
              AdapterChoice::kMaxStrength);
  const Catalog::Entry adapter = catalog.find(Catalog::Kind::Adapter, name);
  add_ons.adapters.push_back(
      {adapter.path, {weight, weight}, catalog.short_name(Catalog::Kind::Adapter, adapter)});
}

void Order::add_control(const Catalog& catalog, std::string_view model, std::string_view picture,
                        double weight, bool finds_edges) {
  require(controls.size() < kMaxControls, "a request may have at most {} ControlNets",
          kMaxControls);
  controls.push_back(catalog.find(Catalog::Kind::ControlNet, model));
  constexpr std::string_view kName = "the ControlNet's image";
  std::shared_ptr<const Image> image = request.edit.image;
  if (!picture.empty() || !image) {
    image = std::make_shared<Image>(image_in(from_base64(picture, kName), kName));
  }
  request.edit.controls.push_back({.image = image, .weight = weight, .finds_edges = finds_edges});
}

void Order::complete(const Catalog& catalog) {
  check_range("the number of steps", request.steps, 1, kMaxSteps);
  check_range("the number of steps", request.high_resolution.steps, 1, kMaxSteps);
  check_range("the number of images", std::optional(request.count.value_or(request.batch)), 1,
              kMaxImages);
  request.check();
  if (request.size) check_drawn_size(*request.size);
  if (const Edit& edit = request.edit; edit.extend) {
    const auto [left, top, right, bottom] = *edit.extend;
    const ImageSize size = {left + edit.image->width + right, top + edit.image->height + bottom};
    require(size.width * size.height <= kMaxPicturePixels,
            "the picture would be {}, and the limit is {} megapixels: extend it less", size,
            kMaxPicturePixels / 1'000'000);
  }

  take_adapter_tags(request.negative.value_or(""));  // For its limits.
  const std::vector<AdapterTag> tags = take_adapter_tags(request.prompt).adapters;
  check_adapter_count(tags.size() + add_ons.adapters.size());
  for (const AdapterTag& tag : tags) {
    add_ons.tagged[tag.name] = catalog.find(Catalog::Kind::Adapter, tag.name).path;
  }
}

bool Order::is_like(const Order& other) const {
  const auto is_plain = [](const Order& order) {
    return order.request.count.value_or(order.request.batch) == 1 && order.picture_bytes() == 0 &&
           !order.request.high_resolution.scale && !order.files.refiner;
  };
  const auto shared = [](const Order& order) {
    const Request& asked = order.request;
    return std::tie(order.files, order.add_ons.tagged, asked.size, asked.steps, asked.guidance,
                    asked.sampler, asked.schedule);
  };
  return is_plain(*this) && is_plain(other) && shared(*this) == shared(other);
}

int64_t Order::picture_bytes() const {
  const Edit& edit = request.edit;
  size_t bytes = edit.image ? edit.image->pixels.size() : 0;
  if (edit.mask) bytes += edit.mask->pixels.size();
  for (const Control& control : edit.controls) bytes += control.image->pixels.size();
  return static_cast<int64_t>(bytes);
}

void check_drawn_size(ImageSize size) {
  require(size.width * size.height <= kMaxDrawnPixels,
          "the size is {}, and the limit is {} pixels, as in 2048x2048", size, kMaxDrawnPixels);
}

std::optional<ImageSize> size_in(const Config& fields) {
  require(fields.has("width") == fields.has("height"),
          "the width and the height go together: give both, or neither for the model's own size");
  if (!fields.has("width")) return std::nullopt;
  const ImageSize size = {fields.get<int64_t>("width"), fields.get<int64_t>("height")};
  check_size("the size", size);
  check_drawn_size(size);
  return size;
}

}  // namespace sfumato::server
