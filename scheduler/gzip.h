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

// Inflates piece by piece. Reads every member of the stream, and ignores other bytes after the last.
class Inflater {
 public:
  enum class State { open, ended, cut, damaged };

  // `packed` must outlive this.
  explicit Inflater(std::string_view packed);
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater();

  // Fills `out`, or as much of it as there is before the state leaves `open`.
  std::size_t read(std::span<char> out);
  State state() const { return state_; }

 private:
  std::unique_ptr<z_stream_s> stream_;
  std::string_view rest_;
  State state_ = State::open;
};

}  // namespace prerenderd
