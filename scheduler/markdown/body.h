#pragma once

#include <optional>
#include <string>

#include "scheduler/markdown/content.h"

namespace prerenderd::markdown {

// Writes the content as Markdown, with links resolved against `base`. Past `budget` bytes it goes on with
// the text alone, since each link repeats the base and each line its indent.
std::string write_body(const Content& content, std::string_view base, std::size_t budget);

// Nothing unless the reference leads to an http, https, mailto or tel URL.
std::optional<std::string> absolute_url(std::string_view base, std::string_view reference);

}  // namespace prerenderd::markdown
