#include "sfumato/train/data/dataset.h"

#include <algorithm>
#include <set>

#include "sfumato/core/strings.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/image_reading.h"
#include "sfumato/formats/sha256.h"
#include "sfumato/text/unicode.h"
#include "sfumato/train/data/inventory.h"
#include "sfumato/train/data/listing.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

/// What the nearest kohya folder around an image says. The root gives its words but no repeats,
/// which would be the same for all.
KohyaFolder folder_around(const fs::path& root, const fs::path& image) {
  for (fs::path folder = image.parent_path(); !folder.empty(); folder = folder.parent_path()) {
    if (const auto kohya = KohyaFolder::parse(folder.filename())) {
      return {std::max<int64_t>(kohya->repeats, 1), kohya->class_words};
    }
  }
  const auto kohya = KohyaFolder::parse(root.filename());
  return {1, kohya ? kohya->class_words : ""};
}

void report_uncaptioned(const std::vector<std::string>& names, size_t total,
                        std::string_view option, Findings& findings) {
  if (names.size() == total && total > 1) {
    findings.problems.push_back(
        fmt::format("none of the {} images has a caption: pass {}, or write a .txt file for each",
                    total, option));
    return;
  }
  for (const std::string& name : names) {
    findings.problems.push_back(fmt::format("{} has no caption: write {}, or pass {}", name,
                                            fs::path(name).replace_extension("txt").string(),
                                            option));
  }
}

std::vector<CaptionedImage> caption_all(const Listing& listing, const DatasetOptions& options,
                                        Findings& findings) {
  std::vector<CaptionedImage> images;
  std::vector<std::string> uncaptioned;
  std::map<std::string, std::vector<std::string>> by_fallback;
  std::set<std::string> repeated;
  for (const auto& [name, entry] : listing.images) {
    const KohyaFolder folder = folder_around(listing.root, name);
    images.push_back({listing.root / name, name, entry.caption, folder.repeats});
    if (folder.repeats > 1) {
      repeated.insert(
          fmt::format("{} ({} times)", fs::path(name).parent_path().string(), folder.repeats));
    }
    if (!entry.source.empty()) continue;
    images.back().caption = options.fallback_caption.value_or(folder.class_words);
    const bool has_fallback = options.fallback_caption || !folder.class_words.empty();
    (has_fallback ? by_fallback[images.back().caption] : uncaptioned).push_back(name);
  }
  report_uncaptioned(uncaptioned, images.size(), options.fallback_option, findings);
  findings.note("repeated in each epoch", {repeated.begin(), repeated.end()});
  for (const auto& [caption, names] : by_fallback) {
    findings.attempt([&] { check_utf8(caption, "the caption of " + names.front()); });
    // A blank one may be meant, or be a shell's variable that was never set.
    const bool is_expected = options.fallback_caption && !trim(caption).empty();
    if (is_expected && names.size() == images.size()) continue;
    findings.note(fmt::format("captioned {:?}, having no caption of their own", caption), names);
  }
  if (options.fallback_caption && by_fallback.empty() && !images.empty()) {
    findings.notes.push_back(
        fmt::format("each image keeps its own caption, in place of {}", options.fallback_option));
  }
  return images;
}

/// Fills in the size and the hash.
void examine(CaptionedImage& image) try {
  require(fs::is_regular_file(image.file), "{} is not a file, or is a link that leads to none",
          image.name);
  const std::string bytes = read_file(image.file);
  image.size = check_image(bytes, image.name);
  image.sha256 = sha256_of_bytes(bytes);
} catch (const Error&) {
  throw;
} catch (const std::exception& error) {
  fail("cannot read {}: {}", image.name, error.what());
}

}  // namespace

Dataset Dataset::read(const fs::path& data, const DatasetOptions& options) {
  Findings findings;
  std::vector<CaptionedImage> images =
      caption_all(Listing::make(data, options.excluded, findings), options, findings);
  findings.attempt_each(
      std::ssize(images), [&](int64_t i) { examine(images[i]); }, options.progress);
  findings.refuse_problems(data.string());
  require(!images.empty(), "there are no images to train on in {}{}", data.string(),
          findings.notes_for_refusal());
  return {std::move(images), std::move(findings.notes)};
}

}  // namespace sfumato
