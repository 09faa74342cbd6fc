#include "metrics.h"

#include <fmt/format.h>

namespace sfumato::server {

double& Metrics::sample(const Name& name, std::string_view type, const std::string& suffix) {
  auto& [header, samples] = families_[name.name];
  if (header.empty()) {
    header = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name.name, name.help, type);
  }
  for (auto& [known, value] : samples) {
    if (known == suffix) return value;
  }
  return samples.emplace_back(suffix, 0).second;
}

void Metrics::count(const Name& counter, const std::string& labels, double amount) {
  const std::scoped_lock lock(mutex_);
  sample(counter, "counter", labels.empty() ? "" : '{' + labels + '}') += amount;
}

void Metrics::set(const Name& gauge, double value) {
  const std::scoped_lock lock(mutex_);
  sample(gauge, "gauge", "") = value;
}

void Metrics::observe(const Name& histogram, double seconds) {
  const std::scoped_lock lock(mutex_);
  const auto add = [&](const std::string& suffix, double amount) {
    sample(histogram, "histogram", suffix) += amount;
  };
  for (const double bound : {0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0}) {
    add(fmt::format(R"(_bucket{{le="{}"}})", bound), seconds <= bound ? 1 : 0);
  }
  add(R"(_bucket{le="+Inf"})", 1);
  add("_sum", seconds);
  add("_count", 1);
}

std::string Metrics::text() const {
  const std::scoped_lock lock(mutex_);
  std::string text;
  for (const auto& [name, family] : families_) {
    text += family.header;
    for (const auto& [suffix, value] : family.samples) {
      text += fmt::format("{}{} {}\n", name, suffix, value);
    }
  }
  return text;
}

}  // namespace sfumato::server
