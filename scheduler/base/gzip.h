#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

struct z_stream_s;

namespace prerenderd {

std::string gzip(std::string_view plain);
// Nothing if the stream is damaged or cut, or inflates past `limit` bytes.
std::optional<std::string> gunzip(std::string_view packed, std::size_t limit);

inline bool is_gzip(std::string_view bytes) {
  return bytes.starts_with("\x1f\x8b");
}

// Inflates gzip or zlib data piece by piece. Reads every member of the stream, and ignores other bytes after
// the last. libcurl's own decoder fails on both, and takes a cut stream for a whole one.
class Inflater {
 public:
  enum class State { open, ended, cut, damaged };

  // `packed` must last until it has been read.
  explicit Inflater(std::string_view packed = {});
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater();

  // Goes on with the bytes that follow those read so far.
  void feed(std::string_view packed);

  // Fills `out`, or as much of it as there is before the state leaves `open`.
  std::size_t read(std::span<char> out);
  State state() const { return state_; }

 private:
  std::unique_ptr<z_stream_s> stream_;
  std::string_view rest_;
  State state_ = State::open;
  bool member_ended_ = false;
  bool past_last_member_ = false;
};

}  // namespace prerenderd
