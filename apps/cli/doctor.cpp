#include "doctor.h"

#include <fmt/ranges.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "console.h"
#include "parser.h"
#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/backend/cpu/precision.h"
#include "sfumato/backend/cuda/kernels/disk_cache.h"
#include "sfumato/core/cgroups.h"
#include "sfumato/core/strings.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/core/version.h"
#include "sfumato/devices/devices.h"
#include "sfumato/formats/assets.h"
#include "sfumato/formats/config.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/http.h"
#include "sfumato/formats/hub_cache.h"
#include "sfumato/formats/image_reading.h"
#include "sfumato/formats/libraries.h"
#include "sfumato/train/parallel/channel.h"

namespace sfumato::cli {
namespace {

namespace fs = std::filesystem;
using Texts = std::vector<std::string>;

/// Those that some kernel uses, as Linux names them on x86 and on Arm.
constexpr std::array<std::string_view, 10> kFeatures{"sse2",  "sse4_2",  "avx2",     "fma",
                                                     "f16c",  "avx512f", "avx512bw", "avx512_vnni",
                                                     "asimd", "asimddp"};

/// One part of the report, for people and as JSON.
struct Findings {
  void add(std::string_view key, const Config::Value& value, std::string_view text) {
    json.set(key, value);
    show(key, text);
  }

  void add(std::string_view key, std::string_view text) { add(key, std::string(text), text); }

  void add_list(std::string_view key, const Texts& items) {
    add(key, items, items.empty() ? "none" : fmt::format("{}", fmt::join(items, ", ")));
  }

  void add_bytes(std::string_view key, int64_t bytes) { add(key, bytes, format_bytes(bytes)); }

  void show(std::string_view key, std::string_view text) {
    lines.push_back(fmt::format("  {:15}{}", key, printable(std::string(text))));
  }

  /// Whether `check` passes. If not, what it says is advice.
  bool passes(const std::function<void()>& check, std::string_view way_out = "") {
    try {
      check();
      return true;
    } catch (const Error& error) {
      advice.push_back(fmt::format("{}{}", error.what(), way_out));
      return false;
    }
  }

  Config json;
  Texts lines;
  Texts advice;
};

/// The first of `keys` that /proc/cpuinfo has.
std::string cpu_information(std::initializer_list<std::string_view> keys) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const auto parts = split(line, ':');
    if (std::ranges::count(keys, trim(parts.front())) > 0) return std::string(trim(parts.back()));
  }
  return "unknown";
}

void examine_cpu(Findings& found) {
  found.add("model", cpu_information({"model name", "CPU part"}));
  const std::string flags = cpu_information({"flags", "Features"});
  Texts features;
  for (const std::string_view feature : kFeatures) {
    if (std::ranges::count(split(flags, ' '), feature) > 0) features.emplace_back(feature);
  }
  found.add_list("features", features);
  found.add("threads", int64_t{thread_count()}, std::to_string(thread_count()));
  found.add("kernels", instruction_set());
  found.add("precision", fmt::format("{}", cpu_precision(Precision::Auto)));
  if (instruction_set() == "SSE2") {
    found.advice.emplace_back(
        "the kernels run several times slower without AVX2: unset SFUMATO_MAX_ISA, or let a "
        "virtual machine see its host's CPU");
  }
}

void examine_gpu(Findings& found) {
  const GpuSurvey survey = survey_gpus();
  found.add("driver", survey.has_driver, survey.has_driver ? "yes" : "no");
  found.add("libraries", survey.libraries, survey.libraries.empty() ? "none" : survey.libraries);
  found.json.set("usable", survey.usable);
  for (const std::string& gpu : survey.usable) found.show("usable", gpu);
  const std::string_view aside = survey.has_driver ? "" : "; only computing on a GPU needs it";
  for (const std::string& problem : survey.problems) {
    found.advice.push_back(fmt::format("{}{}", problem, aside));
  }
}

void examine_memory(Findings& found) {
  found.add_bytes("installed", int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE));
  found.add_bytes("available", available_memory());
  std::optional<int64_t> limit;
  for (const Cgroup& group : cgroups_of("memory", "/")) {
    const auto own = group.read_number(group.version == 2 ? "memory.max" : "memory.limit_in_bytes");
    if (own && *own < limit.value_or(found.json.get<int64_t>("installed"))) limit = own;
  }
  if (limit) found.add_bytes("cgroup_limit", *limit);
  if (rlimit space{}; getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY) {
    found.add_bytes("address_limit", static_cast<int64_t>(space.rlim_cur));
    found.advice.emplace_back(
        "the address space is limited, and a model's mapped files count against it: if a job runs "
        "out of memory, lift the limit with ulimit -v unlimited");
  }
}

void examine_libraries(Findings& found) {
  for (const auto& [name, version, file] : loaded_libraries()) {
    found.json.set(name, Config({{"version", version}, {"file", file.string()}}));
    found.show(name, fmt::format("{:10} {}", version, file.string()));
  }
}

void examine_parts(Findings& found) {
  const auto note = [&](std::string_view key, bool is_present) {
    found.add(key, is_present, is_present ? "yes" : "no");
  };
  for (const std::string_view asset : {"starter", "vocabularies"}) {
    note(asset, found.passes([&] { asset_folder(asset); }));
  }
  const Texts unreadable = unreadable_image_formats();
  note("image_formats", unreadable.empty());
  for (const std::string& format : unreadable) {
    found.advice.push_back(fmt::format(
        "libvips has no plug-in for {}: install it, or save such pictures as PNG", format));
  }
  note("certificates", found.passes([] {
    const auto file = certificate_file();
    require(file.has_value(), "{}", kNoCertificates);
    require(access(file->c_str(), R_OK) == 0,
            "HTTPS cannot read {}: correct CURL_CA_BUNDLE or SSL_CERT_FILE", *file);
  }));
  note("mpi", found.passes(load_mpi, "; only training in several processes needs it"));
}

/// Links are not followed, so a file of the hub's cache counts once.
int64_t bytes_under(const fs::path& folder) {
  int64_t bytes = 0;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied,
                                         error);
  for (; entry != end(entry); entry.increment(error)) {
    if (!is_regular_file(entry->symlink_status(error))) continue;
    bytes += std::max<int64_t>(static_cast<int64_t>(entry->file_size(error)), 0);
  }
  return bytes;
}

/// On the disk where `folder` is, or would be made.
int64_t free_bytes(fs::path folder) {
  std::error_code error;
  while (!exists(folder, error) && folder.has_relative_path()) folder = folder.parent_path();
  return std::max<int64_t>(static_cast<int64_t>(space(folder / ".", error).available), 0);
}

void examine_cache(Findings& found, std::string_view key, const fs::path& folder,
                   std::string_view variable) {
  const int64_t used = bytes_under(folder);
  const int64_t free = free_bytes(absolute(folder));
  const bool is_writable = found.passes([&] { check_writable_folder(folder); },
                                        fmt::format("; set {} to another folder", variable));
  found.json.set(key, Config({{"folder", folder.string()},
                              {"used", used},
                              {"free", free},
                              {"writable", is_writable}}));
  found.show(key, fmt::format("{}: {} used, {} free{}", folder.string(), format_bytes(used),
                              format_bytes(free), is_writable ? "" : ", cannot be written"));
}

void examine_caches(Findings& found) {
  examine_cache(found, "models", HubSettings::from_environment().cache, "HF_HUB_CACHE");
  if (const fs::path folder = cuda::DiskCache::standard().folder(); !folder.empty()) {
    examine_cache(found, "gpu_kernels", folder, "XDG_CACHE_HOME");
  }
}

struct Section {
  std::string_view name;
  void (*examine)(Findings&);
};

constexpr std::array kSections{
    Section{"cpu", examine_cpu},       Section{"gpu", examine_gpu},
    Section{"memory", examine_memory}, Section{"libraries", examine_libraries},
    Section{"parts", examine_parts},   Section{"caches", examine_caches}};

}  // namespace

void doctor(int argc, char** argv) {
  bool json = false;
  Parser parser("doctor", "Says what this machine has, and what to do about what it lacks.");
  parser.flag("--json", json, "Print one JSON object, with sizes in bytes");
  if (!parser.parse(argc, argv, [] {})) return;

  Config report({{"version", std::string(version())}});
  Texts lines{fmt::format("sfumato {}", version())};
  Texts advice;
  for (const auto& [name, examine] : kSections) {
    Findings found;
    found.passes([&] { examine(found); });
    report.set(name, found.json);
    lines.push_back(fmt::format("\n{}\n{}", name, fmt::join(found.lines, "\n")));
    advice.insert(advice.end(), found.advice.begin(), found.advice.end());
  }
  report.set("advice", advice);
  lines.emplace_back(advice.empty() ? "\nNothing is missing." : "\nadvice");
  for (const std::string& sentence : advice) lines.push_back("  - " + printable(sentence));
  Console(/*quiet=*/false)
      .result(json ? report.to_json() : fmt::format("{}", fmt::join(lines, "\n")));
}

}  // namespace sfumato::cli
