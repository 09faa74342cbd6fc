#pragma once

#include "route.h"
#include "services.h"

namespace sfumato::server {

/// The web page, and the routes that it needs beyond those of the jobs. It sets
/// `services.keep_image`.
Routes studio_routes(Services& services);

Routes gallery_routes(Services& services);
Routes training_routes(Services& services);

/// A parameter that is a whole number, if the request has it.
std::optional<int64_t> number_in(const HttpRequest& request, const std::string& name);

/// A parameter; empty if the request lacks it.
std::string text_in(const HttpRequest& request, const std::string& name);

}  // namespace sfumato::server
