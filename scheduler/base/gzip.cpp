#include "scheduler/base/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <new>
#include <stdexcept>

namespace prerenderd {
namespace {

constexpr int kGzipWindow = MAX_WBITS + 16;
constexpr int kEitherWindow = MAX_WBITS + 32;
constexpr std::size_t kMaxStep = 1UL << 30;  // zlib counts in 32 bits

}  // namespace

std::string gzip(std::string_view plain) {
  if (plain.size() > kMaxStep) throw std::length_error("more than 1 GiB to compress");
  z_stream stream{};
  std::string packed(deflateBound(nullptr, plain.size()) + 18, '\0');  // with the gzip header and trailer
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindow, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  stream.next_in = reinterpret_cast<const Bytef*>(plain.data());
  stream.avail_in = static_cast<uInt>(plain.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  const int result = deflate(&stream, Z_FINISH);
  deflateEnd(&stream);
  if (result != Z_STREAM_END) throw std::logic_error("deflate passed its own bound");
  packed.resize(stream.total_out);
  packed.shrink_to_fit();
  return packed;
}

std::optional<std::string> gunzip(std::string_view packed, std::size_t limit) {
  Inflater inflater(packed);
  std::string plain;
  while (inflater.state() == Inflater::State::open) {
    const std::size_t had = plain.size();
    // One byte past the limit tells a stream that ends there from one that goes on.
    const std::size_t step = std::min(std::max(had, packed.size() * 4), limit - had) + 1;
    plain.resize(had + step);
    plain.resize(had + inflater.read({plain.data() + had, step}));
    if (plain.size() > limit) return std::nullopt;
  }
  if (inflater.state() != Inflater::State::ended) return std::nullopt;
  return plain;
}

Inflater::Inflater(std::string_view packed) : stream_(std::make_unique<z_stream>()), rest_(packed) {
  if (inflateInit2(stream_.get(), kEitherWindow) != Z_OK) throw std::bad_alloc();
}

Inflater::~Inflater() {
  inflateEnd(stream_.get());
}

void Inflater::feed(std::string_view packed) {
  rest_ = packed;
  if (state_ != State::damaged && !past_last_member_) state_ = State::open;
}

std::size_t Inflater::read(std::span<char> out) {
  std::size_t written = 0;
  while (state_ == State::open && written < out.size()) {
    if (member_ended_) {
      if (!is_gzip(rest_) && rest_ != "\x1f") {
        past_last_member_ = !rest_.empty();
        state_ = State::ended;
        break;
      }
      inflateReset(stream_.get());
    }
    const std::size_t offered = std::min(rest_.size(), kMaxStep);
    const std::size_t room = std::min(out.size() - written, kMaxStep);
    stream_->next_in = reinterpret_cast<const Bytef*>(rest_.data());
    stream_->avail_in = static_cast<uInt>(offered);
    stream_->next_out = reinterpret_cast<Bytef*>(out.data() + written);
    stream_->avail_out = static_cast<uInt>(room);
    const int result = inflate(stream_.get(), Z_NO_FLUSH);
    rest_.remove_prefix(offered - stream_->avail_in);
    written += room - stream_->avail_out;

    member_ended_ = result == Z_STREAM_END;
    if (result != Z_OK && !member_ended_) state_ = result == Z_BUF_ERROR ? State::cut : State::damaged;
  }
  return written;
}

}  // namespace prerenderd
