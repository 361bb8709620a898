#include <fmt/format.h>
#include <unistd.h>

#include <fstream>
#include <set>

#include "cmd/admin_client.h"
#include "cmd/output.h"
#include "scheduler/base/text.h"
#include "scheduler/markdown/markdown.h"
#include "scheduler/url/file_name.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Follows no symbolic link below `root`, since one could lead out of it.
void write_within(const fs::path& root, const fs::path& name, std::string_view text) {
  fs::path path = root;
  for (const fs::path& part : name) {
    fs::create_directory(path);
    path /= part;
    if (fs::is_symlink(path)) throw std::runtime_error(path.string() + " is a symbolic link");
  }
  std::ofstream file(path, std::ios::binary);
  if (!(file << text).flush()) throw std::system_error(errno, std::generic_category(), path.string());
}

std::string list_item(const json& page, const std::string& name) {
  std::string item = "- [";
  for (const char c : one_line(plain(page[page["title"].is_null() ? "url" : "title"]))) {
    if (std::string_view("\\[]<>*_`&").find(c) != std::string_view::npos) item += '\\';
    item += c;
  }
  item += "](";
  for (const char c : name) item += c == '/' ? "/" : percent_encode({&c, 1});
  return item + ")\n";
}

class Export {
 public:
  Export(const OperatorOptions& options, fs::path folder, bool markdown)
      : daemon_(options), root_(std::move(folder)), markdown_(markdown), status_(daemon_.get("/v1/status")) {
    fs::create_directories(root_);
  }

  json run() {
    // The titles come from the audit, which this call brings up to date.
    if (markdown_) daemon_.get("/v1/audit");
    for (Query filter{{"limit", "1000"}};;) {
      const json list = daemon_.get("/v1/pages", filter);
      for (const json& page : list["pages"]) {
        add(page);
        show_progress(false);
      }
      if (list["next"].is_null()) break;
      filter["after"] = list["next"];
    }
    for (auto& [origin, items] : items_) {
      std::ranges::sort(items);
      write_within(root_, folder_of(origin) + "llms.txt",
                   fmt::format("# {0}\n\n> The pages of {0}, as Markdown.\n\n## Pages\n\n{1}", origin,
                               fmt::join(items, "")));
    }
    show_progress(true);
    return {{"written", written_}, {"skipped", skipped_}, {"failed", failed_}};
  }

 private:
  std::string folder_of(std::string_view origin) const {
    if (status_["origins"].size() == 1) return "";
    std::string folder(origin.substr(origin.starts_with("https://") ? 8 : 0));
    std::ranges::replace_if(folder, [](char c) { return c == ':' || c == '/'; }, '_');
    return (folder.starts_with('.') ? "_" : "") + folder + '/';
  }

  void add(const json& page) {
    const std::string url = page["url"];
    const std::string origin(origin_of(url));
    const json& origins = status_["origins"];
    if (page["status"] != 200 || page["withheld"] == true ||
        std::find(origins.begin(), origins.end(), origin) == origins.end()) {
      ++skipped_;
      return;
    }
    const char* extension = markdown_ ? "md" : "html";
    std::string name = file_name_of(url, extension);
    if (!names_.insert(stable_hash(origin + '/' + name)).second) name = file_name_of(url, extension, true);
    try {
      const std::string html = daemon_.call("GET", "/v1/snapshots?url=" + percent_encode(url))["html"];
      write_within(root_, folder_of(origin) + name, markdown_ ? to_markdown(html, url) : html);
      if (markdown_) items_[origin].push_back(list_item(page, name));
      ++written_;
    } catch (const Exit&) {
      throw;
    } catch (const std::runtime_error& error) {
      fmt::print(stderr, "{}{}: {}\n", on_terminal_ ? "\r\x1b[K" : "", url, one_line(error.what()));
      ++failed_;
    }
  }

  void show_progress(bool last) {
    const Instant now = std::chrono::steady_clock::now();
    if (!on_terminal_ || (!last && now - shown_at_ < 100ms)) return;
    shown_at_ = now;
    const std::uint64_t done = written_ + skipped_ + failed_;
    fmt::print(stderr, "\r{}{}",
               progress_bar(done, last ? done : status_["targets"]["all"].get<std::uint64_t>(), "pages"),
               last ? "\x1b[K\n" : "");
  }

  AdminClient daemon_;
  fs::path root_;
  bool markdown_;
  json status_;
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  Instant shown_at_;
  std::set<std::int64_t> names_;
  std::map<std::string, std::vector<std::string>> items_;  // of each origin's llms.txt
  std::uint64_t written_ = 0;
  std::uint64_t skipped_ = 0;
  std::uint64_t failed_ = 0;
};

}  // namespace

int export_command(const OperatorOptions& options, const std::string& folder, bool markdown) {
  const json counts = Export(options, folder, markdown).run();
  if (options.json) {
    print_json(counts);
  } else {
    print(fmt::format("Pages written to {}: {}. Skipped, with no good snapshot: {}. Failed: {}.\n", folder,
                      plain(counts["written"]), plain(counts["skipped"]), plain(counts["failed"])));
  }
  return counts["failed"] == 0 ? 0 : 1;
}

}  // namespace prerenderd
