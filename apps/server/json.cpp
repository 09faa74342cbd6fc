#include "json.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace sfumato::server {

Json::Json(double value) : text_(std::isfinite(value) ? fmt::to_string(value) : "null") {}

Json::Json(std::string_view text)
    : text_(nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)) {}

Json Json::object(const Members& members) {
  std::string text = "{";
  for (const auto& [key, value] : members) {
    if (text.size() > 1) text += ',';
    text.append(Json(key).text_).append(":").append(value.text_);
  }
  return raw(std::move(text += '}'));
}

}  // namespace sfumato::server
