#pragma once

#include <boost/beast/http/basic_parser.hpp>

#include <string>
#include <vector>

#include "http/server.h"

namespace prerenderd::http {

// What a connection reuses from request to request, so that parsing allocates nothing.
struct RequestStore {
  std::string text;               // method, target, then each name and value
  std::vector<std::size_t> ends;  // of each piece of `text`
  std::vector<Request::Field> fields;
  std::string body;
};

// Parses one request into a RequestStore.
class RequestParser final : public boost::beast::http::basic_parser<true> {
 public:
  static constexpr std::size_t kMaxHead = 64UL << 10;

  RequestParser(RequestStore& store, std::size_t max_body) : store_(store) {
    store.text.clear();
    store.ends.clear();
    store.fields.clear();
    header_limit(kMaxHead);
    body_limit(max_body);
  }

  // Complete once is_done(); all but the body once is_header_done().
  Request& request() { return request_; }
  bool http10() const { return http10_; }

 private:
  using Text = boost::beast::string_view;
  using Error = boost::beast::error_code;

  void keep(Text piece) {
    store_.text.append(piece.data(), piece.size());
    store_.ends.push_back(store_.text.size());
  }
  std::string_view piece(std::size_t index) const {
    const std::size_t start = index == 0 ? 0 : store_.ends[index - 1];
    return std::string_view(store_.text).substr(start, store_.ends[index] - start);
  }
  std::size_t keep_body(Text bytes) {
    store_.body.append(bytes.data(), bytes.size());
    return bytes.size();
  }

  void on_request_impl(boost::beast::http::verb, Text method, Text target, int version, Error&) override {
    keep(method);
    keep(target);
    http10_ = version == 10;
  }
  void on_field_impl(boost::beast::http::field, Text name, Text value, Error&) override {
    if (!request_.method.empty()) return;  // a trailer
    keep(name);
    for (char& c : std::span(store_.text).last(name.size())) c = lower_case(c);
    keep(value);
  }
  void on_header_impl(Error&) override {
    request_.method = piece(0);
    request_.target = piece(1);
    for (std::size_t i = 2; i < store_.ends.size(); i += 2)
      store_.fields.emplace_back(piece(i), piece(i + 1));
    request_.fields = store_.fields;
  }
  std::size_t on_body_impl(Text bytes, Error&) override { return keep_body(bytes); }
  std::size_t on_chunk_body_impl(std::uint64_t, Text bytes, Error&) override { return keep_body(bytes); }
  void on_finish_impl(Error&) override { request_.body = store_.body; }

  void on_response_impl(int, Text, int, Error&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, Error&) override {}
  void on_chunk_header_impl(std::uint64_t, Text, Error&) override {}

  RequestStore& store_;
  Request request_;
  bool http10_ = false;
};

}  // namespace prerenderd::http
