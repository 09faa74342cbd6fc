#include "sfumato/train/data/listing.h"

#include <algorithm>
#include <set>

#include "sfumato/train/data/captions.h"
#include "sfumato/train/data/inventory.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

void set_caption(Listing& listing, const std::string& image, const Listing::Entry& given) {
  Listing::Entry& entry = listing.images[image];
  require(entry.caption.empty() || entry.caption == given.caption,
          "{} has two captions, {:?} ({}) and {:?} ({}): remove one", image, entry.caption,
          entry.source, given.caption, given.source);
  entry = given;
}

/// The path from the root of the image in a row of `table`.
std::string locate(const fs::path& root, const fs::path& table, const TableRow& row) {
  std::string from_windows = row.image;
  std::ranges::replace(from_windows, '\\', '/');
  for (const fs::path& written : {row.image, fs::path(from_windows)}) {
    const fs::path file = (root / table.parent_path() / written).lexically_normal();
    if (std::error_code ignored; fs::exists(file, ignored)) return file.lexically_relative(root);
  }
  const bool has_drive = from_windows.size() > 2 && from_windows.compare(1, 2, ":/") == 0;
  fail("{} names {}, which does not exist{}", row.place, row.image.string(),
       has_drive ? ": give the path from the table's folder, with no drive" : "");
}

void add_table(Listing& listing, const fs::path& table, Findings& findings) {
  std::vector<std::string> uncaptioned;
  for (const TableRow& row : read_caption_table(listing.root, table, findings)) {
    if (!row.caption) uncaptioned.push_back(row.image);
    findings.attempt([&] {
      const std::string image = locate(listing.root, table, row);
      listing.images.try_emplace(image);
      if (row.caption) set_caption(listing, image, {*row.caption, row.place});
    });
  }
  findings.note(fmt::format(R"({} has no "text" or "caption" for)", table.string()), uncaptioned);
}

/// A table says which of the images in and below its folder belong to the data set.
void add_images(Listing& listing, const Inventory& inventory, Findings& findings) {
  std::set<fs::path> folders;
  for (const fs::path& table : inventory.tables) folders.insert(table.parent_path());
  const auto is_under_table = [&folders](fs::path path) {
    while (!path.empty()) {
      path = path.parent_path();
      if (folders.contains(path)) return true;
    }
    return false;
  };
  std::vector<std::string> unlisted;
  for (const fs::path& image : inventory.images) {
    if (!is_under_table(image)) {
      listing.images.try_emplace(image);
    } else if (!listing.images.contains(image)) {
      unlisted.push_back(image);
    }
  }
  findings.note("left out, as the table of their folder does not list them", unlisted);
}

/// a.txt is the caption of a.png, and so is a.png.txt.
void add_caption_files(Listing& listing, const Inventory& inventory, Findings& findings) {
  std::map<std::string, std::vector<std::string>> images_by_stem;
  for (const auto& [image, entry] : listing.images) {
    images_by_stem[image].push_back(image);
    images_by_stem[fs::path(image).replace_extension()].push_back(image);
  }
  std::vector<std::string> unused, shared, cut;
  for (const fs::path& file : inventory.captions) {
    const std::vector<std::string>& images = images_by_stem[fs::path(file).replace_extension()];
    if (images.size() != 1) (images.empty() ? unused : shared).push_back(file);
    for (const std::string& image : images) {
      // So that an image whose caption is bad is not also reported as having none.
      if (listing.images[image].source.empty()) listing.images[image].source = file;
      findings.attempt([&] {
        const auto [caption, has_more_lines] = CaptionFile::read(listing.root, file);
        if (has_more_lines) cut.push_back(file);
        set_caption(listing, image, {caption, file});
      });
    }
  }
  findings.note("not read, as no image has their name", unused);
  findings.note("each the caption of several images of that name", shared);
  findings.note("only the first line is the caption", cut);
}

}  // namespace

Listing Listing::make(const fs::path& data, const std::vector<fs::path>& excluded,
                      Findings& findings) {
  std::error_code error;
  const fs::path target = fs::canonical(data, error);
  require(!error, "cannot read the data {}: {}", data.string(), error.message());
  if (!fs::is_directory(target)) {
    require(kind_of(data) == FileKind::Table,
            "the data must be a folder of images, or a .jsonl or .csv file that lists them, and {} "
            "is neither",
            data.string());
    // The table itself may be a link to elsewhere, as it is in a Hugging Face cache.
    Listing listing = {fs::canonical(fs::absolute(data).parent_path())};
    add_table(listing, data.filename(), findings);
    return listing;
  }
  Listing listing = {target};
  const Inventory inventory = Inventory::take(target, excluded, findings);
  for (const fs::path& table : inventory.tables) add_table(listing, table, findings);
  add_images(listing, inventory, findings);
  add_caption_files(listing, inventory, findings);
  return listing;
}

}  // namespace sfumato
