#pragma once

#include <filesystem>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sfumato/diffusion/adapters/adapter_file.h"
#include "sfumato/diffusion/adapters/textual_inversion.h"
#include "sfumato/diffusion/parameters.h"

namespace sfumato {

struct AdapterChoice {
  static constexpr double kMaxStrength = 100;

  /// "FILE" or "FILE:WEIGHT". A file's name may hold colons too.
  static AdapterChoice parse(std::string_view text);

  std::filesystem::path file;
  AdapterStrength strength;
  std::optional<std::string> name;  ///< For an image's tags. By default the file's.
};

/// What a user asks for, beside the tags of a prompt.
struct AddOnChoices {
  std::vector<AdapterChoice> adapters;
  std::vector<std::filesystem::path> embeddings;
  std::vector<std::filesystem::path> folders;  ///< For tags; if empty, default_adapter_folders.

  /// The files of tags that are known already, by the tags' names.
  std::map<std::string, std::filesystem::path> tagged;
};

/// The adapters and embeddings that one prompt is drawn with.
class AddOns {
 public:
  enum class Parts : uint8_t { All, Words };

  /// The model has them for as long as this lives, and is then as it was before.
  class InUse {
   public:
    InUse(const AddOns& add_ons, DiffusionModel& model, Parts parts = Parts::All);

   private:
    TemporaryWords words_;
    std::list<AdapterPlug> plugs_;
  };

  /// Opens the chosen files and those of the prompt's <lora:name:weight> tags. Throws on what no
  /// model could use, so that it is known before one is fetched. A tag that names a chosen file
  /// stands for that choice, so that an image's settings can be repeated with the same options.
  AddOns(const AddOnChoices& choices, std::string_view prompt, const std::filesystem::path& model);

  /// Sentences for the user: what the files hold that has no effect.
  std::vector<std::string> notices(const DiffusionModel& model, const Settings& settings) const;

  const Credits& credits() const { return credits_; }

 private:
  void open(const AdapterChoice& choice, const std::string& name, bool in_prompt);

  std::vector<std::pair<AdapterFile, AdapterStrength>> adapters_;
  std::vector<EmbeddingFile> embeddings_;
  Credits credits_;
};

}  // namespace sfumato
