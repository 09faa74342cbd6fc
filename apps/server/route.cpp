#include "route.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "request_limits.h"
#include "sfumato/core/strings.h"
#include "sfumato/core/system_memory.h"

namespace sfumato::server {
namespace {

constexpr const char* kSource = "the request";

template <class T>
std::optional<T> number_in(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

/// A form has only text, and the clients of Python servers count on 20.0 and "20" passing for 20,
/// and 1 for true. What is none of these stays text, for the reader to refuse.
Config::Value typed(Field::Type type, const std::string& text) {
  constexpr double kLargestExact = 0x1p53;
  const std::string lower = ascii_lower(text);
  const std::optional<double> number = lower == "true"    ? 1
                                       : lower == "false" ? 0
                                                          : number_in<double>(text);
  if (!number) return text;
  if (type == Field::Type::Boolean) return *number != 0;
  if (type == Field::Type::Integer) {
    if (const auto exact = number_in<int64_t>(text)) return *exact;
    if (std::abs(*number) <= kLargestExact && *number == std::trunc(*number)) {
      return static_cast<int64_t>(*number);
    }
  }
  return *number;
}

bool is_scalar(Field::Type type) {
  using enum Field::Type;
  return type == Integer || type == Number || type == Boolean;
}

void check_value_count(std::string_view json) {
  int64_t values = 0;
  for (size_t at = 0; at < json.size(); ++at) {
    if (json[at] == '"') {
      while (++at < json.size() && json[at] != '"') at += json[at] == '\\';
    } else if ((json[at] == ',' || json[at] == '[' || json[at] == '{') &&
               ++values > kMaxJsonValues) {
      throw HttpError(Status::TooLarge,
                      fmt::format("the request holds more than {} JSON values", kMaxJsonValues));
    }
  }
}

}  // namespace

Status status_of(const std::exception& error) {
  if (const auto* own = dynamic_cast<const HttpError*>(&error)) return own->status();
  const bool is_refusal = dynamic_cast<const Error*>(&error) != nullptr &&
                          dynamic_cast<const OutOfMemory*>(&error) == nullptr;
  return is_refusal ? Status::BadRequest : Status::InternalError;
}

std::string HttpRequest::text(const std::string& name) const {
  const auto found = parameters.find(name);
  return found == parameters.end() ? "" : found->second;
}

std::optional<int64_t> HttpRequest::number(const std::string& name) const {
  if (!parameters.contains(name)) return std::nullopt;
  const std::optional<int64_t> value = number_in<int64_t>(text(name));
  require(value.has_value(), "{} is {:?}, which is not a whole number", name, text(name));
  return value;
}

HttpResponse HttpResponse::error(Status status, std::string_view message) {
  const char* type = status == Status::Unauthorized      ? "authentication_error"
                     : status == Status::TooManyRequests ? "rate_limit_error"
                     : status >= Status::InternalError   ? "server_error"
                                                         : "invalid_request_error";
  HttpResponse response =
      json(Json::object({{"error", Json::object({{"message", message}, {"type", type}})},
                         {"detail", message}}),
           status);
  if (status == Status::Unauthorized) {
    response.headers["WWW-Authenticate"] = R"(Basic realm="Sfumato", charset="UTF-8")";
  }
  if (status == Status::TooManyRequests || status == Status::Unavailable) {
    response.headers["Retry-After"] = "1";
  } else {
    // OpenAI's clients would send a job that failed, or that somebody cancelled, twice more.
    response.headers["X-Should-Retry"] = "false";
  }
  return response;
}

std::string_view name_of(Method method) {
  constexpr std::string_view kNames[] = {"GET", "POST", "PUT", "DELETE"};
  return kNames[static_cast<size_t>(method)];
}

std::optional<std::map<std::string, std::string>> Route::match(std::string_view asked) const {
  const std::vector<std::string_view> pattern = split(path, '/');
  const std::vector<std::string_view> segments = split(asked, '/');
  if (pattern.size() != segments.size()) return std::nullopt;
  std::map<std::string, std::string> names;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i].starts_with('{') && !segments[i].empty()) {
      names.emplace(pattern[i].substr(1, pattern[i].size() - 2), segments[i]);
    } else if (pattern[i] != segments[i]) {
      return std::nullopt;
    }
  }
  return names;
}

Config Route::read_json(std::string_view text) const {
  check_value_count(text);
  Config object = Config::parse(text.empty() ? "{}" : text, kSource);
  for (const std::string& key : object.keys()) {
    const auto field = std::ranges::find(fields, key, &Field::name);
    if (field == fields.end()) {
      require(ignores_unknown_fields,
              "{} takes no field {:?}: /openapi.json lists those that it does", path,
              fmt::format("{:.200}", key));
      object.set(key, nullptr);
    } else if (is_scalar(field->type) && object.has(key)) {
      object.set(key, typed(field->type, object.text(key)));
    }
  }
  return object;
}

void Route::read_form(const Form& form, HttpRequest& request) const {
  request.fields = Config::parse("{}", kSource);
  for (const auto& [key, content] : form) {
    const auto field = std::ranges::find(fields, key, &Field::name);
    if (field == fields.end()) continue;
    if (field->type == Field::Type::File) {
      request.files.emplace(key, content);
    } else {
      request.fields.set(key, is_scalar(field->type) ? typed(field->type, content) : content);
    }
  }
}

}  // namespace sfumato::server
