#pragma once

#include <cstdint>

#include "kernels/common/block_scan.hpp"
#include "kernels/common/search.hpp"
#include "kernels/common/threads.hpp"
#include "kernels/common/unaligned.hpp"

// Snappy's tags, Parquet's runs and its delta blocks are *tokens*: each one's first bytes give its
// length, and so the place of the next. A block of threads finds them a window at a time. Long
// tokens are followed by one thread. For short ones, every byte is measured as if a token started
// there, and the true chain is then picked out in two levels: strips of bytes, and bands of strips.

namespace gpuferry::detail::cuda {

/// Larger lengths and counts become this. No stream is as long, or has as many values.
inline constexpr std::uint32_t token_limit = 1U << 30U;

GPUFERRY_HOST_DEVICE std::uint32_t within_limit(std::uint64_t value) {
  return static_cast<std::uint32_t>(lesser<std::uint64_t>(value, token_limit));
}

struct Token {
  std::uint32_t bytes = token_limit;  ///< Above zero.
  std::uint32_t count = 0;  ///< Of the values that it stands for. Zero if it is malformed.
};

/// Shared memory.
struct TokenWindow {
  static constexpr std::uint32_t strip = 16;
  static constexpr std::uint32_t band = strip * strip;
  static constexpr std::uint32_t size = strip * block_threads;
  static constexpr std::uint32_t max_header = 32;  ///< What a format may read to measure a token.
  static constexpr std::uint32_t max_tokens = size / 2;
  static constexpr std::uint16_t nowhere = 0xFFFF;

  // NOLINTBEGIN(modernize-avoid-c-arrays): device code cannot index a std::array.
  alignas(4) std::uint8_t bytes[size + max_header];
  std::uint32_t ends[max_tokens];    ///< For each token: the count of it and those before it.
  std::uint16_t places[max_tokens];  ///< In `bytes`.

  /// For each byte, where a chain through it first lands beyond its strip, and beyond its band.
  std::uint16_t strip_exits[size];
  std::uint16_t band_exits[size];

  /// Where the true chain enters each strip and band, or `nowhere`.
  std::uint16_t strip_entries[block_threads];
  std::uint16_t band_entries[size / band];
  // NOLINTEND(modernize-avoid-c-arrays)

  std::uint32_t long_tokens;  ///< Zero if they are too short for one thread.

  /// Neighbouring threads then write to neighbouring banks.
  GPUFERRY_HOST_DEVICE std::uint16_t& strip_exit(std::uint32_t place) {
    return strip_exits[(place % strip * block_threads) + (place / strip)];
  }

  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t start_of(std::uint32_t token) const {
    return token == 0 ? 0 : ends[token - 1];
  }
};

/// What a window holds. Only its last token can be malformed, or reach beyond the stream's end.
struct FoundTokens {
  std::uint32_t tokens = 0;
  std::uint32_t count = 0;
  std::uint32_t last_place = 0;
  Token last{};

  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t bytes() const { return last_place + last.bytes; }
};

struct TokenTotal {
  std::uint32_t tokens;
  std::uint32_t count;
};

struct AddTokenTotals {
  GPUFERRY_HOST_DEVICE TokenTotal operator()(TokenTotal a, TokenTotal b) const {
    return {a.tokens + b.tokens, lesser(a.count + b.count, token_limit)};
  }
};

/// `Format` has `Token measure(const std::uint8_t*)`, and `min_bytes()` for one that is well
/// formed.
template <class Group, class Format>
class TokenFinder {
 public:
  /// Of the tokens that start in the first bytes of a stream, which has some.
  GPUFERRY_HOST_DEVICE static FoundTokens find(const Group& group, TokenWindow& window,
                                               const Format& format, const std::uint8_t* stream,
                                               std::uint32_t stream_bytes) {
    const std::uint32_t reach =
        lesser(stream_bytes, TokenWindow::max_tokens * lesser(format.min_bytes(), 2U));
    const TokenFinder finder{group, window, format, reach};
    finder.load(stream, stream_bytes);
    group.then([&](int thread) {
      if (thread == 0) {
        finder.follow_long_tokens();
      }
    });
    barrier(group);
    const std::uint32_t tokens = window.long_tokens != 0 ? window.long_tokens : finder.find_short();
    const std::uint32_t place = window.places[tokens - 1];
    return {tokens, window.ends[tokens - 1], place, format.measure(&window.bytes[place])};
  }

 private:
  static constexpr std::uint32_t strip = TokenWindow::strip;
  static constexpr std::uint32_t band = TokenWindow::band;

  GPUFERRY_HOST_DEVICE TokenFinder(const Group& group, TokenWindow& window, const Format& format,
                                   std::uint32_t reach)
      : group_(group), window_(window), format_(format), reach_(reach) {}

  GPUFERRY_HOST_DEVICE void load(const std::uint8_t* stream, std::uint32_t stream_bytes) const {
    group_.then([&](int thread) {
      GPUFERRY_UNROLL
      for (std::uint32_t turn = 0; turn <= strip / 4; ++turn) {
        const std::uint32_t place =
            4 * ((turn * block_threads) + static_cast<std::uint32_t>(thread));
        if (place < sizeof window_.bytes) {
          store_aligned(&window_.bytes[place], place < stream_bytes ? word_at(stream + place) : 0U);
        }
      }
    });
  }

  GPUFERRY_HOST_DEVICE void follow_long_tokens() const {
    constexpr std::uint32_t min_mean_bytes = 64;
    std::uint32_t tokens = 0;
    std::uint32_t count = 0;
    std::uint32_t place = 0;
    for (; place < reach_ && tokens < 4 + (place / min_mean_bytes); ++tokens) {
      const Token token = format_.measure(&window_.bytes[place]);
      window_.places[tokens] = static_cast<std::uint16_t>(place);
      window_.ends[tokens] = count = lesser(count + token.count, token_limit);
      place += token.bytes;
    }
    window_.long_tokens = place < reach_ ? 0 : tokens;
  }

  GPUFERRY_HOST_DEVICE void link_strip(std::uint32_t thread) const {
    const std::uint32_t end = (thread + 1) * strip;
    GPUFERRY_UNROLL
    for (std::uint32_t back = 1; back <= strip; ++back) {
      const std::uint32_t place = end - back;
      const std::uint32_t next = place + format_.measure(&window_.bytes[place]).bytes;
      auto exit = static_cast<std::uint16_t>(next < reach_ ? next : TokenWindow::size);
      if (exit < end) {
        exit = window_.strip_exit(next);
      }
      window_.strip_exit(place) = exit;
    }
    window_.strip_entries[thread] = TokenWindow::nowhere;
  }

  /// Each band has a thread for each byte of a strip, and takes its strips from the last.
  GPUFERRY_HOST_DEVICE void link_bands() const {
    GPUFERRY_NO_UNROLL
    for (std::uint32_t back = 1; back <= strip; ++back) {
      group_.then([&](int thread) {
        const auto own = static_cast<std::uint32_t>(thread);
        const std::uint32_t end = ((own / strip) + 1) * band;
        const std::uint32_t place = end - (back * strip) + (own % strip);
        const std::uint16_t exit = window_.strip_exit(place);
        window_.band_exits[place] = exit < end ? window_.band_exits[exit] : exit;
      });
    }
  }

  GPUFERRY_HOST_DEVICE void find_entries() const {
    constexpr std::uint32_t bands = TokenWindow::size / band;
    group_.then([&](int thread) {
      std::uint16_t place = 0;
      for (std::uint32_t index = 0; thread == 0 && index < bands; ++index) {
        const bool enters = place / band == index;
        window_.band_entries[index] = enters ? place : TokenWindow::nowhere;
        place = enters ? window_.band_exits[place] : place;
      }
    });
    group_.then([&](int thread) {
      if (const auto index = static_cast<std::uint32_t>(thread); index < bands) {
        for (std::uint16_t place = window_.band_entries[index]; place / band == index;
             place = window_.strip_exit(place)) {
          window_.strip_entries[place / strip] = place;
        }
      }
    });
  }

  /// Adds the tokens of a thread's strip to `total`, and calls `visit(place, total)` after each.
  template <class Visit>
  GPUFERRY_HOST_DEVICE void walk_strip(int thread, TokenTotal& total, const Visit& visit) const {
    const std::uint32_t end = lesser(static_cast<std::uint32_t>(thread + 1) * strip, reach_);
    for (std::uint32_t place = window_.strip_entries[thread]; place < end;) {
      const Token token = format_.measure(&window_.bytes[place]);
      total = AddTokenTotals()(total, {1, token.count});
      visit(place, total);
      place += token.bytes;
    }
  }

  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t find_short() const {
    group_.start([&](int thread) { link_strip(static_cast<std::uint32_t>(thread)); });
    link_bands();
    find_entries();
    typename Group::template PerThread<TokenTotal> totals;
    group_.then([&](int thread) {
      totals[thread] = {0, 0};
      walk_strip(thread, totals[thread], [](std::uint32_t /*place*/, TokenTotal /*total*/) {});
    });
    const TokenTotal all = block_scan<AddTokenTotals>(totals, TokenTotal{0, 0});
    group_.start([&](int thread) {
      walk_strip(thread, totals[thread], [&](std::uint32_t place, TokenTotal total) {
        window_.places[total.tokens - 1] = static_cast<std::uint16_t>(place);
        window_.ends[total.tokens - 1] = total.count;
      });
    });
    barrier(group_);
    return all.tokens;
  }

  const Group& group_;
  TokenWindow& window_;
  const Format& format_;
  std::uint32_t reach_;  ///< Tokens start before it.
};

template <class Group, class Format>
GPUFERRY_HOST_DEVICE FoundTokens find_tokens(const Group& group, TokenWindow& window,
                                             const Format& format, const std::uint8_t* stream,
                                             std::uint32_t stream_bytes) {
  return TokenFinder<Group, Format>::find(group, window, format, stream, stream_bytes);
}

}  // namespace gpuferry::detail::cuda
