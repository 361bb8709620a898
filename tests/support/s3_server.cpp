#include "support/s3_server.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <csignal>

#include "support/fetch.h"
#include "support/wait.h"
#include "support/wire.h"

namespace prerenderd::test {
namespace {

constexpr std::array kParts{"s3", "filer", "master", "volume"};

}  // namespace

bool S3Server::installed() {
  return find_program("weed").has_value();
}

S3Server::S3Server() {
  const std::string keys = scratch_.write("keys.json", R"({"identities": [{"name": "test",
    "credentials": [{"accessKey": "KEYID", "secretKey": "se/cr+et"}], "actions": ["Admin", "Read", "Write", "List"]}]})");
  std::vector<std::string> command{"weed",
                                   "server",
                                   "-dir=" + scratch_.path().string(),
                                   "-ip=127.0.0.1",
                                   "-s3",
                                   "-s3.config=" + keys,
                                   "-s3.port.iceberg=0",
                                   "-master.telemetry=false",
                                   "-master.peers=none",
                                   "-master.volumeSizeLimitMB=256",
                                   "-volume.max=50",
                                   "-volume.minFreeSpace=100MiB"};
  std::ranges::generate(ports_, free_port);
  for (std::size_t i = 0; i < kParts.size(); ++i) {
    command.push_back(fmt::format("-{}.port={}", kParts.at(i), ports_.at(i)));
    command.push_back(fmt::format("-{}.port.grpc={}", kParts.at(i), ports_.at(i + kParts.size())));
  }
  program_.emplace(command);
  if (!eventually([&] { return fetch("GET", fmt::format("http://127.0.0.1:{}/", ports_[0])).status == 403; },
                  120s))
    throw std::runtime_error("SeaweedFS did not start:\n" + program_->err());
}

S3Server::~S3Server() {
  program_.reset();
  // It has no option to put these elsewhere.
  std::error_code ignored;
  for (std::size_t i = 0; i < kParts.size(); ++i) {
    std::filesystem::remove(fmt::format("/tmp/seaweedfs-{}-{}.sock", kParts.at(i), ports_.at(i)), ignored);
    std::filesystem::remove(
        fmt::format("/tmp/seaweedfs-{}-grpc-{}.sock", kParts.at(i), ports_.at(i + kParts.size())), ignored);
  }
}

std::string S3Server::settings() const {
  return fmt::format(
      "endpoint = 'http://127.0.0.1:{}'\naccess_key_id = 'KEYID'\nsecret_access_key = 'se/cr+et'\n",
      ports_[0]);
}

void S3Server::freeze() const {
  program_->process().signal(SIGSTOP);
}

void S3Server::thaw() const {
  program_->process().signal(SIGCONT);
}

std::string S3Server::filer_url(const std::string& folder) const {
  return fmt::format("http://127.0.0.1:{}/buckets/{}/", ports_[1], folder);
}

std::set<std::string> S3Server::objects(const std::string& folder) const {
  const Fetched answer = fetch("GET", filer_url(folder) + "?limit=10000", {{"accept", "application/json"}});
  std::set<std::string> names;
  if (answer.status == 404) return names;
  const auto listing = nlohmann::json::parse(answer.body);
  for (const auto& entry : listing.at("Entries"))
    names.insert(std::filesystem::path(entry.at("FullPath").get<std::string>()).filename());
  return names;
}

void S3Server::erase(const std::string& folder, const std::string& object) const {
  if (fetch("DELETE", filer_url(folder) + object).status != 204)
    throw std::runtime_error("it was not deleted");
}

}  // namespace prerenderd::test
