#pragma once

#include "route.h"
#include "services.h"

namespace sfumato::server {

/// The web page, and the routes that it needs beyond those of the jobs. It sets
/// `services.keep_image`.
Routes studio_routes(Services& services);

Routes gallery_routes(Services& services);
Routes training_routes(Services& services);

}  // namespace sfumato::server
