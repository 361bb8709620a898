#pragma once

// Series that many scenarios wait on.
namespace prerenderd::test {

inline constexpr const char* kPasses = "probe_passes_total";
inline constexpr const char* kSeeded = R"(probes_total{outcome="seeded"})";
inline constexpr const char* kChanged = R"(probes_total{outcome="changed"})";
inline constexpr const char* kProbesFailed = R"(probes_total{outcome="failed"})";
inline constexpr const char* kTriggered = R"(triggers_total{outcome="done"})";
inline constexpr const char* kStored = R"(renders_total{outcome="stored"})";
inline constexpr const char* kHeld = R"(renders_total{outcome="held"})";
inline constexpr const char* kRenderedSame = R"(renders_total{outcome="unchanged"})";

}  // namespace prerenderd::test
