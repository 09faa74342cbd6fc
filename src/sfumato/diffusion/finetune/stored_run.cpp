#include "sfumato/diffusion/finetune/stored_run.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <limits>

#include "sfumato/core/error.h"
#include "sfumato/core/strings.h"
#include "sfumato/diffusion/finetune/output_folder.h"
#include "sfumato/diffusion/image_output.h"
#include "sfumato/formats/thumbnail.h"
#include "sfumato/text/unicode.h"
#include "sfumato/train/data/inventory.h"
#include "sfumato/train/run_folder.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

using Pictures = std::vector<StoredRun::Picture>;

constexpr const char* kTable = "metadata.jsonl";
constexpr std::string_view kSamplePrefix = "step-";

/// The settings that do not decide the weights.
constexpr std::string_view kFreeSettings[] = {"steps", "sample_prompt", "sample_every"};

void check_text(std::string_view text, std::string_view what) {
  require(text.size() <= StoredRun::kMaxTextBytes, "{} has {} bytes, and the limit is {}", what,
          text.size(), StoredRun::kMaxTextBytes);
  check_utf8(text, what);
}

Pictures::iterator find_picture(Pictures& pictures, int64_t id) {
  const auto found = std::ranges::find(pictures, id, &StoredRun::Picture::id);
  require(found != pictures.end(), "the run has no image {}", id);
  return found;
}

/// The last records of a log, back to one that is not after `step`, or else to the first.
std::vector<LogRecord> end_of_log(const fs::path& log, int64_t step) {
  for (int64_t wanted = 4096;; wanted *= 16) {
    std::ifstream file(log, std::ios::binary | std::ios::ate);
    if (!file) return {};
    const int64_t start = std::max<int64_t>(int64_t{file.tellg()} - wanted, 0);
    file.seekg(start);
    std::vector<LogRecord> records;
    for (std::string line; std::getline(file, line);) {
      try {
        records.push_back(decode_record(line, log.string()));
      } catch (const Error&) {
        continue;  // The first line may lack its start, and the last its end.
      }
    }
    if (start == 0 || (!records.empty() && records.front().step <= step)) return records;
  }
}

}  // namespace

StoredRun::Upload::Upload(std::string name, std::string_view bytes)
    : name_(std::move(name)), bytes_(bytes) {
  check_text(name_, "the image's name");
  require(std::ssize(bytes) <= kMaxImageBytes, "{} is larger than {} MiB: save it as a JPEG", name_,
          kMaxImageBytes >> 20);
  thumbnail_ = thumbnail_of(bytes, name_);
}

std::vector<StoredRun> StoredRun::list(const fs::path& parent) {
  std::vector<std::pair<fs::file_time_type, fs::path>> found;
  std::error_code missing;
  for (const fs::path& folder : fs::directory_iterator(parent, missing)) {
    const auto changed = fs::last_write_time(StoredRun(folder).settings_file(), missing);
    if (!missing) found.emplace_back(changed, folder);
  }
  std::ranges::sort(found, std::greater());
  std::vector<StoredRun> runs;
  for (const auto& [changed, folder] : found) runs.push_back(StoredRun(folder));
  return runs;
}

StoredRun StoredRun::create(const fs::path& parent, std::string_view title,
                            const Config& settings) {
  require(!trim(title).empty(), "the run needs a name");
  const StoredRun run(parent / file_stem_of(title));
  require(!fs::exists(run.folder_), "there is a run named {} already: choose another name",
          run.name());
  const OutputFolder checked(run.folder_, {});
  run.set_settings(settings);
  return run;
}

Config StoredRun::settings() const { return Config::read(settings_file()); }

FinetuneRequest StoredRun::request() const { return request_of(settings()); }

FinetuneRequest StoredRun::request_of(const Config& settings) const {
  const auto prompt = [&](std::string_view key) {
    std::optional<std::string> text = settings.find<std::string>(key);
    if (text) check_text(*text, key);
    return text;
  };
  FinetuneRequest request = {.data = images(),
                             .output = folder_,
                             .instance_prompt = prompt("instance_prompt"),
                             .method = parse_method(settings.get<std::string>("method", "lora")),
                             .rank = settings.find<int64_t>("rank"),
                             .class_prompt = prompt("class_prompt"),
                             .class_count = settings.find<int64_t>("class_count"),
                             .steps = settings.find<int64_t>("steps"),
                             .batch = settings.find<int64_t>("batch"),
                             .rate = settings.find<double>("lr"),
                             .sample_every = settings.find<int64_t>("sample_every"),
                             .sample_prompt = prompt("sample_prompt")};
  if (const auto side = settings.find<int64_t>("size")) request.size = {*side, *side};
  require(request.method == Method::Lora || request.method == Method::Lokr,
          "the method here is lora or lokr: for {}, use the train command",
          name_of(request.method));
  require(request.steps.value_or(0) <= kMaxSteps,
          "a run here has at most {} steps: for more, use the train command", kMaxSteps);
  request.check();
  return request;
}

bool StoredRun::has_started() const { return fs::exists(RunFolder::state_file(folder_)); }

void StoredRun::set_settings(const Config& settings) const {
  request_of(settings);
  if (has_started()) {
    const auto fixed_part = [](Config config) {
      Config fixed = {{"method", "lora"}};
      for (const std::string_view key : kFreeSettings) config.set(key, nullptr);
      for (const std::string& key : config.keys()) {
        if (config.has(key)) fixed.set(key, config.text(key));
      }
      return fixed.to_json();
    };
    require(fixed_part(settings) == fixed_part(this->settings()),
            "{} has started, so only its steps and samples can change: make a new run", name());
  }
  settings.write(settings_file());
}

Pictures StoredRun::pictures() const {
  const fs::path table = images() / kTable;
  Pictures pictures;
  if (!fs::exists(table)) return pictures;
  const std::string lines = read_file(table);
  for (const std::string_view line : split(lines, '\n')) {
    if (trim(line).empty()) continue;
    const Config row = Config::parse(line, table.string());
    pictures.push_back({row.get<int64_t>("id"), row.get<std::string>("file_name"),
                        row.get<std::string>("name"), row.get<std::string>("text", "")});
  }
  return pictures;
}

Pictures StoredRun::pictures_to_change() const {
  require(!has_started(), "{} has started, so its images and captions stay: make a new run",
          name());
  return pictures();
}

void StoredRun::write_pictures(const Pictures& pictures) const {
  std::string lines;
  for (const auto& [id, file, name, caption] : pictures) {
    Config row = {{"id", id}, {"file_name", file}, {"name", name}};
    if (!caption.empty()) row.set("text", caption);
    lines += row.to_json() + '\n';
  }
  write_file_atomically(images() / kTable, lines);
}

int64_t StoredRun::add_picture(const Upload& upload) const {
  Pictures pictures = pictures_to_change();
  require(std::ssize(pictures) < kMaxImages,
          "a run here has at most {} images: for more, use the train command", kMaxImages);
  const int64_t id = pictures.empty() ? 1 : pictures.back().id + 1;
  // An extension only marks a file as an image: its content decides the format.
  const fs::path given = upload.name_;
  const std::string file = fmt::format(
      "{:04}{}", id, kind_of(given) == FileKind::Image ? given.extension().string() : ".png");
  write_file_atomically(images() / file, upload.bytes_);
  write_file_atomically(thumbnail_file(id), upload.thumbnail_);
  pictures.push_back({id, file, upload.name_});
  write_pictures(pictures);
  return id;
}

void StoredRun::set_caption(int64_t id, std::string_view caption) const {
  check_text(caption, "the caption");
  Pictures pictures = pictures_to_change();
  find_picture(pictures, id)->caption = trim(caption);
  write_pictures(pictures);
}

void StoredRun::remove_picture(int64_t id) const {
  Pictures pictures = pictures_to_change();
  const auto found = find_picture(pictures, id);
  const fs::path file = images() / fs::path(found->file).filename();
  pictures.erase(found);
  write_pictures(pictures);
  fs::remove(file);
  fs::remove(thumbnail_file(id));
}

std::string StoredRun::thumbnail(int64_t id) const { return read_file(thumbnail_file(id)); }

fs::path StoredRun::thumbnail_file(int64_t id) const {
  return images() / ".thumbnails" / fmt::format("{}.webp", id);
}

int64_t StoredRun::steps_done() const {
  const auto records = end_of_log(folder_ / "log.jsonl", std::numeric_limits<int64_t>::max());
  return records.empty() ? 0 : records.back().step;
}

std::vector<LogRecord> StoredRun::log_after(int64_t step) const {
  std::vector<LogRecord> records = end_of_log(folder_ / "log.jsonl", step);
  std::erase_if(records, [&](const LogRecord& record) { return record.step <= step; });
  return records;
}

std::vector<int64_t> StoredRun::sample_steps() const {
  std::vector<int64_t> steps;
  std::error_code missing;
  for (const fs::path& file : fs::directory_iterator(folder_ / "samples", missing)) {
    const std::string name = file.filename();
    if (!name.starts_with(kSamplePrefix) || !name.ends_with(".png")) continue;
    const std::string_view digits = std::string_view(name).substr(kSamplePrefix.size());
    std::from_chars(digits.begin(), digits.end(), steps.emplace_back());
  }
  std::ranges::sort(steps);
  return steps;
}

std::string StoredRun::sample(int64_t step) const {
  return read_file(folder_ / "samples" / fmt::format("{}{:06}.png", kSamplePrefix, step));
}

void StoredRun::copy_result(const fs::path& file) const {
  const fs::path result = folder_ / (name() + ".safetensors");
  if (fs::exists(result)) write_file_atomically(file, read_file(result));
}

void StoredRun::remove() const { fs::remove_all(folder_); }

}  // namespace sfumato
