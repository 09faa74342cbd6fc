#include "sfumato/core/system_memory.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>
#include <utility>

#include "sfumato/core/cgroups.h"
#include "sfumato/core/error.h"
#include "sfumato/core/launch.h"
#include "sfumato/core/strings.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

/// Where a version of cgroups keeps its memory figures.
struct Controller {
  const char* limit;
  const char* usage;
  std::array<const char*, 3> reclaimable;  ///< Keys of memory.stat.
};

constexpr Controller kVersion1{"memory.limit_in_bytes",
                               "memory.usage_in_bytes",
                               {"total_active_file", "total_inactive_file", "slab_reclaimable"}};
constexpr Controller kVersion2{
    "memory.max", "memory.current", {"active_file", "inactive_file", "slab_reclaimable"}};

/// The number on the line that starts with `key`.
std::optional<int64_t> read_field(const fs::path& file, std::string_view key) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    std::string name;
    int64_t value = 0;
    if (std::istringstream(line) >> name >> value && name == key) return value;
  }
  return {};
}

int64_t read_kibibytes(const fs::path& file, std::string_view key) {
  const std::optional<int64_t> value = read_field(file, key);
  if (!value) fail("cannot find {} in {}", key, file.string());
  return *value * 1024;
}

int64_t left_in(const Cgroup& group) {
  const Controller& controller = group.version == 1 ? kVersion1 : kVersion2;
  const std::optional<int64_t> limit = group.read_number(controller.limit);
  if (!limit) return kUnlimited;
  int64_t used = group.read_number(controller.usage).value_or(0);
  for (const char* key : controller.reclaimable) {
    used -= read_field(group.folder / "memory.stat", key).value_or(0);
  }
  return *limit - std::clamp<int64_t>(used, 0, *limit);
}

/// Under `ulimit -v`, by which some batch systems limit a job's memory.
int64_t left_in_address_space() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || !std::in_range<int64_t>(limit.rlim_cur))
    return kUnlimited;
  const int64_t mapped = read_kibibytes("/proc/self/status", "VmSize:");
  return std::max<int64_t>(static_cast<int64_t>(limit.rlim_cur) - mapped, 0);
}

/// The bytes in a unit such as "gib", or 0 if it is none.
double unit_bytes(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t prefix = std::string_view("kmgt").find(unit[0]);
  const std::string_view rest = unit.substr(1);
  if (prefix == std::string_view::npos) return 0;
  if (rest == "b") return std::pow(1000, prefix + 1);
  return rest.empty() || rest == "i" || rest == "ib" ? std::pow(1024, prefix + 1) : 0;
}

}  // namespace

int64_t available_memory(const fs::path& root) {
  int64_t left = read_kibibytes(root / "proc/meminfo", "MemAvailable:");
  for (const Cgroup& group : cgroups_of("memory", root)) left = std::min(left, left_in(group));
  // The processes that a launcher has started on one host get equal shares.
  return std::min(left / Launch::current().local_ranks, left_in_address_space());
}

int64_t resident_memory() { return read_kibibytes("/proc/self/status", "VmRSS:"); }
int64_t peak_resident_memory() { return read_kibibytes("/proc/self/status", "VmHWM:"); }

int64_t parse_bytes(std::string_view text) {
  const std::string lower = ascii_lower(trim(text));
  const char* end = lower.data() + lower.size();
  double count = 0;
  const char* unit = std::from_chars(lower.data(), end, count).ptr;
  const double bytes = count * unit_bytes(trim({unit, end}));
  require(bytes >= 1 && bytes < 0x1p63, "{:?} is not an amount of memory, such as 512M or 2.5G",
          text);
  return std::llround(bytes);
}

std::string format_bytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double count = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; count >= 1023.5; ++prefix) count /= 1024;
  const int decimals = count < 9.995 ? 2 : count < 99.95 ? 1 : 0;
  return fmt::format("{:.{}f} {}iB", count, decimals, *prefix);
}

}  // namespace sfumato
