#pragma once

#include <optional>
#include <string>
#include <vector>

#include "catalog.h"
#include "sfumato/diffusion/adapters/add_ons.h"

namespace sfumato::server {

struct ModelFiles {
  bool operator==(const ModelFiles&) const = default;

  Catalog::Entry model;
  std::optional<Catalog::Entry> vae;
  std::optional<Catalog::Entry> refiner;
};

/// What a client asks to be drawn, in whichever API, with its names looked up.
struct Order {
  void add_adapter(const Catalog& catalog, std::string_view name, double weight);

  /// `picture` is in base64, or empty for the one that is edited.
  void add_control(const Catalog& catalog, std::string_view model, std::string_view picture,
                   double weight, bool finds_edges);

  /// Looks up the prompt's tags. Throws on what no model could do, and on what is past a limit.
  void complete(const Catalog& catalog);

  /// Whether it may share a batch with `other`, as far as can be told without the model.
  bool is_like(const Order& other) const;

  int64_t picture_bytes() const;

  ModelFiles files;
  AddOnChoices add_ons;
  std::vector<Catalog::Entry> controls;  ///< One for each of the request's.
  Request request;
  std::vector<std::string> notices;

  ImageFormat format = ImageFormat::Png;
  bool is_sent = true;   ///< Whether the images wait in memory for a reply.
  bool is_kept = false;  ///< Whether they go to the gallery.
};

/// Throws if the model would have to draw more pixels than a request may ask for.
void check_drawn_size(ImageSize size);

/// Of `width` and `height`; nothing if neither is there. Throws unless both are, and are in range.
std::optional<ImageSize> size_in(const Config& fields);

}  // namespace sfumato::server
