#pragma once

#include <cstddef>

// The protocol allows 50,000 locations and 50 MB a document, and one level of index.
namespace prerenderd::sitemap {

inline constexpr std::size_t kMaxBodyBytes = 128UL << 20;  // as sent, since a body is held whole
inline constexpr std::size_t kMaxInflatedBytes = 256UL << 20;
inline constexpr std::size_t kMaxLocations = 2'000'000;  // in a document
inline constexpr std::size_t kMaxPreambleBytes = 1UL << 20;
inline constexpr std::size_t kMaxTagBytes = 256UL << 10;
inline constexpr int kMaxAttributes = 256;
inline constexpr int kMaxElementDepth = 256;

inline constexpr int kMaxRedirects = 10;
inline constexpr int kMaxIndexDepth = 10;
inline constexpr std::size_t kMaxDocuments = 200'000;            // in a walk
inline constexpr std::size_t kMaxDocumentUrlBytes = 32UL << 20;  // of all of them
inline constexpr std::size_t kMaxPages = 50'000'000;             // in a walk

}  // namespace prerenderd::sitemap
