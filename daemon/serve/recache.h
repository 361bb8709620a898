#pragma once

#include "daemon/refresher.h"
#include "daemon/serve/refusals.h"
#include "http/admission.h"

namespace prerenderd::serve {

// POST /recache, as Prerender's API has it.
Task<http::Response> recache(Node& node, http::Admission& admission, Refresher& refresher, Refusals& refusals,
                             const http::Request& request);

}  // namespace prerenderd::serve
