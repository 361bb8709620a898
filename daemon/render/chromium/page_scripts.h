#pragma once

#include <string>

#include "daemon/render/chromium/devtools.h"
#include "scheduler/render/readiness.h"

// The code that runs inside a page, and what it returns. page/install.mjs is the way in.
namespace prerenderd::chromium {

// The parameters of Page.addScriptToEvaluateOnNewDocument, as text.
const std::string& installation();

// Carries out a skip or a reveal, lets the page run out of tasks, and describes it. With `write`, the
// description of a loaded page also holds, as "written", what kWriteExpression would give.
std::string look_expression(const Step& step, const std::string& wait_for, bool away, bool write);
PageState page_state_of(const Json& described);

inline constexpr const char* kWriteExpression = "__prerenderd.write()";

}  // namespace prerenderd::chromium
