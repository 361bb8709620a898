#pragma once

#include <string>
#include <string_view>

namespace prerenderd {

// Where a static file server would look for the page at a normalised URL, such as "p/1/index.html". The path
// is relative, and none of its parts is empty, starts with a dot or is too long for a file system.
// `extension` is "html" or "md". Two URLs may get one name; with `unique`, the name holds a hash of the URL.
std::string file_name_of(std::string_view url, std::string_view extension, bool unique = false);

}  // namespace prerenderd
