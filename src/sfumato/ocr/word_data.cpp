#include "sfumato/ocr/word_data.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <set>

#include "sfumato/core/interrupt.h"
#include "sfumato/core/strings.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/image_reading.h"
#include "sfumato/formats/sha256.h"
#include "sfumato/train/data/inventory.h"

namespace sfumato::ocr {
namespace {

namespace fs = std::filesystem;

/// In order, and without the hidden ones.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  for (const fs::path& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.filename();
    if (!name.starts_with('.') && name != "__MACOSX") entries.push_back(entry);
  }
  std::ranges::sort(entries);
  return entries;
}

bool is_label_file(const fs::path& file) {
  static const std::set<std::string> kStems = {"gt", "label", "labels", "metadata", "annotation"};
  const FileKind kind = kind_of(file);
  return (kind == FileKind::Caption || kind == FileKind::Table) &&
         kStems.contains(ascii_lower(file.stem().native()));
}

/// Finds the LMDBs' folders and the label files under paths, each once.
struct Search {
  void visit(const fs::path& path) {
    check_interrupt();
    if (!seen.insert(fs::canonical(path)).second) return;
    if (!fs::is_directory(path) || fs::exists(path / "data.mdb")) return found.push_back(path);
    const std::vector<fs::path> entries = entries_of(path);
    std::vector<std::string> label_files;
    std::ranges::copy_if(entries, std::back_inserter(label_files), is_label_file);
    require(label_files.size() < 2, "{} has several label files ({}): name the one to use",
            path.string(), first_few(label_files));
    if (!label_files.empty()) return visit(label_files[0]);
    for (const fs::path& entry : entries) {
      if (fs::is_directory(entry)) visit(entry);
    }
  }

  std::set<fs::path> seen;
  std::vector<fs::path> found;
};

std::vector<fs::path> find_sets(const std::vector<fs::path>& paths) {
  Search search;
  for (fs::path path : paths) {
    require(fs::exists(path), "there is no {}", path.string());
    if (path.filename() == "data.mdb") path = path.has_parent_path() ? path.parent_path() : ".";
    const size_t before = search.found.size();
    const bool is_new = !search.seen.contains(fs::canonical(path));
    search.visit(path);
    require(
        !is_new || search.found.size() > before,
        "{} holds no LMDB, and no label file with a name such as gt.txt or labels.csv: name the "
        "label file itself",
        path.string());
  }
  return search.found;
}

void leave_out(const WordData& held_out, std::vector<fs::path>& sets, Findings& findings) {
  const auto is_held_out = [&](const fs::path& set) {
    return std::ranges::any_of(held_out.parts(),
                               [&](const auto& part) { return fs::equivalent(part.name, set); });
  };
  std::vector<std::string> names;
  std::ranges::copy_if(sets, std::back_inserter(names), is_held_out);
  if (names.size() == sets.size()) return findings.note("both trained and validated on", names);
  findings.note("left out of training, as validation data", names);
  std::erase_if(sets, is_held_out);
}

/// Counts samples of one kind, of which there may be millions, and names the first.
struct Tally {
  void add(const WordSet& set, int64_t sample, std::string_view label) {
    constexpr size_t kShownBytes = 80;
    if (count++ > 0) return;
    example = fmt::format("{:?} for {}", label.substr(0, kShownBytes), set.name(sample));
  }

  void report(std::string_view what, Findings& findings) const {
    if (count > 0)
      findings.notes.push_back(fmt::format("{}: {}, such as {}", what, count, example));
  }

  int64_t count = 0;
  std::string example;
};

/// A wrong folder would otherwise give a line for each sample.
void refuse_briefly(const std::vector<fs::path>& paths, Findings& findings) {
  constexpr size_t kListed = 50;
  std::vector<std::string> names(paths.begin(), paths.end());
  findings.refuse_problems(first_few(names), kListed);
}

int64_t pixels_in(std::string_view bytes, std::string_view name) {
  const ImageSize size = check_image(bytes, name);
  return size.width * size.height;
}

}  // namespace

WordData::WordData(const std::vector<fs::path>& paths, const AbinetConfig& model,
                   const Options& options)
    : alphabet_(model.alphabet) {
  Findings findings;
  std::vector<fs::path> sets = find_sets(paths);
  if (options.held_out != nullptr) leave_out(*options.held_out, sets, findings);
  for (const fs::path& path : sets) {
    findings.attempt([&] {
      parts_.push_back(
          {path, fs::is_directory(path) ? open_lmdb(path) : open_label_file(path, findings)});
    });
  }
  const bool is_training = options.use == Use::Training;
  choose_samples(is_training ? model.max_length : std::numeric_limits<int64_t>::max(), findings);
  try_pictures(is_training ? std::min(size(), kTriedForTraining) : size(), options.progress,
               findings);
  refuse_briefly(paths, findings);
  require(size() > 0, "there are no words that this model can spell in {}{}", paths.at(0).string(),
          findings.notes_for_refusal());
  notes_ = std::move(findings.notes);
}

void WordData::choose_samples(int64_t longest, Findings& findings) {
  Tally empty, overlong, respelt;
  for (Part& part : parts_) {
    const WordSet& set = *part.set;
    part.begin = size();
    for (int64_t i = 0; i < set.size(); ++i) {
      check_interrupt();
      findings.attempt([&] {
        const std::string label = set.label(i);
        const auto [classes, lost_letters] = alphabet_.spell(label);
        if (classes.empty()) return empty.add(set, i, label);
        if (std::ssize(classes) > longest) return overlong.add(set, i, label);
        if (lost_letters) respelt.add(set, i, label);
        samples_.push_back(i);
        add_to_digest(alphabet_.text(classes));
      });
    }
    part.end = size();
  }
  empty.report("words left out, with no character of the model's alphabet", findings);
  overlong.report(fmt::format("words left out, with over {} characters", longest), findings);
  respelt.report("words that lose letters, which the model's alphabet lacks", findings);
}

void WordData::try_pictures(int64_t count, const ItemProgress& progress, Findings& findings) {
  std::vector<std::string> digests(count);
  std::vector<int64_t> pixels(count);
  const auto try_one = [&](int64_t i) {
    const int64_t sample = i * size() / count;
    const std::string bytes = set_of(sample).picture(samples_[sample]);
    pixels[i] = pixels_in(bytes, name(sample));
    digests[i] = sha256_of_bytes(bytes);
  };
  findings.attempt_each(count, try_one, progress);
  for (const std::string& digest : digests) add_to_digest(digest);
  digest_ = sha256_of_bytes(digest_);
  if (count > 0) most_pixels_ = std::ranges::max(pixels);
}

void WordData::add_to_digest(std::string_view text) {
  constexpr size_t kGatheredBytes = 1 << 16;
  digest_.append(text) += '\n';
  if (digest_.size() > kGatheredBytes) digest_ = sha256_of_bytes(digest_);
}

const WordSet& WordData::set_of(int64_t sample) const {
  return *std::ranges::upper_bound(parts_, sample, {}, &Part::end)->set;
}

std::string WordData::name(int64_t sample) const { return set_of(sample).name(samples_[sample]); }

std::vector<int64_t> WordData::spelling(int64_t sample) const {
  return alphabet_.spell(set_of(sample).label(samples_[sample])).classes;
}

Image WordData::picture(int64_t sample) const {
  return decode_image(set_of(sample).picture(samples_[sample]), name(sample));
}

PictureFiles PictureFiles::find(const std::vector<fs::path>& paths, const ItemProgress& progress) {
  std::vector<std::string> files;
  for (const fs::path& path : paths) {
    const size_t before = files.size();
    if (fs::is_directory(path)) {
      std::ranges::copy_if(entries_of(path), std::back_inserter(files),
                           [](const fs::path& file) { return kind_of(file) == FileKind::Image; });
    } else {
      files.push_back(path);
    }
    require(files.size() > before, "there are no pictures in {}", path.string());
  }
  require(!files.empty(), "there are no pictures to read");
  Findings findings;
  std::vector<int64_t> pixels(files.size());
  const auto try_one = [&](int64_t i) { pixels[i] = pixels_in(read_file(files[i]), files[i]); };
  findings.attempt_each(std::ssize(files), try_one, progress);
  if (files.size() == 1 && !findings.problems.empty()) throw Error(findings.problems[0]);
  refuse_briefly(paths, findings);
  return {files, std::ranges::max(pixels)};
}

}  // namespace sfumato::ocr
