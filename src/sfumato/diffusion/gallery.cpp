#include "sfumato/diffusion/gallery.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <limits>

#include "sfumato/core/error.h"
#include "sfumato/core/strings.h"
#include "sfumato/diffusion/image_output.h"
#include "sfumato/diffusion/parameters.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/image_text.h"
#include "sfumato/formats/thumbnail.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

constexpr size_t kIdDigits = 13;

std::optional<Gallery::Id> id_in(std::string_view name) {
  if (name.find_first_not_of("0123456789") != kIdDigits || !name.ends_with(".png")) return {};
  Gallery::Id id = 0;
  std::from_chars(name.begin(), name.end(), id);
  return id;
}

/// Our text comes before the pixels, so a search need not read whole files.
std::string parameters_of_png(const fs::path& file) {
  char head[8192];
  try {
    return parameters_in(File(file, O_RDONLY).read(head)).value_or("");
  } catch (const Error&) {
    return read_parameters(file).value_or("");
  }
}

bool has_words(std::string_view parameters, const std::string& words) {
  const std::string prompt = ascii_lower(Parameters::parse(parameters).prompt);
  return std::ranges::all_of(split(words, ' '), [&](std::string_view word) {
    return prompt.find(word) != std::string::npos;
  });
}

}  // namespace

Gallery::Gallery(fs::path folder) : folder_(std::move(folder)) {
  std::error_code missing;
  for (const fs::path& file : fs::directory_iterator(folder_, missing)) {
    if (const auto id = id_in(file.filename().native())) names_[*id] = file.filename();
  }
  if (!names_.empty()) latest_ = names_.rbegin()->first;
}

Gallery::Id Gallery::add(std::string_view png, std::string_view prompt) {
  using namespace std::chrono;
  const Id now = duration_cast<milliseconds>(system_clock::now().time_since_epoch()).count();
  const std::scoped_lock lock(mutex_);
  for (;;) {
    latest_ = std::max(latest_ + 1, now);
    std::string name = fmt::format("{:0{}}-{}.png", latest_, kIdDigits, file_stem_of(prompt));
    if (!write_new_file(folder_ / name, png)) continue;
    names_[latest_] = std::move(name);
    return latest_;
  }
}

void Gallery::remove(Id id) {
  fs::remove(image_file(id));
  fs::remove(thumbnail_file(id));
  const std::scoped_lock lock(mutex_);
  names_.erase(id);
}

int64_t Gallery::size() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(names_);
}

bool Gallery::contains(Id id) const {
  const std::scoped_lock lock(mutex_);
  return names_.contains(id);
}

std::vector<Gallery::Entry> Gallery::page(std::optional<Id> before, size_t count,
                                          std::string_view words) const {
  const std::string wanted = ascii_lower(words);
  std::vector<Entry> entries;
  for (auto entry = newest_before(before.value_or(std::numeric_limits<Id>::max()));
       entry && entries.size() < count; entry = newest_before(entry->id)) {
    try {
      entry->parameters = parameters_of_png(folder_ / entry->file_name);
    } catch (const Error&) {
      continue;
    }
    if (has_words(entry->parameters, wanted)) entries.push_back(*entry);
  }
  return entries;
}

std::string Gallery::png(Id id) const { return read_file(image_file(id)); }

std::string Gallery::thumbnail(Id id) const {
  const fs::path file = thumbnail_file(id);
  if (fs::exists(file)) return read_file(file);
  std::string webp = thumbnail_of(png(id), image_file(id).filename().native());
  write_file_atomically(file, webp);
  return webp;
}

fs::path Gallery::image_file(Id id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = names_.find(id);
  require(found != names_.end(), "the gallery has no image {}", id);
  return folder_ / found->second;
}

fs::path Gallery::thumbnail_file(Id id) const {
  return folder_ / ".thumbnails" / fmt::format("{}.webp", id);
}

std::optional<Gallery::Entry> Gallery::newest_before(Id id) const {
  const std::scoped_lock lock(mutex_);
  auto found = names_.lower_bound(id);
  if (found == names_.begin()) return std::nullopt;
  --found;
  return Entry{found->first, found->second};
}

}  // namespace sfumato
