#include <CLI/CLI.hpp>

#include <csignal>
#include <cstdio>

#include "cmd/commands.h"
#include "scheduler/serve/proxy_config.h"

namespace prerenderd {
namespace {

class CommandLine {
 public:
  CommandLine() : app_("Keeps a JavaScript site readable to search and AI crawlers.", "prerenderd") {
    app_.set_version_flag("--version", "prerenderd " PRERENDERD_VERSION);
    app_.require_subcommand(1);
    add_local_commands();
    add_operator_commands();
    add_owner_commands();
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kExitUsage;
    }
    return status_;
  }

 private:
  using Action = std::function<int()>;

  CLI::App* command(const char* name, const char* help, const Action& action) {
    return app_.add_subcommand(name, help)->callback([this, action] { status_ = action(); });
  }

  CLI::App* with_settings(const char* name, const char* help, const Action& action) {
    CLI::App* added = command(name, help, action);
    added->add_option("--config", options_.settings.config_file, "A TOML file of settings")
        ->type_name("FILE");
    added->add_option("--set", options_.settings.overrides, "Overrides one setting")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    return added;
  }

  CLI::App* for_operators(const char* name, const char* help, const Action& action) {
    CLI::App* added = with_settings(name, help, action);
    added->add_option("--admin", options_.admin_url, "The admin listener; by default admin.listen")
        ->type_name("URL");
    added->add_flag("--json", options_.json, "Print JSON");
    return added;
  }

  CLI::App* by_site(const char* name, const char* help, const Action& action) {
    CLI::App* added = for_operators(name, help, action);
    added->add_option("--site", options_.site, "Only this one of [[sites]]")->type_name("NAME");
    return added;
  }

  void take_site(CLI::App* added) {
    added->add_option("SITE_URL", options_.settings.site_url, "The site, such as https://shop.example");
  }

  void add_local_commands() {
    take_site(with_settings("run", "Run the daemon", [this] { return run_command(options_.settings); }));
    take_site(with_settings("check-config", "Report every error in the settings",
                            [this] { return check_config_command(options_.settings); }));

    CLI::App* sitemap = command("sitemap", "Print the locations that one sitemap lists",
                                [this] { return sitemap_command(location_, base_); });
    sitemap->add_option("FILE_OR_URL", location_, "The sitemap")->required();
    sitemap->add_option("--base", base_, "What relative locations are resolved against")->type_name("URL");

    CLI::App* render = with_settings("render", "Render one page and print its snapshot", [this] {
      return render_command(location_, device_, options_.settings);
    });
    render->add_option("URL", location_, "The page")->required();
    render->add_option("--device", device_, "desktop, mobile or tablet")->type_name("NAME");

    CLI::App* proxy =
        with_settings("proxy-config", "Print a configuration that sends crawlers to the daemon",
                      [this] { return proxy_config_command(proxy_, location_, options_.settings); });
    proxy->add_option("NAME", proxy_, "The proxy")->required()->check(CLI::IsMember(proxy_names()));
    take_site(proxy);
    proxy->add_option("--output", location_, "Write its files into this folder")
        ->check(CLI::ExistingDirectory);
  }

  void add_operator_commands() {
    by_site("status", "Show freshness, backlog, progress and nodes", [this] {
      return status_command(options_, watch_);
    })->add_flag("--watch", watch_, "Show it again every second");

    for_operators("explain", "Say what crawlers get for a page, and why",
                  [this] { return explain_command(options_, location_); })
        ->add_option("URL", location_, "The page")
        ->required();

    for_operators("refresh", "Render pages now", [this] { return refresh_command(options_, urls_); })
        ->add_option("URL", urls_, "The pages")
        ->required();

    for_operators("accept", "Believe what is held under a prefix",
                  [this] { return accept_command(options_, location_); })
        ->add_option("PREFIX", location_, "Such as https://shop.example/p/")
        ->required();

    CLI::App* invalidate = for_operators("invalidate", "Outdate every page under a prefix", [this] {
      return undo_ ? undo_invalidation_command(options_, *undo_)
                   : invalidate_command(options_, location_, withhold_);
    });
    CLI::Option* prefix = invalidate->add_option("PREFIX", location_, "Such as https://shop.example/p/");
    CLI::Option* withhold = invalidate->add_flag("--withhold", withhold_, "Do not serve the old snapshots");
    invalidate->add_option("--undo", undo_, "Take an invalidation back")
        ->type_name("ID")
        ->excludes(prefix, withhold);

    for_operators("pause", "Stop rendering on every node", [this] { return pause_command(options_, true); });
    for_operators("resume", "Render again", [this] { return pause_command(options_, false); });
    take_site(by_site("doctor", "Check settings, database, browser, sitemap and one render",
                      [this] { return doctor_command(options_); }));
  }

  void add_owner_commands() {
    CLI::App* pages = by_site("pages", "List pages",
                              [this] { return pages_command(options_, filter_, limit_.value_or(100)); });
    pages->add_option("--state", filter_["state"],
                      "Such as current, outdated, unverified, failing, held or unrendered");
    pages->add_option("--prefix", filter_["prefix"], "Such as https://shop.example/p/");
    pages->add_option("--finding", filter_["finding"], "A kind that `audit` names");
    pages->add_option("--because", filter_["because"], "Words from the reason for being unverified");
    pages->add_option("--unfetched-by", filter_["unfetched_by"],
                      "Listed, and never fetched by this crawler, or by `any`");
    pages->add_option("--limit", limit_, "At most this many; 100 by default, and 0 for all");

    by_site("audit", "Report what is wrong with pages for search engines",
            [this] { return audit_command(options_, fail_on_); })
        ->add_option("--fail-on", fail_on_, "Exit with 1 for a finding of this severity or worse")
        ->check(CLI::IsMember({"warning", "error", "never"}))
        ->capture_default_str();

    CLI::App* crawls = by_site("crawls", "Show what crawlers fetched", [this] {
      return crawls_command(options_, location_, crawler_, limit_.value_or(20));
    });
    crawls->add_option("URL,--url", location_, "Only this page");
    crawls->add_option("--crawler", crawler_, "Such as google, bing or openai");
    crawls->add_option("--limit", limit_, "At most this many requests; 20 by default, and 0 for all");

    CLI::App* remove = for_operators("remove", "Answer 410 for a page, and delete its snapshot", [this] {
      return undo_ ? undo_removal_command(options_, *undo_) : remove_command(options_, location_, prefix_);
    });
    CLI::Option* url = remove->add_option("URL", location_, "The page");
    CLI::Option* prefix = remove->add_flag("--prefix", prefix_, "Every page whose URL starts so");
    remove->add_option("--undo", undo_, "Take a removal back")->type_name("ID")->excludes(url, prefix);

    CLI::App* exported = by_site("export", "Write the snapshots as static files", [this] {
      return export_command(options_, location_, format_ == "markdown");
    });
    exported->add_option("FOLDER", location_, "Created if need be")->required();
    exported->add_option("--format", format_, "Markdown comes with an llms.txt")
        ->check(CLI::IsMember({"html", "markdown"}))
        ->capture_default_str();
  }

  CLI::App app_;
  OperatorOptions options_;
  std::string location_;
  std::string base_;
  std::string proxy_;
  std::string device_ = "desktop";
  std::vector<std::string> urls_;
  std::optional<std::int64_t> undo_;
  Query filter_;
  std::optional<std::size_t> limit_;
  std::string crawler_;
  std::string fail_on_ = "warning";
  std::string format_ = "html";
  bool prefix_ = false;
  bool watch_ = false;
  bool withhold_ = false;
  int status_ = 0;
};

}  // namespace
}  // namespace prerenderd

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  try {
    return prerenderd::CommandLine().run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "prerenderd: %s\n", error.what());
    const auto* exit = dynamic_cast<const prerenderd::Exit*>(&error);
    return exit != nullptr ? exit->status : 1;
  }
}
