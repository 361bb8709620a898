#include "scheduler/sitemap/reader.h"

#include <fmt/format.h>

#include <array>
#include <optional>

#include "scheduler/base/ascii.h"
#include "scheduler/base/gzip.h"
#include "scheduler/sitemap/format.h"
#include "scheduler/sitemap/limits.h"

namespace prerenderd::sitemap {
namespace {

constexpr std::size_t kStepBytes = 64UL << 10;

bool starts_with_gzip(std::string_view packed) {
  std::array<char, 2> start{};
  return is_gzip({start.data(), Inflater(packed).read(start)});
}

std::string_view why_not_xml(std::string_view head) {
  const auto same = [](char a, char b) { return ascii::lower(a) == b; };
  for (const std::string_view mark : {"<html", "<!doctype html"}) {
    if (!std::ranges::search(head, mark, same).empty()) return "this is an HTML page, not a sitemap";
  }
  return "no <urlset>, <sitemapindex>, <rss> or <feed> starts within the first MiB";
}

}  // namespace

struct Reader::State {
  State(Body given, LocationSink sink) : body(std::move(given)), findings(std::move(sink)) {}

  void open() {
    if (is_gzip(body.bytes)) {
      open_gzip();
    } else if (body.bytes.size() > kMaxInflatedBytes) {
      findings.stop(0, fmt::format("the document is larger than {} MiB", kMaxInflatedBytes >> 20));
    }
    if (findings.stopped()) return;

    const std::string_view head = next(kMaxPreambleBytes);
    format = make_xml_format(findings, body.url, head);
    if (!format && trim_location(head).starts_with('<')) return findings.stop(1, why_not_xml(head));
    if (!format) format = make_text_format(findings, body.url);
    format->feed(head);
  }

  // Inflates once for nothing but the checksum, since damage yields plausible, wrong URLs before it shows.
  void open_gzip() {
    // Servers compress a .gz file again for the transfer.
    if (starts_with_gzip(body.bytes)) {
      outer = gunzip(body.bytes, kMaxBodyBytes);
      if (!outer) return findings.stop(0, "the outer of two gzip layers is cut, damaged or too large");
      body.bytes = *outer;
    }
    inflater.emplace(body.bytes);
    while (!next(kStepBytes).empty()) {
      if (bytes > kMaxInflatedBytes) {
        return findings.stop(0, fmt::format("the document inflates past {} MiB", kMaxInflatedBytes >> 20));
      }
    }
    if (inflater->state() == Inflater::State::damaged) return findings.stop(0, "the gzip stream is damaged");
    if (inflater->state() == Inflater::State::cut && body.cut_short.empty()) {
      body.cut_short = "the gzip stream is cut short";
    }
    inflater.emplace(body.bytes);
    bytes = 0;
  }

  std::string_view next(std::size_t most) {
    std::string_view piece;
    if (inflater) {
      buffer.resize(most);
      piece = {buffer.data(), inflater->read(buffer)};
    } else {
      piece = body.bytes.substr(bytes, most);
    }
    bytes += piece.size();
    return piece;
  }

  Body body;
  Findings findings;
  std::optional<std::string> outer;
  std::optional<Inflater> inflater;
  std::string buffer;
  std::size_t bytes = 0;
  std::unique_ptr<Format> format;
  bool finished = false;
};

std::string_view name_of(Outcome outcome) {
  constexpr std::array kNames{"complete", "incomplete", "failed"};
  return kNames.at(static_cast<std::size_t>(outcome));
}

Reader::Reader(Body body, LocationSink sink)
    : state_(std::make_unique<State>(std::move(body), std::move(sink))) {}

Reader::~Reader() = default;

bool Reader::step() {
  State& state = *state_;
  if (state.finished || state.findings.stopped()) return false;
  if (!state.format) {
    state.open();
  } else if (const std::string_view piece = state.next(kStepBytes); !piece.empty()) {
    state.format->feed(piece);
  } else {
    state.format->finish(state.body.cut_short.empty());
    state.finished = true;
  }
  return true;
}

Reading Reader::reading() const {
  Reading reading = state_->findings.reading();
  reading.bytes = state_->bytes;
  if (const std::string& cut = state_->body.cut_short; !cut.empty()) {
    reading.message = reading.message.empty() ? cut : fmt::format("{}; {}", cut, reading.message);
    if (reading.outcome == Outcome::complete) reading.outcome = Outcome::incomplete;
  }
  return reading;
}

Reading read_whole(Body body, LocationSink sink) {
  Reader reader(std::move(body), std::move(sink));
  while (reader.step()) {
  }
  return reader.reading();
}

}  // namespace prerenderd::sitemap
