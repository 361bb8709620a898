#include "support/proxy.h"

#include <fmt/format.h>

namespace prerenderd::test {
namespace {

using Arguments = std::vector<std::string>;

std::string output_of(const Arguments& arguments) {
  const Program program(arguments);
  if (program.wait() != 0) throw std::runtime_error(arguments[0] + ": " + program.err());
  return program.out();
}

std::string admin_program(const std::string& name) {
  return find_program(name).value_or("/usr/sbin/" + name);
}

// Its rewrite acts before our lines do, as try_files does in the usual set-up of a single-page app.
Arguments caddy(const ProxyOptions& options, const Scratch& folder) {
  const std::string file =
      folder.write("Caddyfile", fmt::format(R"(
    {{
      admin off
      storage file_system {2}
    }}
    import prerenderd.caddy
    http://:{0} {{
      bind 127.0.0.1
      import prerenderd
      @rewritten path /rewritten/*
      rewrite @rewritten /app
      handle {{
        reverse_proxy 127.0.0.1:{1}
      }}
    }})",
                                            options.port, options.site_port, folder.path().string()));
  return {"caddy", "run", "--config", file};
}

Arguments haproxy(const ProxyOptions& options, const Scratch& folder) {
  const std::string file =
      folder.write("haproxy.cfg", fmt::format(R"(
    global
      maxconn 100
    defaults
      mode http
      timeout client 1m
      timeout server 1m
      timeout connect 1m
    {}
      bind 127.0.0.1:{}
      default_backend site
    backend site
      server site 127.0.0.1:{}
)",
                                              read_file(folder.path() / "prerenderd-haproxy.cfg"),
                                              options.port, options.site_port));
  return {admin_program("haproxy"), "-db", "-f", file};
}

Arguments apache(const ProxyOptions& options, const Scratch& folder) {
  std::string modules;
  for (const char* name :
       {"mpm_event", "authz_core", "headers", "proxy", "proxy_http", "rewrite", "setenvif", "ssl"})
    modules += fmt::format("LoadModule {0}_module /usr/lib/apache2/modules/mod_{0}.so\n", name);
  const std::string file =
      folder.write("apache.conf", modules + fmt::format(R"(
    ServerName localhost
    User nobody
    Group nogroup
    PidFile apache.pid
    DefaultRuntimeDir .
    ErrorLog apache.log
    Listen 127.0.0.1:{0}
    <VirtualHost *:{0}>
      Include prerenderd-apache.conf
      ProxyPass / http://127.0.0.1:{1}/ nocanon
    </VirtualHost>
)",
                                                        options.port, options.site_port));
  return {admin_program("apache2"), "-X", "-d", folder.path(), "-f", file};
}

// A second Worker stands for Cloudflare's network, where a Worker's request to its own site skips it.
Arguments worker(const ProxyOptions& options, const Scratch& folder) {
  folder.write("network.mjs", fmt::format(R"(export default {{
    fetch: (request, env) => (new URL(request.url).port === '{}' ? env.daemon : env.site).fetch(request) }})",
                                          options.daemon_port));
  const std::string file =
      folder.write("workerd.capnp", fmt::format(R"(
    using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      services = [
        (name = "main", worker = (modules = [(name = "main", esModule = embed "prerenderd-worker.mjs")],
                                  compatibilityDate = "2025-01-01", globalOutbound = "network")),
        (name = "network", worker = (modules = [(name = "network", esModule = embed "network.mjs")],
                                     compatibilityDate = "2025-01-01",
                                     bindings = [(name = "site", service = "site"),
                                                 (name = "daemon", service = "daemon")])),
        (name = "site", external = (address = "127.0.0.1:{}", http = ())),
        (name = "daemon", external = (address = "127.0.0.1:{}", http = ()))],
      sockets = [(name = "http", address = "127.0.0.1:{}", http = (), service = "main")]);
)",
                                                options.site_port, options.daemon_port, options.port));
  const std::string program =
      output_of({"node", "-e", "process.stdout.write(require(process.argv[1]).default)",
                 PRERENDERD_SOURCE_DIR "/tests/interop/workerd/node_modules/workerd"});
  return {program, "serve", file};
}

Arguments traefik(const ProxyOptions& options, const Scratch& folder) {
  const std::filesystem::path ours = folder.path() / "prerenderd-traefik.yml";
  folder.write(ours.filename(),
               replaced(replaced(read_file(ours), "REPLACE_WITH_SITE_SERVICE", "site"), "tls: {}", ""));
  folder.write("site.yml", fmt::format(R"(http:
  routers: {{ site: {{ rule: 'PathPrefix(`/`)', service: site }} }}
  services: {{ site: {{ loadBalancer: {{ servers: [{{ url: "http://127.0.0.1:{}" }}] }} }} }}
)",
                                       options.site_port));
  return {"traefik", fmt::format("--entrypoints.web.address=127.0.0.1:{}", options.port),
          "--providers.file.directory=" + folder.path().string(), "--global.checknewversion=false",
          "--global.sendanonymoususage=false"};
}

}  // namespace

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

void Proxy::write_config(const ProxyOptions& options) const {
  output_of({PRERENDERD_BINARY, "proxy-config", options.name, "--output", scratch_.path(), "--set",
             "site.origins=" + options.origins, "--set",
             fmt::format("serve.listen=127.0.0.1:{}", options.daemon_port)});
  for (const auto& file : std::filesystem::directory_iterator(scratch_.path()))
    scratch_.write(file.path().filename(),
                   replaced(read_file(file), "REPLACE_WITH_SERVE_TOKEN", options.token));
}

Proxy::Proxy(const ProxyOptions& options) {
  write_config(options);
  if (options.name == "nginx") {
    nginx_.emplace(scratch_.path(), options.port,
                   fmt::format(R"(
      include prerenderd-http.conf;
      server {{
        listen 127.0.0.1:{};
        include prerenderd-server.conf;
        location / {{ include prerenderd-location.conf; proxy_pass http://127.0.0.1:{}; }}
      }})",
                               options.port, options.site_port));
    return;
  }
  const std::map<std::string, decltype(&caddy)> set_ups{
      {"caddy", caddy}, {"haproxy", haproxy}, {"apache", apache}, {"worker", worker}, {"traefik", traefik}};
  // Caddy saves its configuration under these folders.
  program_.emplace(set_ups.at(options.name)(options, scratch_),
                   std::map<std::string, std::string>{{"XDG_CONFIG_HOME", scratch_.path()},
                                                      {"XDG_DATA_HOME", scratch_.path()}});
  try {
    wait_until_listening(program_->process(), options.port);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}: {}\n{}", options.name, error.what(), program_->err()));
  }
}

}  // namespace prerenderd::test
