#pragma once

#include <string>

#include "daemon/render/chromium/devtools.h"
#include "scheduler/render/readiness.h"

// The code that runs inside a page, and what it returns.
namespace prerenderd::chromium {

// The parameters of Page.addScriptToEvaluateOnNewDocument, as text.
const std::string& installation();

std::string inspect_expression(const std::string& wait_for);
PageState page_state_of(const Json& inspected);

std::string serialize_expression();

}  // namespace prerenderd::chromium
