#pragma once

#include <cstdint>

#include "kernels/common/block_scan.hpp"
#include "kernels/inflate_pages/fse.hpp"

// The Huffman codes of Zstandard's literals (RFC 8878, section 4.2).

namespace gpuferry::detail::cuda {

/// Shared memory.
struct HuffmanTable {
  static constexpr std::uint32_t max_bits = 11;
  static constexpr std::uint32_t max_symbols = 256;
  static constexpr std::uint32_t max_weight_log = 6;

  // NOLINTBEGIN(modernize-avoid-c-arrays)
  std::uint16_t codes[1U << max_bits];  ///< By the next `bits`: a symbol, and above it its length.
  std::uint8_t weights[max_symbols];    ///< A symbol has half of 2 to this many codes.
  std::uint16_t first_codes[max_symbols];
  std::uint32_t weight_codes[max_bits + 1];
  FseState weight_states[1U << max_weight_log];
  std::int32_t exits[block_threads];  ///< The bits that each thread's symbols have left.
  // NOLINTEND(modernize-avoid-c-arrays)
  Distribution distribution;
  std::uint32_t symbols;
  std::uint32_t bits;  ///< Zero until a table has been read.

  /// For one thread. False if the description is malformed.
  GPUFERRY_HOST_DEVICE bool read_weights(ByteStream description) {
    const std::uint32_t header = description.data[0];
    description.skip(1);
    if (header < 128) {
      return read_coded_weights(description) && assign_codes();
    }
    symbols = header - 127;
    for (std::uint32_t symbol = 0; symbol < symbols; ++symbol) {
      weights[symbol] = (description.data[symbol / 2] >> (symbol % 2 == 0 ? 4U : 0U)) & 0xFU;
    }
    return assign_codes();
  }

  /// After that, for each symbol.
  GPUFERRY_HOST_DEVICE void fill_codes(std::uint32_t symbol) {
    const std::uint32_t weight = symbol < symbols ? weights[symbol] : 0;
    for (std::uint32_t code = 0; code < (1U << weight) / 2; ++code) {
      codes[first_codes[symbol] + code] =
          static_cast<std::uint16_t>(symbol | ((bits + 1 - weight) << 8U));
    }
  }

 private:
  /// Two states take turns, until one runs out of bits.
  GPUFERRY_HOST_DEVICE bool read_coded_weights(ByteStream stream) {
    if (!distribution.read(stream, max_bits + 1, max_weight_log) || marked_bits(stream) < 0) {
      return false;
    }
    build_states(distribution, weight_states, [](std::uint32_t /*weight*/) { return 0U; });
    BackwardBits reader = BackwardBits::of(stream.data, marked_bits(stream));
    reader.refill();
    FseState state = weight_states[reader.take(distribution.log)];
    FseState other = weight_states[reader.take(distribution.log)];
    for (std::uint32_t count = 0; reader.left() >= 0 && count + 2 < max_symbols;) {
      weights[count++] = static_cast<std::uint8_t>(state.symbol());
      reader.refill();
      const FseState next = weight_states[state.base() + reader.take(state.bits())];
      state = other;
      other = next;
      if (reader.left() < 0) {
        weights[count] = static_cast<std::uint8_t>(state.symbol());
        symbols = count + 1;
        return true;
      }
    }
    return false;
  }

  /// The last symbol's weight is the one that completes the codes.
  GPUFERRY_HOST_DEVICE bool assign_codes() {
    for (std::uint32_t& count : weight_codes) {
      count = 0;
    }
    std::uint32_t total = 0;
    for (std::uint32_t symbol = 0; symbol < symbols; ++symbol) {
      const std::uint32_t own = (1U << weights[symbol]) / 2;
      weight_codes[lesser<std::uint32_t>(weights[symbol], +max_bits)] += own;
      total += own;
    }
    if (total == 0 || total >= 1U << max_bits) {
      return false;
    }
    bits = highest_bit(total) + 1;
    const std::uint32_t rest = (1U << bits) - total;
    weights[symbols] = static_cast<std::uint8_t>(highest_bit(rest) + 1);
    weight_codes[weights[symbols++]] += rest;
    if ((rest & (rest - 1)) != 0 || weight_codes[1] == 0) {
      return false;
    }
    total = 0;
    for (std::uint32_t& count : weight_codes) {
      total += count;
      count = total - count;
    }
    for (std::uint32_t symbol = 0; symbol < symbols; ++symbol) {
      first_codes[symbol] = static_cast<std::uint16_t>(weight_codes[weights[symbol]]);
      weight_codes[weights[symbol]] += (1U << weights[symbol]) / 2;
    }
    return true;
  }
};

/// One thread's share of a stream: the symbols that start above `end`.
struct HuffmanShare {
  static constexpr std::uint32_t threads = block_threads / 4;

  const std::uint8_t* stream;
  std::int32_t start;  ///< In bits that are left. It is a guess until the threads agree.
  std::int32_t end;

  /// Calls `visit(symbol)` for each, and returns the bits that are then left.
  template <class Visit>
  GPUFERRY_HOST_DEVICE std::int32_t decode(const HuffmanTable& table, const Visit& visit) const {
    if (start <= end) {
      return start;
    }
    const std::uint32_t bits = table.bits;
    BackwardBits reader = BackwardBits::of(stream, start);
    while (reader.left() > end) {
      reader.refill();
      const std::uint32_t code = table.codes[reader.peek(bits)];
      reader.drop(code >> 8U);
      visit(code & 0xFFU);
    }
    return reader.left();
  }

  /// Whole words are stored at once.
  GPUFERRY_HOST_DEVICE void write(const HuffmanTable& table, std::uint8_t* out) const {
    std::uint32_t word = 0;
    std::uint32_t held = 0;
    decode(table, [&](std::uint32_t symbol) {
      if (held == 0 && reinterpret_cast<std::uintptr_t>(out) % 4 != 0) {
        *out++ = static_cast<std::uint8_t>(symbol);
        return;
      }
      word |= symbol << (8 * held);
      if (++held == 4) {
        store_aligned(out, word);
        out += 4;
        word = held = 0;
      }
    });
    for (; held > 0; --held, word >>= 8U) {
      *out++ = static_cast<std::uint8_t>(word);
    }
  }
};

/// One of four streams, which follow the lengths of the first three. Empty if those do not fit.
GPUFERRY_HOST_DEVICE ByteStream huffman_stream(ByteStream all, std::uint32_t index) {
  const std::uint8_t* lengths = all.data;
  bool fits = all.skip(6);
  ByteStream own = all;
  for (std::uint32_t stream = 0; fits && stream < 3; ++stream) {
    const std::uint32_t length = word_at(lengths, 16 * stream) & 0xFFFFU;
    own = stream == index ? ByteStream{all.data, length} : own;
    fits = all.skip(length);
  }
  return fits ? (index == 3 ? all : own) : ByteStream{lengths, 0};
}

/// Decodes one or four streams into `count` bytes, and returns whether they have exactly those.
///
/// Each thread starts at an even share of a stream's bits, which is likely to be inside a symbol.
/// But a Huffman code soon falls into step, so its end is probably right. The threads then start
/// again where the one before has ended, until none has to move.
template <class Group>
GPUFERRY_HOST_DEVICE bool decode_huffman(const Group& group, HuffmanTable& table, ByteStream all,
                                         bool has_four, std::uint8_t* out, std::uint32_t count) {
  constexpr std::uint32_t threads = HuffmanShare::threads;
  constexpr std::int32_t min_share_bits = 512;
  typename Group::template PerThread<HuffmanShare> shares;
  typename Group::template PerThread<std::uint32_t> counts;
  typename Group::template PerThread<bool> has_moved;
  typename Group::template PerThread<bool> is_bad;
  group.start([&](int thread) {
    const std::uint32_t index = static_cast<std::uint32_t>(thread) / threads;
    const ByteStream stream = has_four ? huffman_stream(all, index) : all;
    const std::int32_t bits = has_four || index == 0 ? marked_bits(stream) : 0;
    // Whole bytes keep codes of nearly eight bits each in step.
    const std::int32_t share = greater(8 * ((bits / (8 * int{threads})) + 1), +min_share_bits);
    const std::int32_t start = bits - (thread % int{threads} * share);
    shares[thread] = {stream.data, greater(start, 0), greater(start - share, 0)};
    is_bad[thread] = bits < 0;
    has_moved[thread] = true;
  });
  while (block_any(has_moved)) {
    group.start([&](int thread) {
      if (has_moved[thread]) {
        std::uint32_t symbols = 0;
        table.exits[thread] =
            shares[thread].decode(table, [&](std::uint32_t /*symbol*/) { ++symbols; });
        counts[thread] = symbols;
      }
    });
    group.then([&](int thread) {
      std::int32_t& start = shares[thread].start;
      const std::int32_t exit = thread % threads != 0 ? greater(table.exits[thread - 1], 0) : start;
      has_moved[thread] = exit != start;
      start = exit;
    });
  }
  const std::uint32_t total = block_scan<Add>(counts, std::uint32_t{0});
  group.start([&](int thread) {
    const auto own = static_cast<std::uint32_t>(thread);
    is_bad[thread] |=
        table.exits[thread] < 0 ||
        (has_four && own % threads == 0 && counts[thread] != own / threads * ((count + 3) / 4));
  });
  if (block_any(is_bad) || total != count) {
    return false;
  }
  group.start([&](int thread) { shares[thread].write(table, out + counts[thread]); });
  return true;
}

}  // namespace gpuferry::detail::cuda
