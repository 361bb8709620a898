#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace prerenderd {

// The numbers are stored.
enum class Device { desktop = 0, mobile = 1, tablet = 2 };

inline constexpr std::array<std::string_view, 3> kDeviceNames{"desktop", "mobile", "tablet"};

constexpr std::string_view name_of(Device device) {
  return kDeviceNames.at(static_cast<std::size_t>(device));
}

constexpr std::optional<Device> device_named(std::string_view name) {
  for (std::size_t i = 0; i < kDeviceNames.size(); ++i) {
    if (kDeviceNames.at(i) == name) return static_cast<Device>(i);
  }
  return std::nullopt;
}

}  // namespace prerenderd
