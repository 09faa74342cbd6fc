#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "sfumato/diffusion/adapters/add_ons.h"
#include "sfumato/diffusion/parameters.h"

namespace sfumato {

/// A model's name without the " [hash]" and the extension that A1111 may give it.
std::string_view bare_model_name(std::string_view stored);

/// Fills what `request` leaves open, apart from its prompt, and checks it.
void read_stored_settings(const Parameters& stored, Request& request,
                          const ModelNames& models = {});

/// The settings that an image stores, ours or A1111's, for drawing it again. An image may come from
/// anyone, so what it names is only ever looked for on this machine.
class Repetition {
 public:
  /// Throws if the file holds no settings.
  explicit Repetition(std::filesystem::path image);

  /// The stored one, without the tags of the adapters that are `chosen` with a weight.
  std::string prompt(std::span<const AdapterChoice> chosen) const;

  /// Fills what `models` leaves open, if a model of the stored name is the starter, is in the hub's
  /// cache, or is in the current folder or the image's. Throws if that leaves no main model.
  /// Returns a sentence for each that it found.
  std::vector<std::string> fill_models(ModelNames& models) const;

  /// `read_stored_settings`, with errors that name the image.
  void fill_request(Request& request, const ModelNames& models) const;

  /// A sentence for each stored setting that neither an option replaced nor `drawn` repeats.
  /// Reads all of a single-file model, if the image has a hash to compare.
  std::vector<std::string> departures(const Parameters& drawn, const ModelNames& models) const;

 private:
  std::filesystem::path image_;
  Parameters stored_;
};

}  // namespace sfumato
