#pragma once

#include <set>
#include <span>

#include "scheduler/source/source.h"

namespace prerenderd {

// Where the credentials that a page sent came from.

// Adds their secret parts, such as what follows "Bearer " or a cookie's name.
void add_tokens(const Credentials& credentials, std::set<std::string>& tokens);

// Whether the answer gives one of `tokens`, and nothing else to show.
bool only_supplies(const SeenRequest& seen, const std::set<std::string>& tokens);

// A token that an answer handed out replaces the last of its name, so one render renews it for every source.
// A key that is built into a script, or is one of two that a page uses, may be in use beside others of its
// name, and they would replace one another without end. Each of those becomes a set of its own.
void tell_keys_apart(std::span<SourceIdentity* const> sources, std::span<const SeenRequest> answers);

}  // namespace prerenderd
