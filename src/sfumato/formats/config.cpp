#include "sfumato/formats/config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "sfumato/core/error.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/text_file.h"

namespace sfumato {
namespace {

using Json = nlohmann::json;

constexpr int64_t kMaxFileBytes = int64_t{64} << 20;
constexpr int kMaxDepth = 64;
constexpr size_t kMaxShownBytes = 80;

// Python writes these three words, which JSON lacks. We hold each as a string: a NUL, and the word.
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::array<std::pair<std::string_view, double>, 3> kNonFinite{
    {{"Infinity", kInfinity},
     {"-Infinity", -kInfinity},
     {"NaN", std::numeric_limits<double>::quiet_NaN()}}};

Json held(std::string_view word) { return '\0' + std::string(word); }

/// Quotes Python's three words, and refuses deep nesting before anything recurses into it.
std::string to_strict_json(std::string_view text, std::string_view source) {
  std::string strict;
  size_t copied = 0;
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      while (++at < text.size() && text[at] != '"') at += text[at] == '\\';
    } else if (c == '[' || c == '{') {
      require(++depth <= kMaxDepth, "{} is nested more than {} levels deep", source, kMaxDepth);
    } else if (c == ']' || c == '}') {
      depth = std::max(depth - 1, 0);
    } else if (c == 'I' || c == '-' || c == 'N') {
      for (const auto& [word, value] : kNonFinite) {
        if (!text.substr(at).starts_with(word)) continue;
        strict.append(text.substr(copied, at - copied)).append(held(word).dump());
        copied = at + word.size();
        at = copied - 1;
      }
    }
  }
  return strict.append(text.substr(copied));
}

std::string dump(const Json& json, int indent = -1) {
  std::string text = json.dump(indent, ' ', false, Json::error_handler_t::replace);
  for (const auto& [word, value] : kNonFinite) {
    const std::string quoted = held(word).dump();
    for (size_t at = 0; (at = text.find(quoted, at)) != std::string::npos;) {
      text.replace(at, quoted.size(), word);
    }
  }
  return text;
}

std::string shown(const Json* json) {
  std::string text = json != nullptr ? dump(*json) : "null";
  size_t end = kMaxShownBytes;
  if (text.size() <= end) return text;
  while ((text[end] & 0xC0) == 0x80) --end;  // Cut between UTF-8 characters.
  return text.substr(0, end) + "...";
}

Json encode(const Config::Value& value) {
  if (const double* number = std::get_if<double>(&value); number && !std::isfinite(*number)) {
    return held(std::isnan(*number) ? "NaN" : *number > 0 ? "Infinity" : "-Infinity");
  }
  return std::visit([](const auto& alternative) { return Json(alternative); }, value);
}

template <class T>
constexpr bool kIsList = false;
template <class T>
constexpr bool kIsList<std::vector<T>> = true;

template <class T>
std::optional<T> decode(const Json& json) {
  if constexpr (kIsList<T>) {
    if (!json.is_array()) return {};
    T list;
    for (const Json& item : json) {
      auto value = decode<typename T::value_type>(item);
      if (!value) return {};
      list.push_back(*std::move(value));
    }
    return list;
  } else if constexpr (std::is_same_v<T, bool>) {
    if (json.is_boolean()) return json.get<bool>();
  } else if constexpr (std::is_integral_v<T>) {
    if (json.is_number_unsigned()
            ? std::in_range<T>(json.get<uint64_t>())
            : json.is_number_integer() && std::in_range<T>(json.get<int64_t>())) {
      return json.get<T>();
    }
  } else if constexpr (std::is_floating_point_v<T>) {
    if (json.is_number()) return json.get<T>();
    for (const auto& [word, value] : kNonFinite) {
      if (json == held(word)) return static_cast<T>(value);
    }
  } else if (json.is_string()) {
    return json.get<std::string>();
  }
  return {};
}

template <class T>
std::string describe() {
  if constexpr (kIsList<T>) {
    return "a list in which each item is " + describe<typename T::value_type>();
  } else if constexpr (std::is_same_v<T, bool>) {
    return "true or false";
  } else if constexpr (std::is_integral_v<T>) {
    return fmt::format("a {}-bit integer", 8 * sizeof(T));
  } else {
    return std::is_floating_point_v<T> ? "a number" : "a string";
  }
}

/// Accepts the events of one flat object of integers, and no others.
struct IntegerTableReader {
  const std::function<void(std::string_view, int32_t)>& visit;
  std::string last_key;
  bool started = false;

  bool start_object(size_t) { return !std::exchange(started, true); }
  bool key(const std::string& text) {
    last_key = text;
    return true;
  }
  bool number_unsigned(uint64_t value) {
    if (!started || !std::in_range<int32_t>(value)) return false;
    visit(last_key, static_cast<int32_t>(value));
    return true;
  }
  static bool end_object() { return true; }

  static bool null() { return false; }
  static bool boolean(bool) { return false; }
  static bool number_integer(int64_t) { return false; }
  static bool number_float(double, const std::string&) { return false; }
  static bool string(const std::string&) { return false; }
  static bool binary(const Json::binary_t&) { return false; }
  static bool start_array(size_t) { return false; }
  static bool end_array() { return false; }
  static bool parse_error(size_t, const std::string&, const Json::exception&) { return false; }
};

}  // namespace

Config::Config(std::initializer_list<Entry> entries)
    : json_(std::make_shared<Json>(Json::object())) {
  for (const Entry& entry : entries) set(entry.key, entry.value);
}

Config::Config(std::shared_ptr<Json> json, std::string source, std::string prefix)
    : json_(std::move(json)), source_(std::move(source)), prefix_(std::move(prefix)) {}

Config Config::read(const std::filesystem::path& file) {
  return parse(read_text_file(file, kMaxFileBytes), file.string());
}

Config Config::parse(std::string_view text, std::string source) {
  check_not_a_stand_in(text, source);
  const std::string strict = to_strict_json(text, source);
  auto json = std::make_shared<Json>();
  try {
    *json = Json::parse(strict);
  } catch (const Json::parse_error& error) {
    require(error.byte <= strict.size(), "{} is not valid JSON: it ends too early", source);
    const std::string_view before = std::string_view(strict).substr(0, error.byte - 1);
    fail("{} is not valid JSON: see line {}{}", source, 1 + std::ranges::count(before, '\n'),
         curly_quote_advice(strict.substr(before.size(), sizeof("“"))));
  } catch (const Json::out_of_range&) {
    fail("{} holds a number that is too large", source);
  }
  require(json->is_object(), "{} must hold a JSON object", source);
  return {std::move(json), std::move(source), ""};
}

Json* Config::lookup(std::string_view key) const {
  const auto found = json_->find(key);
  return found == json_->end() || found->is_null() ? nullptr : &*found;
}

std::vector<std::string> Config::keys() const {
  std::vector<std::string> keys;
  for (auto entry = json_->begin(); entry != json_->end(); ++entry) keys.push_back(entry.key());
  return keys;
}

bool Config::has(std::string_view key) const { return lookup(key) != nullptr; }
bool Config::is_list(std::string_view key) const { return has(key) && lookup(key)->is_array(); }
bool Config::is_object(std::string_view key) const { return has(key) && lookup(key)->is_object(); }

std::string Config::text(std::string_view key) const {
  const Json* json = lookup(key);
  if (json == nullptr) return "null";
  return json->is_string() ? json->get<std::string>() : dump(*json);
}

template <class T>
std::optional<T> Config::find(std::string_view key) const {
  const Json* json = lookup(key);
  if (json == nullptr) return {};
  std::optional<T> value = decode<T>(*json);
  if (!value) invalid(key, describe<T>());
  return value;
}

#define SFUMATO_INSTANTIATE(T)                                    \
  template std::optional<T> Config::find(std::string_view) const; \
  template std::optional<std::vector<T>> Config::find(std::string_view) const
SFUMATO_INSTANTIATE(bool);
SFUMATO_INSTANTIATE(int);
SFUMATO_INSTANTIATE(int64_t);
SFUMATO_INSTANTIATE(float);
SFUMATO_INSTANTIATE(double);
SFUMATO_INSTANTIATE(std::string);
#undef SFUMATO_INSTANTIATE

Config Config::child(Json* json, std::string_view name) const {
  return {
      json != nullptr ? std::shared_ptr<Json>(json_, json) : std::make_shared<Json>(Json::object()),
      source_, fmt::format("{}{}.", prefix_, name)};
}

Config Config::object(std::string_view key) const {
  if (has(key) && !is_object(key)) invalid(key, "an object");
  return child(lookup(key), key);
}

Config Config::items(std::string_view key) const {
  Config result = child(nullptr, key);
  if (!has(key)) return result;
  if (!is_list(key)) invalid(key, "a list");
  for (const Json& item : *lookup(key)) result.assign(std::to_string(result.json_->size()), item);
  return result;
}

std::vector<Config> Config::objects(std::string_view key) const {
  const Config list = items(key);
  std::vector<Config> result(list.json_->size());
  for (size_t i = 0; i < result.size(); ++i) result[i] = list.object(std::to_string(i));
  return result;
}

void Config::expect(std::string_view key, std::initializer_list<Value> allowed) const {
  const Json* json = lookup(key);
  const auto matches = [json](const Value& value) { return *json == encode(value); };
  if (json != nullptr && std::ranges::none_of(allowed, matches)) unsupported(key);
}

void Config::expect_defaults(std::initializer_list<Entry> defaults) const {
  for (const Entry& entry : defaults) expect(entry.key, {entry.value});
}

void Config::expect_only(const std::vector<std::string_view>& known) const {
  for (const std::string& key : keys()) {
    if (key.starts_with('_') || std::ranges::find(known, key) != known.end()) continue;
    expect(key, {false, std::vector<int64_t>()});
  }
}

void Config::unsupported(std::string_view key) const {
  fail("{} sets {}{} to {}, which Sfumato does not implement", source_, prefix_, key,
       shown(lookup(key)));
}

void Config::invalid(std::string_view key, std::string_view requirement) const {
  fail("{} sets {}{} to {}, but it must be {}", source_, prefix_, key, shown(lookup(key)),
       requirement);
}

void Config::missing(std::string_view key) const {
  fail("{} does not set {}{}, which is needed", source_, prefix_, key);
}

void Config::wrong_length(std::string_view key, size_t blocks) const {
  invalid(key, fmt::format("one value, or one for each of the {} blocks", blocks));
}

Config& Config::assign(std::string_view key, Json value) {
  if (json_.use_count() > 1) json_ = std::make_shared<Json>(*json_);
  (*json_)[key] = std::move(value);
  return *this;
}

Config& Config::set(std::string_view key, const Value& value) { return assign(key, encode(value)); }

Config& Config::set(std::string_view key, const Config& object) {
  return assign(key, *object.json_);
}

std::string Config::to_json(std::optional<int> indent) const {
  return dump(*json_, indent.value_or(-1));
}

void Config::write(const std::filesystem::path& file) const {
  write_file_atomically(file, to_json(2) + '\n');
}

void read_integer_table(const std::filesystem::path& file,
                        const std::function<void(std::string_view, int32_t)>& visit) {
  const std::string text = read_file(file, kMaxFileBytes);
  IntegerTableReader reader{visit};
  if (Json::sax_parse(text, &reader)) return;
  Config::parse(text, file.string());  // Throws a more exact error if the JSON itself is at fault.
  fail("{} must map each key to an integer from 0 to 2^31 - 1", file.string());
}

}  // namespace sfumato
