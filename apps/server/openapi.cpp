#include "openapi.h"

#include "sfumato/core/strings.h"
#include "sfumato/core/version.h"

namespace sfumato::server {
namespace {

constexpr const char* kComponents = R"({
  "securitySchemes": {
    "bearer": {"type": "http", "scheme": "bearer"},
    "basic": {"type": "http", "scheme": "basic", "description": "Any user, and the key."}
  },
  "responses": {"Error": {
    "description": "A refusal or a failure, in a sentence.",
    "content": {"application/json": {"schema": {"type": "object", "properties": {
      "error": {"type": "object", "properties": {
        "message": {"type": "string"}, "type": {"type": "string"}}},
      "detail": {"type": "string"}}}}}
  }}
})";

Json typed(const char* type) { return Json::object({{"type", type}}); }

Json::Members schema_of(Field::Type type) {
  switch (type) {
    using enum Field::Type;
    case Text:
      return {{"type", "string"}};
    case Integer:
      return {{"type", "integer"}};
    case Number:
      return {{"type", "number"}};
    case Boolean:
      return {{"type", "boolean"}};
    case Object:
      return {{"type", "object"}};
    case Texts:
      return {{"type", "array"}, {"items", typed("string")}};
    case Integers:
      return {{"type", "array"}, {"items", typed("integer")}};
    case Objects:
      return {{"type", "array"}, {"items", typed("object")}};
    case File:
      break;
  }
  return {{"type", "string"}, {"format", "binary"}};
}

Json parameters_of(const Route& route) {
  std::vector<Json> parameters;
  const auto names = route.match(route.path).value();
  for (const auto& [name, braced] : names) {
    parameters.push_back(Json::object(
        {{"name", name}, {"in", "path"}, {"required", true}, {"schema", typed("string")}}));
  }
  for (const auto& [name, type, description] : route.query) {
    parameters.push_back(Json::object({{"name", name},
                                       {"in", "query"},
                                       {"description", description},
                                       {"schema", Json::object(schema_of(type))}}));
  }
  return parameters;
}

Json content(std::string_view type, const Json::Members& media = {}) {
  return Json::object({{std::string(type), Json::object(media)}});
}

Json body_of(const Route& route) {
  if (route.body == Body::Bytes) return content("application/octet-stream");
  Json::Members properties;
  for (const auto& [name, type, description] : route.fields) {
    Json::Members schema = schema_of(type);
    schema.emplace_back("description", description);
    properties.emplace_back(name, Json::object(schema));
  }
  return content(
      route.body == Body::Form ? "multipart/form-data" : "application/json",
      {{"schema", Json::object({{"type", "object"}, {"properties", Json::object(properties)}})}});
}

Json operation_of(const Route& route) {
  const Json success =
      Json::object({{"description", route.summary}, {"content", content(route.reply_type)}});
  const Json failure = Json::object({{"$ref", "#/components/responses/Error"}});
  Json::Members operation = {{"summary", route.summary},
                             {"parameters", parameters_of(route)},
                             {"responses", Json::object({{"2XX", success}, {"default", failure}})}};
  if (route.body != Body::None) {
    operation.emplace_back("requestBody", Json::object({{"content", body_of(route)}}));
  }
  if (!route.needs_key) operation.emplace_back("security", Json::raw("[]"));
  return Json::object(operation);
}

}  // namespace

Json openapi_description(const Routes& routes) {
  std::map<std::string_view, Json::Members> operations;
  for (const Route& route : routes) {
    operations[route.path].emplace_back(ascii_lower(name_of(route.method)), operation_of(route));
  }
  Json::Members paths;
  for (const auto& [path, methods] : operations) paths.emplace_back(path, Json::object(methods));
  return Json::object({{"openapi", "3.1.0"},
                       {"info", Json::object({{"title", "Sfumato"}, {"version", version()}})},
                       {"security", Json::raw(R"([{}, {"bearer": []}, {"basic": []}])")},
                       {"paths", Json::object(paths)},
                       {"components", Json::raw(kComponents)}});
}

}  // namespace sfumato::server
