#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "json.h"
#include "sfumato/core/error.h"

// What a handler sees of HTTP. Handlers run on many threads at once.

namespace sfumato::server {

enum class Status : uint16_t {
  Ok = 200,
  Accepted = 202,
  NoContent = 204,
  BadRequest = 400,
  Unauthorized = 401,
  Forbidden = 403,
  NotFound = 404,
  WrongMethod = 405,
  Conflict = 409,
  TooLarge = 413,
  TooManyRequests = 429,
  InternalError = 500,
  Unavailable = 503,
};

/// A refusal with a status of its own. Any other Error that a handler throws is a 400, and any
/// other exception a 500. The reply is {"error": {"message": ..., "type": ...}, "detail": ...}.
class HttpError : public Error {
 public:
  HttpError(Status status, const std::string& message) : Error(message), status_(status) {}

  Status status() const { return status_; }

 private:
  Status status_;
};

Status status_of(const std::exception& error);

struct HttpRequest {
  /// A parameter; empty if the request lacks it.
  std::string text(const std::string& name) const;

  /// A parameter that is a whole number, if the request has it.
  std::optional<int64_t> number(const std::string& name) const;

  /// From the path's {names} and the query, of which only those that the route declares.
  std::map<std::string, std::string> parameters;

  /// From a JSON object or a form. Only the fields that the route declares are here, so none can be
  /// missing from the OpenAPI description.
  Config fields;

  std::multimap<std::string, std::string_view> files;  ///< A form's, by their field.
  std::string_view body;                               ///< If the route takes Body::Bytes.
  std::function<bool()> client_has_gone;
};

struct HttpResponse {
  static HttpResponse json(const Json& value, Status status = Status::Ok) {
    return {"application/json", value.text(), status};
  }

  static HttpResponse error(Status status, std::string_view message);

  std::string type;
  std::string body;
  Status status = Status::Ok;

  /// These replace the defaults: no caching, and a Content-Security-Policy that allows nothing.
  std::map<std::string, std::string> headers;
};

/// A parameter, or a member of a body.
struct Field {
  enum class Type : uint8_t {
    Text,
    Integer,
    Number,
    Boolean,
    Object,
    Texts,
    Integers,
    Objects,
    File,  ///< In a form.
  };

  std::string_view name;
  Type type;
  std::string_view description;
};

enum class Method : uint8_t { Get, Post, Put, Delete };
enum class Body : uint8_t { None, Json, Form, Bytes };

/// "GET", "POST", ...
std::string_view name_of(Method method);

/// The names and contents of a form's parts.
using Form = std::vector<std::pair<std::string, std::string>>;

/// All that the server and its OpenAPI description know of a route.
struct Route {
  /// The values of its {names}, if it has this path.
  std::optional<std::map<std::string, std::string>> match(std::string_view asked) const;

  // These keep only the declared fields.
  Config read_json(std::string_view text) const;
  void read_form(const Form& form, HttpRequest& request) const;

  Method method;
  std::string_view path;  ///< "/api/jobs/{id}". A {name} is one segment, with its escapes decoded.
  std::string_view summary;
  std::vector<Field> query;
  Body body = Body::None;
  std::vector<Field> fields;
  std::string_view reply_type = "application/json";
  std::function<HttpResponse(const HttpRequest&)> handle;
  bool needs_key = true;
  bool ignores_unknown_fields = false;  ///< As another program's clients need.
};

using Routes = std::vector<Route>;

}  // namespace sfumato::server
