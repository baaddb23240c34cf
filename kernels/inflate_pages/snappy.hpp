#pragma once

#include <cstdint>

#include "kernels/common/tokens.hpp"
#include "kernels/inflate_pages/lz_copies.hpp"

namespace gpuferry::detail::cuda {

/// The bytes of the length that starts a stream. Zero unless that length is `out_bytes`.
GPUFERRY_HOST_DEVICE std::uint32_t snappy_header_bytes(ByteStream stream, std::uint32_t out_bytes) {
  const Varint<std::uint32_t> length(stream.data);
  return length.bytes <= stream.size && length.value == out_bytes ? length.bytes : 0;
}

/// Most tags are measured by their first byte, so the others are read only on demand.
struct SnappyTag {
  const std::uint8_t* start;
  bool is_literal;
  std::uint32_t header;  ///< Its bytes, without those of a literal.
  std::uint32_t length;  ///< Of its output.

  GPUFERRY_HOST_DEVICE explicit SnappyTag(const std::uint8_t* bytes) : start(bytes) {
    constexpr std::uint32_t short_literals = 60;
    const std::uint32_t kind = bytes[0] & 3U;
    const std::uint32_t upper = std::uint32_t{bytes[0]} >> 2U;
    is_literal = kind == 0;
    header = 1 + kind + (kind / 3);
    length = kind == 1 ? 4 + (upper & 7U) : upper + 1;
    if (is_literal && upper >= short_literals) {
      header = upper + 2 - short_literals;
      length = lesser(number(), token_limit - 8) + 1;
    }
  }

  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t bytes() const {
    return header + (is_literal ? length : 0);
  }

  /// Of a copy.
  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t distance() const {
    return number() | (header == 2 ? (std::uint32_t{start[0]} >> 5U) << 8U : 0);
  }

 private:
  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t number() const {
    return low_bits(word_at(start + 1), 8 * (header - 1));
  }
};

struct SnappyFormat {
  [[nodiscard]] GPUFERRY_HOST_DEVICE static std::uint32_t min_bytes() { return 2; }

  [[nodiscard]] GPUFERRY_HOST_DEVICE static Token measure(const std::uint8_t* bytes) {
    const SnappyTag tag(bytes);
    return {tag.bytes(), tag.length};
  }
};

/// Goes over the output of a window's tags, whose literals lie in the window.
class SnappyCursor {
 public:
  GPUFERRY_HOST_DEVICE SnappyCursor(const TokenWindow& window, std::uint32_t token)
      : window_(window), token_(token) {
    enter();
  }

  GPUFERRY_HOST_DEVICE ByteSource next(std::uint32_t index) {
    if (index == end_) {
      ++token_;
      enter();
    }
    return {is_literal_, is_literal_ ? window_.bytes[source_ + index] : source_};
  }

 private:
  GPUFERRY_HOST_DEVICE void enter() {
    const std::uint32_t place = window_.places[token_];
    const SnappyTag tag(&window_.bytes[place]);
    end_ = window_.ends[token_];
    is_literal_ = tag.is_literal;
    source_ = is_literal_ ? place + tag.header - (end_ - tag.length) : tag.distance();
  }

  const TokenWindow& window_;
  std::uint32_t token_;
  std::uint32_t end_ = 0;
  bool is_literal_ = false;
  std::uint32_t source_ = 0;  ///< A distance, or what leads from an index to its literal.
};

struct SnappyShared {
  TokenWindow window;
  CopyTile tile;
};

/// Whether the tags in `in` are well formed, and make exactly `out_bytes`.
template <class Group>
GPUFERRY_HOST_DEVICE bool inflate_snappy(const Group& group, SnappyShared& shared,
                                         const std::uint8_t* in, std::uint32_t in_bytes,
                                         std::uint8_t* out, std::uint32_t out_bytes) {
  const TokenWindow& window = shared.window;
  std::uint32_t done = 0;
  for (std::uint32_t at = 0; at < in_bytes;) {
    const FoundTokens found =
        find_tokens(group, shared.window, SnappyFormat(), in + at, in_bytes - at);
    if (found.bytes() > in_bytes - at || found.count > out_bytes - done) {
      return false;
    }
    at += found.bytes();
    const bool leaves_window = found.bytes() > sizeof window.bytes;
    const std::uint32_t tail = leaves_window ? found.last.count : 0;
    copy_bytes(group, out + done + found.count - tail, in + at - tail, tail);
    const auto cursor_at = [&](std::uint32_t index) {
      return SnappyCursor(window, first_above(window.ends, index, 0, found.tokens));
    };
    if (!append_copies(group, shared.tile, out, done, found.count - tail, cursor_at)) {
      return false;
    }
    done += found.count;
  }
  return done == out_bytes;
}

}  // namespace gpuferry::detail::cuda
