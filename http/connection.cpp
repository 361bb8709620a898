#include "http/connection.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/string.hpp>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <unistd.h>

#include "http/response_head.h"

namespace prerenderd::http {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using Stream = asio::posix::stream_descriptor;

// Each byte moved buys this much time, so a transfer must average about 16 KB a second.
constexpr auto kTimePerByte = 60us;
constexpr auto kLinger = 2s;
constexpr std::size_t kFirstBuffer = 2048;
// Less than this is not counted, and never refused for want of room.
constexpr std::size_t kSmall = 16UL << 10;
constexpr std::size_t kSmallAnswer = 256UL << 10;
constexpr auto kStalled = 1s;
constexpr std::string_view kNoRoom = "Too many bytes are in flight.";

Response failure(const ServerOptions& options, const std::exception& error) {
  spdlog::error("{} listener: {}", options.name, error.what());
  return text_response(500, "Internal error. The daemon's log has the cause.");
}

}  // namespace

bool Connections::make_room(std::size_t bytes, const Connection& asker) {
  const auto fits = [&] { return in_flight + bytes <= options.max_in_flight || in_flight == asker.held(); };
  if (fits()) return true;
  const Clock::time_point now = Clock::now();
  for (Connection* other : busy) {
    if (other != &asker) other->drop_if_stalled(now);
    if (fits()) return true;
  }
  return false;
}

Connection::Connection(Connections& all, int descriptor)
    : all_(all),
      place_(all.busy.insert(all.busy.end(), this)),
      descriptor_(descriptor),
      deadline_(Clock::now() + all.options.idle_timeout) {
  all_.open.Increment();
}

Connection::~Connection() {
  release();
  (resting_ ? all_.resting : all_.busy).erase(place_);
  all_.open.Decrement();
  if (!stream_) ::close(descriptor_);
}

Stream& Connection::stream() {
  if (!stream_) stream_.emplace(all_.loop.io(), descriptor_);
  return *stream_;
}

void Connection::expire() {
  expired_ = true;
  deadline_ = Clock::time_point::max();
  if (stream_) stream_->cancel();
}

void Connection::drop() {
  broken_ = true;
  ::shutdown(descriptor_, SHUT_RDWR);
  expire();
  if (parser_) parser_->request().leave();
}

void Connection::drop_if_stalled(Clock::time_point now) {
  if ((held_ == 0 && held_shared_.empty()) || answering_ || now - moved_at_ < kStalled) return;
  all_.metrics.http_refusals(all_.options.name, "slow").Increment();
  release();
  drop();
}

void Connection::hold(std::size_t bytes) {
  all_.in_flight += bytes - std::exchange(held_, bytes);
  all_.peak_in_flight = std::max(all_.peak_in_flight, all_.in_flight);
  moved_at_ = Clock::now();
}

void Connection::hold_answer(const Response& response) {
  held_shared_ = response.shared.body;
  if (!held_shared_.empty() && all_.shared_senders[held_shared_.data()]++ == 0)
    all_.in_flight += held_shared_.size();
  hold(held_ + response.body.size());
}

void Connection::release() {
  all_.in_flight -= std::exchange(held_, 0);
  const std::string_view shared = std::exchange(held_shared_, {});
  if (shared.empty() || --all_.shared_senders[shared.data()] > 0) return;
  all_.shared_senders.erase(shared.data());
  all_.in_flight -= shared.size();
}

void Connection::rest(bool resting) {
  if (resting == std::exchange(resting_, resting)) return;
  auto& to = resting ? all_.resting : all_.busy;
  to.splice(to.end(), resting ? all_.busy : all_.resting, place_);
}

void Connection::allow_for(std::size_t bytes) {
  if (expired_) return;
  deadline_ = std::min<Clock::time_point>(deadline_ + static_cast<std::int64_t>(bytes) * kTimePerByte,
                                          Clock::now() + all_.options.idle_timeout);
}

asio::mutable_buffer Connection::room() {
  const bool in_body = parser_ && parser_->is_header_done();
  if (in_body) input_.resize(std::max(input_.size(), RequestParser::kMaxHead));
  if (filled_ == input_.size()) input_.resize(std::max(kFirstBuffer, 2 * filled_));
  return {input_.data() + filled_, input_.size() - filled_};
}

std::optional<Connection::Refusal> Connection::parse() {
  namespace beast = boost::beast::http;
  if (filled_ == 0) return std::nullopt;
  if (!std::exchange(begun_, true)) {
    rest(false);
    expired_ = false;
    deadline_ = Clock::now() + all_.options.idle_timeout;
  }
  boost::system::error_code error;
  std::size_t used = 0;
  while (!error && used < filled_ && !parser_->is_done()) {
    const bool in_head = !parser_->is_header_done();
    const std::size_t taken = parser_->put(asio::const_buffer(input_.data() + used, filled_ - used), error);
    used += taken;
    if (in_head) {
      head_bytes_ += taken;
    } else {
      allow_for(taken);
    }
  }
  filled_ -= used;
  std::memmove(input_.data(), input_.data() + used, filled_);

  if (error == beast::error::body_limit) return Refusal{413, "body", "The request's body is too large."};
  if (store_.body.size() > kPlainBody && !all_.handler.trusts(parser_->request())) {
    return Refusal{413, "body", "A body over 1 MiB needs the right token."};
  }
  if (const std::size_t bytes = store_.body.size() + input_.size(); bytes > kSmall) {
    if (bytes > held_ && !all_.make_room(bytes - held_, *this)) return Refusal{503, "body", kNoRoom};
    hold(bytes);
  }
  // Beast's limit holds for each attempt, not for their sum, nor for chunk lines and trailers.
  const bool overlong = !parser_->is_done() && filled_ >= RequestParser::kMaxHead;
  if (error == beast::error::header_limit || overlong || head_bytes_ > RequestParser::kMaxHead) {
    return Refusal{431, "header", "The request line and headers are larger than 64 KiB."};
  }
  const bool unframed = parser_->is_header_done() && !parser_->chunked() &&
                        !parser_->request().header("transfer-encoding").empty();
  if (unframed || (error && error != beast::error::need_more)) {
    return Refusal{400, "malformed", "This is not a valid HTTP/1 request."};
  }
  return std::nullopt;
}

Task<> Connection::serve(std::shared_ptr<Connection> self) {
  Connection& c = *self;
  boost::system::error_code error;
  auto token = asio::redirect_error(asio::use_awaitable, error);

  c.rest(true);
  const asio::mutable_buffer first = c.room();
  c.filled_ = std::max<ssize_t>(0, ::recv(c.descriptor_, first.data(), first.size(), 0));
  while (!c.broken_) {
    RequestParser& parser = c.parser_.emplace(c.store_, c.all_.options.max_body);
    c.head_bytes_ = 0;
    for (bool invited = false;;) {
      if (const auto refusal = c.parse()) co_return co_await c.refuse(*refusal);
      if (parser.is_done()) break;
      if (c.expired_ && c.begun_) co_return co_await c.refuse({408, "slow", "The request came too slowly."});
      if (c.expired_ || (!c.begun_ && c.all_.loop.stopping())) co_return;
      if (parser.is_header_done() && !std::exchange(invited, true) && !parser.http10() &&
          boost::beast::iequals(parser.request().header("expect"), "100-continue")) {
        c.unsent_ = {"HTTP/1.1 100 Continue\r\n\r\n"};
        co_await c.finish_sending();
      }
      c.filled_ += co_await c.stream().async_read_some(c.room(), token);
      if (c.broken_ || (error && error != asio::error::operation_aborted)) co_return;
    }

    std::optional<Response> response = c.answer_now();
    if (!response) response = co_await c.answer();
    const std::string_view shared = response->shared.body;
    if (const std::size_t bytes = response->body.size() + shared.size();
        bytes > kSmallAnswer && !c.all_.shared_senders.contains(shared.data()) &&
        !c.all_.make_room(bytes, c)) {
      response.reset();
      co_return co_await c.refuse({503, "body", kNoRoom});
    }
    const bool keep = parser.keep_alive() && !c.all_.loop.stopping() && !parser.request().client_left();
    const Persistence kept = parser.http10() ? Persistence::announced : Persistence::implied;
    write_head(c.head_, *response, keep ? kept : Persistence::close);
    c.queue(*response, parser.request().method != "HEAD");
    if (!c.send()) {
      c.hold_answer(*response);
      co_await c.finish_sending();
    }
    if (!keep) co_return;

    if (!c.store_.body.empty()) std::string().swap(c.store_.body);
    if (c.input_.size() > kSmall && c.filled_ == 0) std::string().swap(c.input_);
    c.release();
    c.begun_ = c.expired_ = false;
    c.deadline_ = Clock::now() + c.all_.options.idle_timeout;
    c.rest(true);
    // A read now would find nothing. After the other clients' turn, a busy client's next request is there.
    co_await asio::post(c.all_.loop.io(), asio::use_awaitable);
  }
}

Task<> Connection::turn_away(std::shared_ptr<Connection> self) {
  co_await self->refuse({503, "connections", "Too many connections are open."});
}

std::optional<Response> Connection::answer_now() {
  try {
    return all_.handler.answer_now(parser_->request());
  } catch (const std::exception& error) {
    return failure(all_.options, error);
  }
}

Task<Response> Connection::answer() {
  deadline_ = Clock::time_point::max();  // handlers bound their own waits
  answering_ = true;
  watch_client();
  Response response;
  try {
    response = co_await all_.handler.answer(parser_->request());
  } catch (const std::exception& error) {
    response = failure(all_.options, error);
  }
  answering_ = false;
  stream().cancel();
  co_return response;
}

void Connection::watch_client() {
  stream().async_wait(Stream::wait_read, [weak = weak_from_this()](const boost::system::error_code& error) {
    const auto self = weak.lock();
    if (error || !self || !self->answering_) return;
    char byte = 0;
    const ssize_t peeked = ::recv(self->descriptor_, &byte, 1, MSG_PEEK);
    if (peeked < 0 && errno == EAGAIN) return self->watch_client();
    if (peeked <= 0) self->parser_->request().leave();  // otherwise it sent its next request early
  });
}

void Connection::queue(const Response& response, bool with_body) {
  unsent_ = {head_};
  if (with_body && allows_body(response.status)) unsent_ = {head_, response.body, response.shared.body};
}

// True once nothing more can or need be sent.
bool Connection::send() {
  std::array<iovec, 3> parts{};
  msghdr message{};
  message.msg_iov = parts.data();
  for (const std::string_view part : unsent_) {
    if (!part.empty()) parts.at(message.msg_iovlen++) = {const_cast<char*>(part.data()), part.size()};
  }
  const ssize_t result = ::sendmsg(descriptor_, &message, MSG_NOSIGNAL);
  if (result < 0) {
    broken_ = broken_ || (errno != EAGAIN && errno != EINTR);
    return broken_;
  }
  auto sent = static_cast<std::size_t>(result);
  bool done = true;
  for (std::string_view& part : unsent_) {
    const std::size_t taken = std::min(sent, part.size());
    part.remove_prefix(taken);
    sent -= taken;
    done = done && part.empty();
  }
  return done;
}

Task<> Connection::finish_sending() {
  const auto unsent = [this] { return unsent_[0].size() + unsent_[1].size() + unsent_[2].size(); };
  expired_ = false;
  deadline_ = Clock::now() + all_.options.idle_timeout;
  for (std::size_t before = unsent(); !send(); before = unsent()) {
    allow_for(before - unsent());
    if (unsent() < before) moved_at_ = Clock::now();
    boost::system::error_code error;
    co_await stream().async_wait(Stream::wait_write, asio::redirect_error(asio::use_awaitable, error));
    if (!expired_) continue;
    if (!broken_) all_.metrics.http_refusals(all_.options.name, "slow").Increment();
    broken_ = true;
    co_return;
  }
}

Task<> Connection::refuse(Refusal refusal) {
  all_.metrics.http_refusals(all_.options.name, refusal.reason).Increment();
  std::string().swap(store_.body);
  std::string().swap(input_);
  release();
  Response response = text_response(refusal.status, refusal.text);
  if (refusal.status == 503) response.headers.emplace_back("retry-after", "1");
  write_head(head_, response, Persistence::close);
  queue(response, true);
  co_await finish_sending();

  // Closing with unread input resets the connection, and the client may then lose the answer.
  ::shutdown(descriptor_, SHUT_WR);
  begun_ = false;
  deadline_ = Clock::now() + kLinger;
  filled_ = 0;
  boost::system::error_code error;
  input_.resize(kSmall);
  while (!error && !expired_ && !broken_) {
    co_await stream().async_read_some(asio::buffer(input_), asio::redirect_error(asio::use_awaitable, error));
  }
}

}  // namespace prerenderd::http
