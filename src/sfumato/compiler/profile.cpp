#include "sfumato/compiler/profile.h"

#include <fmt/format.h>

#include <algorithm>

#include "sfumato/core/system_memory.h"

namespace sfumato {
namespace {

using Site = Profile::Site;
using Total = Profile::Total;

constexpr double kMemorySampleSeconds = 0.01;
constexpr size_t kLongestTable = 25;

/// "fused_conv (winograd)", or one name if the kernel has the op's or has no op.
std::string op_of(const Site& site) {
  const std::string op = site.signature.substr(0, site.signature.find('('));
  return op == site.kernel || site.kernel == "convert" || op.empty()
             ? site.kernel
             : fmt::format("{} ({})", op, site.kernel);
}

/// A path as far as its first number, such as "unet.down_blocks.0", or else its first two names.
std::string block_of(const Site& site) {
  const std::string& path = site.module;
  if (path.empty()) return "(none)";
  for (size_t dot = path.find('.'); dot != std::string::npos; dot = path.find('.', dot + 1)) {
    if (path[dot + 1] >= '0' && path[dot + 1] <= '9')
      return path.substr(0, path.find('.', dot + 1));
  }
  return path.substr(0, path.find('.', path.find('.') + 1));
}

std::string shape_of(const Site& site) {
  return site.signature.empty() ? site.kernel : site.signature;
}

double busy_threads(const Total& total) {
  return total.spread.span > 0 ? total.spread.work / total.spread.span : 1;
}

std::string line(const Total& total, double all_seconds, std::string_view name) {
  const auto rate = [&](double amount) {
    return amount > 0 && total.seconds > 0 ? fmt::format("{:.1f}", 1e-9 * amount / total.seconds)
                                           : "";
  };
  return fmt::format("{:10.1f} {:5.1f}% {:7} {:>8} {:>6} {:7.1f} {:>9}  {}\n", 1e3 * total.seconds,
                     100 * total.seconds / all_seconds, total.calls, rate(total.operations),
                     rate(total.bytes), busy_threads(total),
                     total.most_bytes > 0 ? format_bytes(total.most_bytes) : "", name);
}

std::string table(const std::map<Site, Total>& totals, const Total& all, std::string_view title,
                  std::string (*group_of)(const Site&)) {
  std::map<std::string, Total> groups;
  for (const auto& [site, total] : totals) groups[group_of(site)].add(total);
  std::vector<std::pair<std::string, Total>> rows(groups.begin(), groups.end());
  std::ranges::sort(rows, std::greater(), [](const auto& row) { return row.second.seconds; });

  std::string text = fmt::format("{:>10} {:>6} {:>7} {:>8} {:>6} {:>7} {:>9}  {}\n", "ms", "Share",
                                 "Calls", "GFLOP/s", "GB/s", "Threads", "Memory", title);
  Total rest;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i < kLongestTable) {
      text += line(rows[i].second, all.seconds, rows[i].first);
    } else {
      rest.add(rows[i].second);
    }
  }
  if (rest.calls > 0) {
    text += line(rest, all.seconds, fmt::format("({} more)", rows.size() - kLongestTable));
  }
  return text + "\n";
}

std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char letter : text) {
    const bool is_plain =
        static_cast<unsigned char>(letter) >= ' ' && letter != '"' && letter != '\\';
    json += is_plain ? std::string(1, letter) : fmt::format("\\u{:04x}", static_cast<int>(letter));
  }
  return json + '"';
}

}  // namespace

void Profile::Total::add(const Total& other) {
  seconds += other.seconds;
  calls += other.calls;
  operations += other.operations;
  bytes += other.bytes;
  most_bytes = std::max(most_bytes, other.most_bytes);
  spread.work += other.spread.work;
  spread.span += other.spread.span;
}

Profile::Profile() {
  Profile* none = nullptr;
  require(current_.compare_exchange_strong(none, this), "a profile is being taken already");
}

void Profile::measure(const StepReport& step, const StepCost& cost,
                      const std::function<void()>& run) {
  const double start = clock_.seconds();
  const SpreadMeter meter;
  run();
  const Spread spread = meter.spread();
  const double end = clock_.seconds();
  const double seconds = end - start;
  const std::scoped_lock lock(mutex_);
  auto& [site, total] = *totals_.try_emplace({step.kernel, step.module, step.signature}).first;
  const Total call = {seconds,    1,     cost.operations, static_cast<double>(cost.bytes),
                      cost.bytes, spread};
  total.add(call);
  all_.add(call);
  if (all_.calls > kTracedRuns) return;
  const int thread =
      threads_.try_emplace(std::this_thread::get_id(), threads_.size()).first->second;
  runs_.push_back({&site, cost, start, seconds, thread});
  if (memory_.empty() || end - memory_.back().time >= kMemorySampleSeconds) {
    memory_.push_back({end, resident_memory()});
  }
}

std::string Profile::summary() const {
  const std::scoped_lock lock(mutex_);
  return table(totals_, all_, "Op (kernel)", op_of) + table(totals_, all_, "Module", block_of) +
         table(totals_, all_, "Shapes", shape_of) +
         fmt::format(
             "{:.3f} s and {:.3f} GFLOP in all plans, {:.3f} s outside them; {} of memory at "
             "most\nWith a core for each thread, the plans would keep {:.1f} busy and take {:.3f} "
             "s\n",
             all_.seconds, 1e-9 * all_.operations, std::max(0.0, clock_.seconds() - all_.seconds),
             format_bytes(peak_resident_memory()), busy_threads(all_), all_.spread.span);
}

void Profile::write_trace(const std::function<void(std::string_view)>& write) const {
  constexpr size_t kPieceBytes = 1 << 16;
  const std::scoped_lock lock(mutex_);
  std::string piece =
      R"({"traceEvents":[{"ph":"M","pid":1,"name":"process_name","args":{"name":"sfumato"}})";
  const auto append = [&](const std::string& event) {
    piece.append(",\n").append(event);
    if (piece.size() >= kPieceBytes) write(std::exchange(piece, {}));
  };
  for (const auto& [site, cost, start, seconds, thread] : runs_) {
    append(fmt::format(R"({{"ph":"X","pid":1,"tid":{},"ts":{:.3f},"dur":{:.3f},"name":{},)"
                       R"("args":{{"module":{},"shapes":{},"operations":{:.0f},"bytes":{}}}}})",
                       thread + 1, 1e6 * start, 1e6 * seconds, json_string(op_of(*site)),
                       json_string(site->module), json_string(site->signature), cost.operations,
                       cost.bytes));
  }
  for (const auto& [time, bytes] : memory_) {
    append(fmt::format(
        R"({{"ph":"C","pid":1,"ts":{:.3f},"name":"Resident memory","args":{{"bytes":{}}}}})",
        1e6 * time, bytes));
  }
  write(piece + "]}\n");
}

int64_t Profile::kernels_run() const {
  const std::scoped_lock lock(mutex_);
  return all_.calls;
}

}  // namespace sfumato
