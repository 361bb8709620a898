#include <CLI/CLI.hpp>

#include <csignal>
#include <cstdio>

#include "cmd/commands.h"

namespace prerenderd {
namespace {

int dispatch(int argc, char** argv) {
  CLI::App app("Keeps a JavaScript site readable to search and AI crawlers.", "prerenderd");
  app.set_version_flag("--version", "prerenderd " PRERENDERD_VERSION);
  app.require_subcommand(1);

  int status = 0;
  SettingsOptions settings;
  const auto command = [&](const char* name, const char* help, const std::function<int()>& action) {
    return app.add_subcommand(name, help)->callback([&status, action] { status = action(); });
  };
  const auto with_settings = [&](CLI::App* subcommand) {
    subcommand->add_option("--config", settings.config_file, "A TOML file of settings")->type_name("FILE");
    subcommand->add_option("--set", settings.overrides, "Overrides one setting")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    return subcommand;
  };

  with_settings(command("run", "Run the daemon", [&] {
    return run_command(settings);
  }))->add_option("SITE_URL", settings.site_url, "The site, such as https://shop.example");
  with_settings(command("check-config", "Report every error in the settings", [&] {
    return check_config_command(settings);
  }))->add_option("SITE_URL", settings.site_url, "As for run");

  std::string location;
  std::string base;
  CLI::App* sitemap = command("sitemap", "Print the locations that one sitemap lists",
                              [&] { return sitemap_command(location, base); });
  sitemap->add_option("FILE_OR_URL", location, "The sitemap")->required();
  sitemap->add_option("--base", base, "What relative locations are resolved against")->type_name("URL");

  std::string device = "desktop";
  CLI::App* render = with_settings(command("render", "Render one page and print its snapshot",
                                           [&] { return render_command(location, device, settings); }));
  render->add_option("URL", location, "The page")->required();
  render->add_option("--device", device, "desktop, mobile or tablet")->type_name("NAME");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
  return status;
}

}  // namespace
}  // namespace prerenderd

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  try {
    return prerenderd::dispatch(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "prerenderd: %s\n", error.what());
    return 1;
  }
}
