#pragma once

#include <optional>
#include <string>
#include <string_view>

// The one step before the XML parser. It mends what generators break, and keeps line numbers.
namespace prerenderd::sitemap {

// Stands for what XML forbids and for unknown entities. XML allows it and URLs do not, so it is harmless
// in a title and disqualifies a location.
inline constexpr char kUnreadable = '\x7f';

struct Preamble {
  std::size_t length = 0;  // up to the root element
  std::string mended;      // the XML declaration alone, so no DTD reaches the parser
  bool utf8 = true;
  bool has_output = false;  // something there is not XML, such as a warning from PHP
};

// Nothing if `head` holds no root element of a sitemap or feed.
std::optional<Preamble> find_preamble(std::string_view head);

// Mends ampersands, entities and forbidden characters, in any encoding that extends ASCII.
class Mender {
 public:
  // In UTF-8, invalid bytes are mended too.
  explicit Mender(bool utf8) : utf8_(utf8) {}

  // The result lives until the next call. Its end is held back for that call, so that no short tag is split.
  std::string_view mend(std::string_view piece, bool last);
  bool in_comment_or_cdata() const { return !closer_.empty(); }

 private:
  // Each takes the start of `rest`, and says how much of it.
  std::size_t mend_token(std::string_view rest);
  std::size_t mend_ampersand(std::string_view rest);

  bool utf8_;
  std::string held_;
  std::string out_;
  std::string_view closer_;
};

}  // namespace prerenderd::sitemap
