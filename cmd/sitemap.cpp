#include <fmt/format.h>

#include <cstdio>
#include <memory>
#include <system_error>

#include "cmd/blocking.h"
#include "cmd/commands.h"
#include "scheduler/sitemap/limits.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

// Stops just past the limit, which the reader then reports.
std::string read_file(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) throw std::system_error(errno, std::generic_category(), path);
  std::string bytes;
  std::string piece(64UL << 10, '\0');
  while (bytes.size() <= sitemap::kMaxInflatedBytes && std::feof(file.get()) == 0) {
    bytes.append(piece.data(), std::fread(piece.data(), 1, piece.size(), file.get()));
    if (std::ferror(file.get()) != 0) throw std::system_error(errno, std::generic_category(), path);
  }
  return bytes;
}

}  // namespace

int sitemap_command(const std::string& file_or_url, const std::string& base) {
  if (!base.empty() && !normalize_url(base))
    throw std::runtime_error("--base is not an absolute http or https URL");

  Download download;
  if (const std::optional<std::string> url = normalize_url(file_or_url)) {
    download = download_now(*url, config::default_settings().sitemap.timeout);
    if (!download.has_document())
      throw std::runtime_error(fmt::format("{}: {}", download.url, download.failure()));
  } else {
    download.answer.body = read_file(file_or_url);
  }
  if (!base.empty()) download.url = base;

  const sitemap::Reading reading = sitemap::read_whole(
      download.body(), [](const sitemap::Location& location) { fmt::print("{}\n", location.url); });
  if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), "standard output");
  if (reading.outcome == sitemap::Outcome::complete) return 0;
  fmt::print(stderr, "{}: {}: {}\n", file_or_url, name_of(reading.outcome), reading.message);
  return reading.outcome == sitemap::Outcome::incomplete ? 3 : 1;
}

}  // namespace prerenderd
