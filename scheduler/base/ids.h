#pragma once

#include <cstdint>
#include <string_view>

namespace prerenderd {

// Ids are hashes, so any node can name a row without asking the database.
enum class TargetId : std::int64_t {};
enum class SourceId : std::int64_t {};
enum class ShapeId : std::int64_t {};
enum class RouteId : std::int64_t {};
enum class CredentialsId : std::int64_t {};
enum class IncidentId : std::int64_t {};
enum class SiteId : std::int64_t {};  // 0 is the site of [site]

// XXH3. Stored rows depend on its values, so it can never change.
std::int64_t stable_hash(std::string_view bytes);

}  // namespace prerenderd
