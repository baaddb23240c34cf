#pragma once

#include <cstdint>

#include "kernels/common/tokens.hpp"

// Parquet's hybrid of run-length encoding and bit packing, which holds levels, dictionary indices
// and booleans.

namespace gpuferry::detail::cuda {

struct RunFormat {
  std::uint32_t width;  ///< The bits of a value, up to 32.

  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t value_bytes() const { return (width + 7) / 8; }
  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t min_bytes() const { return 1 + value_bytes(); }

  [[nodiscard]] GPUFERRY_HOST_DEVICE Token measure(const std::uint8_t* bytes) const {
    const Varint<std::uint32_t> header(bytes);
    const std::uint32_t length = header.value >> 1U;
    if (header.bytes == 0 || length == 0 || length >= token_limit / 8) {
      return {};
    }
    if ((header.value & 1U) == 0) {
      return {header.bytes + value_bytes(), length};
    }
    return {within_limit(header.bytes + (std::uint64_t{length} * width)), 8 * length};
  }
};

/// Reads the values of a window's runs, at indices that ascend.
class RunCursor {
 public:
  GPUFERRY_HOST_DEVICE RunCursor(const TokenWindow& window, RunFormat format,
                                 const std::uint8_t* stream, std::uint32_t tokens)
      : window_(window), format_(format), stream_(stream), tokens_(tokens) {}

  GPUFERRY_HOST_DEVICE std::uint32_t at(std::uint32_t index) {
    if (index >= end_) {
      enter(first_above(window_.ends, index, next_token_, tokens_));
    }
    return is_packed_ ? low_bits(word_at(stream_, value_ + (index * format_.width)), format_.width)
                      : value_;
  }

 private:
  GPUFERRY_HOST_DEVICE void enter(std::uint32_t token) {
    const Varint<std::uint32_t> header(&window_.bytes[window_.places[token]]);
    const std::uint32_t place = window_.places[token] + header.bytes;
    next_token_ = token + 1;
    end_ = window_.ends[token];
    is_packed_ = (header.value & 1U) != 0;
    value_ = is_packed_ ? (8 * place) - (window_.start_of(token) * format_.width)
                        : low_bits(word_at(&window_.bytes[place]), 8 * format_.value_bytes());
  }

  const TokenWindow& window_;
  RunFormat format_;
  const std::uint8_t* stream_;
  std::uint32_t tokens_;
  std::uint32_t next_token_ = 0;
  std::uint32_t end_ = 0;
  bool is_packed_ = false;
  std::uint32_t value_ = 0;  ///< The repeated one, or what leads from an index to its bits.
};

/// Whether the stream starts with a run that has `count` times this byte.
GPUFERRY_HOST_DEVICE bool is_one_run(ByteStream stream, std::uint32_t count, std::uint8_t value) {
  const Varint<std::uint32_t> header(stream.data);
  return header.bytes != 0 && header.bytes < stream.size && (header.value & 1U) == 0 &&
         header.value >> 1U >= count && header.value >> 1U < token_limit &&
         stream.data[header.bytes] == value;
}

/// Calls `visit(first, count, cursor)` between phases for each window of the stream's first `count`
/// values, and returns whether it has as many. The cursor's indices count from `first`.
template <class Group, class Visit>
GPUFERRY_HOST_DEVICE bool for_each_run_window(const Group& group, TokenWindow& window,
                                              RunFormat format, ByteStream stream,
                                              std::uint32_t count, const Visit& visit) {
  for (std::uint32_t done = 0; done < count;) {
    if (stream.size == 0) {
      return false;
    }
    const FoundTokens found = find_tokens(group, window, format, stream.data, stream.size);
    const std::uint32_t taken = lesser(found.count, count - done);
    const std::uint32_t before_last = window.start_of(found.tokens - 1);
    // Some writers leave out the padding of the last packed run.
    if (found.bytes() > stream.size && taken > before_last) {
      const Varint<std::uint32_t> header(&window.bytes[found.last_place]);
      const std::uint64_t bits = std::uint64_t{taken - before_last} * format.width;
      if ((header.value & 1U) == 0 ||
          found.last_place + header.bytes + ((bits + 7) / 8) > stream.size) {
        return false;
      }
    }
    visit(done, taken, RunCursor(window, format, stream.data, found.tokens));
    done += taken;
    stream.skip(lesser(found.bytes(), stream.size));
  }
  return true;
}

/// Calls `take(thread, index, value)` for each of the first `count` values. The threads of a warp
/// get neighbours, and each thread's next value is likely to be in the same run.
template <class Group, class Take>
GPUFERRY_HOST_DEVICE bool for_each_run_value(const Group& group, TokenWindow& window,
                                             RunFormat format, ByteStream stream,
                                             std::uint32_t count, const Take& take) {
  constexpr std::uint32_t warp = 32;
  constexpr std::uint32_t depth = 8;  // Loads in flight for each thread.
  const auto visit = [&](std::uint32_t done, std::uint32_t taken, const RunCursor& runs) {
    group.start([&](int thread) {
      const auto own = static_cast<std::uint32_t>(thread);
      RunCursor cursor = runs;
      for (std::uint32_t first = (own / warp * warp * depth) + (own % warp); first < taken;
           first += depth * block_threads) {
        std::uint32_t values[depth];  // NOLINT(modernize-avoid-c-arrays)
        GPUFERRY_UNROLL
        for (std::uint32_t turn = 0; turn < depth; ++turn) {
          values[turn] = cursor.at(lesser(first + (turn * warp), taken - 1));
        }
        GPUFERRY_UNROLL
        for (std::uint32_t turn = 0; turn < depth; ++turn) {
          if (const std::uint32_t index = first + (turn * warp); index < taken) {
            take(thread, done + index, values[turn]);
          }
        }
      }
    });
  };
  return for_each_run_window(group, window, format, stream, count, visit);
}

}  // namespace gpuferry::detail::cuda
