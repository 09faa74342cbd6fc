#pragma once

#include "route.h"

namespace sfumato::server {

/// An OpenAPI 3.1 description, made from the very table that the server answers by.
Json openapi_description(const Routes& routes);

}  // namespace sfumato::server
