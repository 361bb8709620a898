#include "http/transfer.h"

#include <fmt/format.h>
#include <netdb.h>

#include <algorithm>

#include "http/address.h"

namespace prerenderd::http {
namespace {

using Failure = Fetched::Failure;

constexpr std::size_t kMaxHeaderBytes = 256UL << 10;
constexpr std::string_view kBreaks("\r\n\0", 3);

std::string_view trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

std::string lowered(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), lower_case);
  return lower;
}

}  // namespace

Transfer::Transfer(Fetch request) : request_(std::move(request)) {
  if (!easy_) throw std::bad_alloc();
  const auto set = [this](CURLoption option, auto value) { curl_easy_setopt(handle(), option, value); };
  if ((request_.url + request_.method).find_first_of(kBreaks) != std::string::npos) {
    fail(Failure::transport, "the URL or method holds a control character");
  }
  set(CURLOPT_PRIVATE, this);
  set(CURLOPT_URL, request_.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_PATH_AS_IS, 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_QUICK_EXIT, 1L);  // or a timeout would block the loop until the name lookup returns
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_TIMEOUT_MS, std::max<long>(1, request_.timeout.count()));
  set(CURLOPT_ERRORBUFFER, error_.data());

  if (request_.method == "HEAD") {
    set(CURLOPT_NOBODY, 1L);
  } else if (request_.method != "GET" || !request_.body.empty()) {
    set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_.body.size()));
    set(CURLOPT_POSTFIELDS, request_.body.data());
    // Older versions of libcurl would sign the header that this line removes.
    if (request_.signature.scope.empty()) headers_.reset(curl_slist_append(nullptr, "Expect:"));
  }
  if (const auto& [scope, key_id, secret] = request_.signature; !scope.empty()) {
    set(CURLOPT_AWS_SIGV4, ("aws:amz:" + scope).c_str());
    set(CURLOPT_USERNAME, key_id.c_str());
    set(CURLOPT_PASSWORD, secret.c_str());
  }
  for (const auto& [name, value] : request_.headers) add_header(name, value);
  if (request_.decompress && header(request_.headers, "accept-encoding").empty()) {
    add_header("accept-encoding", "gzip");
  }
  set(CURLOPT_HTTPHEADER, headers_.get());

  set(CURLOPT_HEADERDATA, this);
  set(
      CURLOPT_HEADERFUNCTION, +[](char* data, std::size_t, std::size_t size, void* self) {
        return static_cast<Transfer*>(self)->on_header({data, size}) ? size : 0;
      });
  set(CURLOPT_WRITEDATA, this);
  set(
      CURLOPT_WRITEFUNCTION, +[](char* data, std::size_t, std::size_t size, void* self) {
        return static_cast<Transfer*>(self)->on_body({data, size}) ? size : 0;
      });
  set(CURLOPT_OPENSOCKETDATA, this);
  set(
      CURLOPT_OPENSOCKETFUNCTION, +[](void* self, curlsocktype, curl_sockaddr* address) {
        return static_cast<Transfer*>(self)->open_socket(*address);
      });
  // A proxy from the environment has another loopback, and must not see the admin token.
  for (const char* local : {"http://127.0.0.1:", "http://localhost:", "http://[::1]:"}) {
    if (request_.url.starts_with(local)) set(CURLOPT_PROXY, "");
  }
  if (!request_.connect_to.empty()) {
    route_.reset(curl_slist_append(nullptr, ("::" + request_.connect_to).c_str()));
    set(CURLOPT_CONNECT_TO, route_.get());
    set(CURLOPT_PROXY, "");
  }
  if (request_.public_only) {
    set(CURLOPT_PROXY, "");  // a proxy would resolve the name out of our sight
    // A connection that another fetch opened never passes open_socket().
    set(CURLOPT_PREREQDATA, this);
    set(
        CURLOPT_PREREQFUNCTION, +[](void* self, char* peer, char*, int, int) {
          return static_cast<Transfer*>(self)->may_reach(peer) ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
        });
  }
}

Transfer& Transfer::of(CURL* handle) {
  void* self = nullptr;
  curl_easy_getinfo(handle, CURLINFO_PRIVATE, &self);
  return *static_cast<Transfer*>(self);
}

void Transfer::add_header(std::string_view name, std::string_view value) {
  const std::string line = value.empty() ? fmt::format("{};", name) : fmt::format("{}: {}", name, value);
  if (line.find_first_of(kBreaks) != std::string::npos) {
    return fail(Failure::transport, "a request header holds a line break");
  }
  curl_slist* list = curl_slist_append(headers_.get(), line.c_str());
  if (list == nullptr) throw std::bad_alloc();
  if (!headers_) headers_.reset(list);
}

bool Transfer::may_reach(const char* address) {
  if (!is_private_address(address)) return true;
  refused_address_ = true;
  return false;
}

curl_socket_t Transfer::open_socket(const curl_sockaddr& address) {
  if (request_.public_only) {
    std::array<char, NI_MAXHOST> host{};
    getnameinfo(&address.addr, address.addrlen, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
    if (!may_reach(host.data())) return CURL_SOCKET_BAD;
  }
  return ::socket(address.family, address.socktype | SOCK_CLOEXEC, address.protocol);
}

bool Transfer::on_header(std::string_view line) {
  header_bytes_ += line.size();
  if (header_bytes_ > kMaxHeaderBytes) {
    fail(Failure::too_large, "the answer's headers are larger than 256 KiB");
    return false;
  }
  if (in_body_) return true;  // a trailer
  const std::size_t colon = line.find(':');
  if (line.starts_with("HTTP/")) {
    result.headers.clear();  // those of an interim answer
  } else if ((line.starts_with(' ') || line.starts_with('\t')) && !result.headers.empty()) {
    result.headers.back().second.append(" ").append(trimmed(line));
  } else if (colon != std::string_view::npos) {
    result.headers.emplace_back(lowered(trimmed(line.substr(0, colon))), trimmed(line.substr(colon + 1)));
  }
  return true;
}

bool Transfer::on_body(std::string_view bytes) {
  if (bytes.empty()) return true;
  if (!std::exchange(in_body_, true) && request_.decompress) {
    const std::string coding = lowered(header(result.headers, "content-encoding"));
    if (coding == "gzip" || coding == "x-gzip" || coding == "deflate") {
      inflater_.emplace();
      std::erase_if(result.headers, [](const auto& field) {
        return field.first == "content-encoding" || field.first == "content-length";
      });
    } else if (coding == "br" || coding == "zstd") {
      fail(Failure::transport,
           fmt::format("the answer is compressed with {}, which was not asked for", coding));
      return false;
    }
  }
  if (!inflater_) {
    result.body.append(bytes);
  } else {
    std::array<char, 16384> chunk;
    inflater_->feed(bytes);
    while (inflater_->state() == Inflater::State::open && result.body.size() <= request_.max_bytes)
      result.body.append(chunk.data(), inflater_->read(chunk));
    if (inflater_->state() == Inflater::State::damaged)
      fail(Failure::transport, "the compressed answer is damaged");
  }
  if (result.body.size() > request_.max_bytes) {
    result.body.resize(request_.max_bytes);
    fail(Failure::too_large, fmt::format("the answer is larger than {} bytes", request_.max_bytes));
  }
  return result.ok();
}

void Transfer::fail(Failure failure, std::string_view why) {
  if (!result.ok()) return;
  result.failure = failure;
  result.error = why;
}

void Transfer::finish(CURLcode code) {
  long status = 0;
  curl_easy_getinfo(handle(), CURLINFO_RESPONSE_CODE, &status);
  result.status = static_cast<int>(status);
  if (code != CURLE_OK && refused_address_ && status == 0) {
    fail(Failure::refused_address, "the host has a private address");
  } else if (code != CURLE_OK) {
    fail(code == CURLE_OPERATION_TIMEDOUT ? Failure::timeout : Failure::transport,
         error_[0] != '\0' ? error_.data() : curl_easy_strerror(code));
  } else if (inflater_ && inflater_->state() != Inflater::State::ended) {
    fail(Failure::transport, "the compressed answer is cut short");
  }
  done.notify();
}

}  // namespace prerenderd::http
