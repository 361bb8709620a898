#pragma once

#include <zlib.h>

#include <array>
#include <new>
#include <string>
#include <string_view>

namespace prerenderd::http {

// Undoes a gzip or deflate content coding as it arrives. libcurl's own decoder fails on a second member
// and on bytes after the last, and takes a cut stream for a whole one.
class Inflater {
 public:
  Inflater() {
    if (inflateInit2(&stream_, MAX_WBITS + 32) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  // Appends to `plain`, and stops soon after that passes `limit`. False if the stream is damaged.
  bool feed(std::string_view packed, std::string& plain, std::size_t limit) {
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
    stream_.avail_in = static_cast<uInt>(packed.size());
    std::array<char, 16384> chunk;
    for (bool more = !packed.empty(); more && !in_trailing_bytes_ && plain.size() <= limit;) {
      if (member_ended_) {
        in_trailing_bytes_ = *stream_.next_in != 0x1f;
        if (in_trailing_bytes_) break;
        inflateReset(&stream_);
      }
      stream_.next_out = reinterpret_cast<Bytef*>(chunk.data());
      stream_.avail_out = chunk.size();
      const int result = inflate(&stream_, Z_NO_FLUSH);
      plain.append(chunk.data(), chunk.size() - stream_.avail_out);
      if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR) return false;
      member_ended_ = result == Z_STREAM_END;
      more = stream_.avail_in > 0 || (!member_ended_ && stream_.avail_out == 0);
    }
    return true;
  }

  bool complete() const { return member_ended_; }

 private:
  z_stream stream_{};
  bool member_ended_ = false;
  bool in_trailing_bytes_ = false;
};

}  // namespace prerenderd::http
