#include <libxml/xmlstring.h>

#include "scheduler/base/ascii.h"
#include "scheduler/sitemap/format.h"

namespace prerenderd::sitemap {
namespace {

// One URL a line.
class TextFormat final : public Format {
 public:
  TextFormat(Findings& findings, std::string base) : findings_(findings), base_(std::move(base)) {}

  void feed(std::string_view piece) override {
    while (!piece.empty() && !findings_.stopped()) {
      const std::size_t length =
          std::ranges::find_if(piece, [](char c) { return c == '\n' || c == '\r'; }) - piece.begin();
      text_.append(piece.substr(0, std::min(length, kMaxLocationText - text_.size())));
      if (length == piece.size()) return;
      const bool second_half = after_return_ && text_.empty() && piece[length] == '\n';
      after_return_ = piece[length] == '\r';
      if (!second_half) end_line();
      piece.remove_prefix(length + 1);
    }
  }

  void finish(bool whole) override {
    if (whole) end_line();
    if (findings_.reading().outcome == Outcome::complete && findings_.count() == 0) {
      findings_.stop(0, "the document is empty");
    }
  }

 private:
  void end_line() {
    const std::string_view url = trim_location(text_);
    if (!url.empty() && url[0] != '#') read_line(url);
    text_.clear();
    ++line_;
  }

  // Any other line is a problem: it may be the error message that ended the list.
  void read_line(std::string_view url) {
    if (!ascii::starts_with_letters(url, "http://") && !ascii::starts_with_letters(url, "https://") &&
        url[0] != '/') {
      return findings_.problem(line_, "neither a URL nor the start of an XML sitemap");
    }
    if (text_.size() < kMaxLocationText &&
        xmlCheckUTF8(reinterpret_cast<const xmlChar*>(text_.c_str())) == 0) {
      return findings_.problem(line_, "not UTF-8, which a text list must be");
    }
    findings_.add({.url = text_}, base_, line_);
  }

  Findings& findings_;
  std::string base_;
  std::string text_;
  int line_ = 1;
  bool after_return_ = false;
};

}  // namespace

std::unique_ptr<Format> make_text_format(Findings& findings, std::string base) {
  return std::make_unique<TextFormat>(findings, std::move(base));
}

}  // namespace prerenderd::sitemap
