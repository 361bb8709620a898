#pragma once

#include <boost/asio/posix/stream_descriptor.hpp>

#include <array>
#include <list>
#include <map>
#include <memory>

#include "http/request_parser.h"
#include "http/server.h"

namespace prerenderd::http {

class Connection;

// What the connections of one server share.
struct Connections {
  Loop& loop;
  metrics::Catalogue& metrics;
  ServerOptions options;
  Handler& handler;
  metrics::Gauge& open;
  std::list<Connection*> busy;
  std::list<Connection*> resting;  // with no request under way, the longest rest first
  std::size_t in_flight = 0;       // bytes that they hold
  std::size_t peak_in_flight = 0;
  std::map<const void*, int> shared_senders;  // a shared body counts once

  std::size_t size() const { return busy.size() + resting.size(); }
  // Drops connections that hold bytes and have stalled, until `bytes` more fit. False if they still do not.
  bool make_room(std::size_t bytes, const Connection& asker);
};

// One client. Its socket joins the reactor only when a call would block, so a connection that brings one
// request for a page in memory costs four system calls.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Connections& all, int descriptor);
  Connection(const Connection&) = delete;
  ~Connection();

  static Task<> serve(std::shared_ptr<Connection> self);
  static Task<> turn_away(std::shared_ptr<Connection> self);

  Clock::time_point deadline() const { return deadline_; }
  // Whether any of a request has arrived.
  bool begun() const { return begun_; }
  // Ends the wait for the client; a half-sent request gets 408.
  void expire();
  void drop();
  // Drops it if it holds bytes for a client that has stopped sending or reading them.
  void drop_if_stalled(Clock::time_point now);
  std::size_t held() const { return held_; }

 private:
  struct Refusal {
    int status;
    std::string_view reason;  // a value of the `reason` label
    std::string_view text;
  };

  boost::asio::posix::stream_descriptor& stream();
  void rest(bool resting);
  void hold(std::size_t bytes);
  void hold_answer(const Response& response);
  void release();
  void allow_for(std::size_t bytes);
  boost::asio::mutable_buffer room();
  std::optional<Refusal> parse();
  std::optional<Response> answer_now();
  Task<Response> answer();
  void watch_client();
  void queue(const Response& response, bool with_body);
  bool send();
  Task<> finish_sending();
  Task<> refuse(Refusal refusal);

  Connections& all_;
  std::list<Connection*>::iterator place_;
  int descriptor_;
  std::optional<boost::asio::posix::stream_descriptor> stream_;
  Clock::time_point deadline_;
  bool resting_ = false;
  bool begun_ = false;
  bool answering_ = false;
  bool expired_ = false;
  bool broken_ = false;

  std::size_t held_ = 0;
  std::string_view held_shared_;
  Clock::time_point moved_at_{};  // when the client last sent or took held bytes

  std::string input_;
  std::size_t filled_ = 0;
  std::size_t head_bytes_ = 0;
  RequestStore store_;
  std::optional<RequestParser> parser_;
  std::string head_;
  std::array<std::string_view, 3> unsent_;
};

}  // namespace prerenderd::http
