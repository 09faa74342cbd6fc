#pragma once

#include <fmt/format.h>

#include <concepts>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "sfumato/formats/config.h"

namespace sfumato::server {

/// The JSON text of a reply, built from the inside out. What comes in is read as a Config.
///
///     Json::object({{"name", name}, {"seeds", seeds}, {"error", std::optional<std::string>()}})
class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  // NOLINTBEGIN(google-explicit-constructor): a value stands for its JSON.
  Json(std::nullptr_t = nullptr) : text_("null") {}
  Json(std::integral auto value) : text_(fmt::to_string(value)) {}
  Json(double value);           ///< Null unless it is finite.
  Json(std::string_view text);  ///< Bytes that are not UTF-8 are replaced.
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(const Config& object) : text_(object.to_json()) {}

  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}

  template <class T>
  Json(const std::vector<T>& items) : Json(list(items)) {}
  // NOLINTEND(google-explicit-constructor)

  static Json object(const Members& members);

  /// `Json::list(entries, [](const Entry& entry) { return entry.name; })`
  template <std::ranges::range Items, class Describe = std::identity>
  static Json list(const Items& items, const Describe& describe = {}) {
    std::string text = "[";
    for (const auto& item : items) {
      if (text.size() > 1) text += ',';
      text += Json(std::invoke(describe, item)).text_;
    }
    return raw(std::move(text += ']'));
  }

  /// Text that is JSON already.
  static Json raw(std::string text) {
    Json json;
    json.text_ = std::move(text);
    return json;
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace sfumato::server
