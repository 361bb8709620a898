#include <fmt/format.h>
#include <libxml/SAX2.h>
#include <libxml/encoding.h>
#include <libxml/parser.h>

#include <array>
#include <new>
#include <utility>

#include "scheduler/base/ascii.h"
#include "scheduler/sitemap/entries.h"
#include "scheduler/sitemap/format.h"
#include "scheduler/sitemap/limits.h"
#include "scheduler/sitemap/mender.h"

namespace prerenderd::sitemap {
namespace {

constexpr auto npos = std::string_view::npos;
// The parser drops the whole of a piece that holds an encoding error, so pieces are small.
constexpr std::size_t kPieceBytes = 16UL << 10;

std::string_view view(const xmlChar* text) {
  return text ? reinterpret_cast<const char*>(text) : "";
}

// With entity substitution off, the parser hands over '&' in an attribute as "&#38;".
std::string attribute_value(const xmlChar* begin, const xmlChar* end) {
  constexpr std::string_view kAmpersand = "&#38;";
  std::string_view rest(reinterpret_cast<const char*>(begin), end - begin);
  std::string value;
  for (std::size_t at = 0; (at = rest.find(kAmpersand)) != npos; rest.remove_prefix(at + kAmpersand.size())) {
    value += rest.substr(0, at + 1);
  }
  return value.append(rest);
}

class XmlFormat final : public Format {
 public:
  // With no preamble, the bytes go to the parser as they are.
  XmlFormat(Findings& findings, std::string base, std::optional<Preamble> preamble)
      : findings_(findings),
        entries_(findings, std::move(base)),
        preamble_(std::move(preamble)),
        mender_(preamble_ && preamble_->utf8) {
    xmlSAXHandler handler{};
    handler.initialized = XML_SAX2_MAGIC;
    handler.startElementNs = on_open;
    handler.endElementNs = [](void* self, const xmlChar*, const xmlChar*, const xmlChar*) {
      of(self).entries_.close();
    };
    handler.characters = handler.cdataBlock = handler.ignorableWhitespace = on_text;
    handler.internalSubset = [](void* self, const xmlChar*, const xmlChar*, const xmlChar*) {
      of(self).findings_.stop(of(self).line(), "a DOCTYPE is not read");
      xmlStopParser(of(self).parser_.get());
    };
    handler.serror = on_error;
    parser_.reset(xmlCreatePushParserCtxt(&handler, this, nullptr, 0, nullptr));
    if (!parser_) throw std::bad_alloc();
    xmlCtxtUseOptions(parser_.get(), XML_PARSE_NONET);
  }

  void feed(std::string_view piece) override {
    if (preamble_ && preamble_->length > 0) {
      piece.remove_prefix(std::exchange(preamble_->length, 0));
      parse(preamble_->mended, false);
    }
    for (std::size_t at = 0; at < piece.size() && !findings_.stopped(); at += kPieceBytes) {
      const std::string_view part = piece.substr(at, kPieceBytes);
      parse(preamble_ ? mender_.mend(part, false) : part, false);
    }
  }

  void finish(bool /*whole*/) override {
    parse(mender_.mend("", true), false);
    at_end_ = true;
    parse("", true);
    if (!entries_.ended()) {
      findings_.stop(line(), entries_.root().empty()
                                 ? "no XML sitemap starts here, and a text list must be UTF-8"
                                 : fmt::format("the document ends before </{}>", entries_.root()));
    } else if (preamble_ && preamble_->has_output && findings_.count() == 0) {
      findings_.stop(line(), "other output comes first, and no URL follows");
    }
  }

 private:
  static XmlFormat& of(void* self) { return *static_cast<XmlFormat*>(self); }
  int line() const { return xmlSAX2GetLineNumber(parser_.get()); }

  void parse(std::string_view text, bool last) {
    if (findings_.stopped() || (text.empty() && !last)) return;
    if (!entries_.ended()) {
      if (!mender_.in_comment_or_cdata()) unparsed_ += text.size();
      // Errors of encoding go to the thread's handler, which would print them.
      xmlSetStructuredErrorFunc(this, on_error);
      xmlParseChunk(parser_.get(), text.data(), static_cast<int>(text.size()), last ? 1 : 0);
      xmlSetStructuredErrorFunc(nullptr, nullptr);
      if (unparsed_ > kMaxTagBytes) {
        findings_.stop(line(), fmt::format("a tag is longer than {} bytes", kMaxTagBytes));
      }
      if (!entries_.ended()) return;
      end_line_ = line();
      if (const std::size_t end = text.find("</" + entries_.root()); end != npos) text.remove_prefix(end);
    }
    // Output after the document is ignored, unless it is more of the sitemap.
    if (std::ranges::any_of(std::array{"<loc>", ":loc>", "<item>", "<entry>"},
                            [&](const char* tag) { return text.find(tag) != npos; })) {
      findings_.stop(end_line_, fmt::format("more entries follow </{}>", entries_.root()));
    }
  }

  static void on_open(void* self, const xmlChar* name, const xmlChar* prefix, const xmlChar* space,
                      int namespaces, const xmlChar** /*declared*/, int attributes, int /*defaulted*/,
                      const xmlChar** values) {
    XmlFormat& format = of(self);
    Element element{.name = view(name), .prefix = view(prefix), .space = view(space), .line = format.line()};
    for (int each = 0; each < attributes; ++each, values += 5) {
      const std::string_view key = view(values[0]);
      if (key == "href" && !values[1]) element.href = attribute_value(values[3], values[4]);
      if (key == "rel" && !values[1]) element.rel = attribute_value(values[3], values[4]);
      if (key == "base" && view(values[1]) == "xml") element.base = attribute_value(values[3], values[4]);
    }
    if (attributes + namespaces > kMaxAttributes) {
      format.findings_.stop(element.line, fmt::format("a tag has more than {} attributes", kMaxAttributes));
    }
    format.unparsed_ = 0;
    format.entries_.open(element);
    if (format.findings_.stopped()) xmlStopParser(format.parser_.get());
  }

  static void on_text(void* self, const xmlChar* text, int length) {
    of(self).unparsed_ = 0;
    of(self).entries_.text({reinterpret_cast<const char*>(text), static_cast<std::size_t>(length)});
  }

  // The error is const from libxml2 2.12 on. An undeclared prefix is not fatal.
  template <class Error>
  static void on_error(void* self, Error* error) {
    XmlFormat& format = of(self);
    if (error->level != XML_ERR_FATAL || format.entries_.ended() || format.at_end_) return;
    const std::string_view message = error->message ? error->message : "not XML";
    format.findings_.stop(error->line > 0 ? error->line : format.line(),
                          message.substr(0, std::min<std::size_t>(message.find('\n'), 200)));
  }

  struct FreeParser {
    void operator()(xmlParserCtxt* parser) const { xmlFreeParserCtxt(parser); }
  };

  Findings& findings_;
  Entries entries_;
  std::optional<Preamble> preamble_;
  Mender mender_;
  std::unique_ptr<xmlParserCtxt, FreeParser> parser_;
  std::size_t unparsed_ = 0;
  int end_line_ = 0;
  bool at_end_ = false;
};

}  // namespace

std::unique_ptr<Format> make_xml_format(Findings& findings, std::string base, std::string_view head) {
  [[maybe_unused]] static const bool initialised = (xmlInitParser(), true);
  const xmlCharEncoding encoding = xmlDetectCharEncoding(reinterpret_cast<const unsigned char*>(head.data()),
                                                         static_cast<int>(head.size()));
  // The mender works on bytes, so it would corrupt UTF-16.
  if (encoding != XML_CHAR_ENCODING_NONE && encoding != XML_CHAR_ENCODING_UTF8) {
    return std::make_unique<XmlFormat>(findings, std::move(base), std::nullopt);
  }
  std::optional<Preamble> preamble = find_preamble(head);
  if (!preamble) return nullptr;
  return std::make_unique<XmlFormat>(findings, std::move(base), std::move(preamble));
}

}  // namespace prerenderd::sitemap
