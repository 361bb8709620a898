#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "scheduler/sitemap/reader.h"
#include "scheduler/url/site.h"

// The parts of a Reader.
namespace prerenderd::sitemap {

// A format keeps this much of a location, which is enough to tell one that is too long.
inline constexpr std::size_t kMaxLocationText = 4 * kMaxUrlBytes;

// What a format found: passes sound locations on, and remembers the first problem.
class Findings {
 public:
  explicit Findings(LocationSink sink) : sink_(std::move(sink)) {}

  // `written.url` is the text as the document has it. A doubtful one is dropped, as a problem.
  void add(Location written, std::string_view base, int line);
  // Line 0 is the document as a whole.
  void problem(int line, std::string_view cause);
  // A problem after which nothing more can be read.
  void stop(int line, std::string_view cause);

  bool stopped() const { return stopped_; }
  std::size_t count() const { return count_; }
  Reading reading() const;

 private:
  LocationSink sink_;
  std::size_t count_ = 0;
  std::size_t problems_ = 0;
  std::string message_;
  bool stopped_ = false;
};

// Without the white space around it, nor the invisible characters that copying and pasting leaves there.
std::string_view trim_location(std::string_view text);

class Format {
 public:
  virtual ~Format() = default;
  virtual void feed(std::string_view piece) = 0;
  // `whole` is false if the bytes are known to end early.
  virtual void finish(bool whole) = 0;
};

std::unique_ptr<Format> make_text_format(Findings& findings, std::string base);
// Null if `head`, which must also be the first piece fed, starts no XML sitemap or feed.
std::unique_ptr<Format> make_xml_format(Findings& findings, std::string base, std::string_view head);

}  // namespace prerenderd::sitemap
