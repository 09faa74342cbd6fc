#include "sfumato/train/fingerprint.h"

#include <fmt/ranges.h>

#include <map>

#include "sfumato/formats/config.h"

namespace sfumato {
namespace {

using Strings = std::vector<std::string>;

constexpr size_t kNamedChanges = 5;

std::map<std::string, Strings> by_name(const Fingerprint& fingerprint) {
  std::map<std::string, Strings> values;
  for (const auto& [name, value] : fingerprint) values[name].push_back(value);
  return values;
}

std::string shown(const Strings& values) {
  if (values.empty()) return "absent";
  const std::string text = fmt::to_string(fmt::join(values, ", "));
  return text.empty() ? "empty" : text;
}

}  // namespace

std::string encode_fingerprint(const Fingerprint& fingerprint) {
  Strings names;
  Strings values;
  for (const auto& [name, value] : fingerprint) {
    names.push_back(name);
    values.push_back(value);
  }
  return Config({{"names", names}, {"values", values}}).to_json();
}

Fingerprint decode_fingerprint(const std::string& text, const std::string& source) {
  const Config config = Config::parse(text, source);
  const auto names = config.get<Strings>("names");
  const auto values = config.get<Strings>("values");
  if (values.size() != names.size()) config.invalid("values", "as long as names");
  Fingerprint fingerprint;
  for (size_t i = 0; i < names.size(); ++i) fingerprint.emplace_back(names[i], values[i]);
  return fingerprint;
}

std::string describe_changes(const Fingerprint& saved, const Fingerprint& now) {
  return describe_changes(saved, now, [](auto name, auto was, auto is) {
    return fmt::format("{} was {} and is now {}", name, was, is);
  });
}

std::string describe_changes(const Fingerprint& saved, const Fingerprint& now,
                             const ChangePhrase& phrase) {
  // What saving would alter, such as a file name that is not UTF-8, is no change.
  Fingerprint both = decode_fingerprint(encode_fingerprint(now), "the fingerprint");
  auto before = by_name(saved);
  auto after = by_name(both);
  both.insert(both.end(), saved.begin(), saved.end());
  Strings changes;
  for (const auto& [name, value] : both) {
    const Strings was = std::exchange(before[name], {});
    const Strings is = std::exchange(after[name], {});
    if (was == is) continue;
    changes.push_back(phrase(name, shown(was), shown(is)));
  }
  if (changes.size() > kNamedChanges + 1) {
    changes[kNamedChanges] = fmt::format("{} more differ", changes.size() - kNamedChanges);
    changes.resize(kNamedChanges + 1);
  }
  return fmt::to_string(fmt::join(changes, "; "));
}

}  // namespace sfumato
