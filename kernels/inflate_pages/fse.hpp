#pragma once

#include <cstdint>

#include "kernels/common/unaligned.hpp"

// Zstandard's bit streams and its finite state entropy tables (RFC 8878, section 4.1). All is for
// one thread. The structs have no constructors, so that shared memory can hold them.

namespace gpuferry::detail::cuda {

/// The position of the highest bit of a value above zero.
GPUFERRY_HOST_DEVICE std::uint32_t highest_bit(std::uint32_t value) {
#ifdef __CUDA_ARCH__
  return 31 - __clz(value);
#else
  return 31 - static_cast<std::uint32_t>(__builtin_clz(value));
#endif
}

/// The bits of a stream below the one that marks its end. Negative if there is no mark.
GPUFERRY_HOST_DEVICE std::int32_t marked_bits(ByteStream stream) {
  const std::uint32_t last = stream.size == 0 ? 0 : stream.data[stream.size - 1];
  return last == 0 ? -1 : static_cast<std::int32_t>((8 * (stream.size - 1)) + highest_bit(last));
}

/// Reads a stream from its end. Beyond the start it gives anything, and `left` turns negative.
struct BackwardBits {
  const std::uint8_t* words;  ///< The start, rounded down to a word.
  std::uint64_t buffer;       ///< The next bit is its highest.
  std::int32_t count;         ///< Of the buffer.
  std::int32_t unread;        ///< The words below those that have been loaded.
  std::int32_t skipped;       ///< The bits between `words` and the start.

  /// It reads the first `bits`.
  GPUFERRY_HOST_DEVICE static BackwardBits of(const std::uint8_t* start, std::int32_t bits) {
    const auto bytes = static_cast<std::int32_t>(reinterpret_cast<std::uintptr_t>(start) % 4);
    const std::int32_t end = bits + (8 * bytes);
    BackwardBits reader{start - bytes, 0, 0, (end / 32) + 1, 8 * bytes};
    reader.refill();
    reader.drop(static_cast<std::uint32_t>(32 - (end % 32)));
    return reader;
  }

  [[nodiscard]] GPUFERRY_HOST_DEVICE std::int32_t left() const {
    return (32 * unread) + count - skipped;
  }

  /// After it the buffer has at least 32 bits.
  GPUFERRY_HOST_DEVICE void refill() {
    if (count <= 32) {
      --unread;
      const std::uint64_t word =
          unread >= 0 ? load_aligned<std::uint32_t>(words + (std::ptrdiff_t{4} * unread)) : 0;
      buffer |= word << static_cast<std::uint32_t>(32 - count);
      count += 32;
    }
  }

  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t peek(std::uint32_t bits) const {
    return static_cast<std::uint32_t>((buffer >> 1U) >> (63 - bits));
  }

  GPUFERRY_HOST_DEVICE void drop(std::uint32_t bits) {
    buffer <<= bits;
    count -= static_cast<std::int32_t>(bits);
  }

  /// Of the bits that the buffer has.
  GPUFERRY_HOST_DEVICE std::uint32_t take(std::uint32_t bits) {
    const std::uint32_t value = peek(bits);
    drop(bits);
    return value;
  }
};

/// How many of a table's states each symbol has.
struct Distribution {
  static constexpr std::uint32_t max_symbols = 53;

  /// -1 stands for less than one state.
  std::int16_t counts[max_symbols];  // NOLINT(modernize-avoid-c-arrays)
  std::uint32_t symbols;
  std::uint32_t log;  ///< Of the number of states.

  /// Takes its description off the front of a stream. False if that is malformed.
  GPUFERRY_HOST_DEVICE bool read(ByteStream& stream, std::uint32_t symbol_limit,
                                 std::uint32_t max_log) {
    log = 5 + (stream.data[0] & 0xFU);
    std::uint32_t bit = 4;
    std::uint32_t symbol = 0;
    std::uint32_t rest = 1U << log;
    for (bool follows_zero = false; rest != 0;) {
      if (bit > 8 * stream.size || symbol >= symbol_limit || log > max_log) {
        return false;
      }
      const std::uint32_t word = word_at(stream.data, bit);
      if (follows_zero) {
        for (std::uint32_t zeros = word & 3U; zeros > 0 && symbol < symbol_limit; --zeros) {
          counts[symbol++] = 0;
        }
        follows_zero = (word & 3U) == 3;
        bit += 2;
        continue;
      }
      // The lowest values take one bit less.
      const std::uint32_t bits = highest_bit(rest + 1);
      const std::uint32_t short_values = (2U << bits) - 2 - rest;
      const bool is_short = low_bits(word, bits) < short_values;
      std::uint32_t value = low_bits(word, is_short ? bits : bits + 1);
      value -= value >> bits != 0 ? short_values : 0;
      bit += is_short ? bits : bits + 1;
      counts[symbol++] = static_cast<std::int16_t>(static_cast<int>(value) - 1);
      rest -= value == 0 ? 1 : value - 1;
      follows_zero = value == 1;
    }
    symbols = symbol;
    return stream.skip((bit + 7) / 8);
  }

  /// From a digit for each count, or a minus sign.
  GPUFERRY_HOST_DEVICE void spell(const char* digits, std::uint32_t states_log) {
    log = states_log;
    for (symbols = 0; digits[symbols] != '\0'; ++symbols) {
      counts[symbols] =
          static_cast<std::int16_t>(digits[symbols] == '-' ? -1 : digits[symbols] - '0');
    }
  }

  GPUFERRY_HOST_DEVICE void make_single(std::uint32_t symbol) {
    log = 0;
    for (symbols = 0; symbols <= symbol; ++symbols) {
      counts[symbols] = symbols == symbol ? 1 : 0;
    }
  }
};

/// One word, which is quicker to take apart than bit-fields are.
struct FseState {
  std::uint32_t word;

  /// The next state is `base` plus `bits` of the stream, which has `value_bits` more for the
  /// symbol.
  GPUFERRY_HOST_DEVICE static FseState of(std::uint32_t symbol, std::uint32_t base = 0,
                                          std::uint32_t bits = 0, std::uint32_t value_bits = 0) {
    return {(base << 22U) | (symbol << 16U) | (bits << 8U) | (bits + value_bits)};
  }

  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t base() const { return word >> 22U; }
  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t symbol() const { return (word >> 16U) & 0x3FU; }
  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t bits() const { return (word >> 8U) & 0xFFU; }

  /// What the stream has for three states and their symbols.
  GPUFERRY_HOST_DEVICE static std::uint32_t all_bits(FseState a, FseState b, FseState c) {
    return (a.word + b.word + c.word) & 0xFFU;
  }
};

/// Fills a state for each that the distribution has, and uses up its counts.
template <class ValueBits>
GPUFERRY_HOST_DEVICE void build_states(Distribution& distribution, FseState* states,
                                       const ValueBits& value_bits_of) {
  const std::uint32_t log = distribution.log;
  const std::uint32_t size = 1U << log;
  std::uint32_t common = size;  // The rare symbols lie beyond it.
  for (std::uint32_t symbol = 0; symbol < distribution.symbols; ++symbol) {
    if (distribution.counts[symbol] < 0) {
      states[--common] = FseState::of(symbol);
    }
  }
  std::uint32_t place = 0;
  for (std::uint32_t symbol = 0; symbol < distribution.symbols; ++symbol) {
    std::int16_t& count = distribution.counts[symbol];
    for (int left = count; left > 0; --left) {
      states[place] = FseState::of(symbol);
      do {
        place = (place + (size / 2) + (size / 8) + 3) & (size - 1);
      } while (place >= common);
    }
    count = count < 0 ? std::int16_t{1} : count;
  }
  for (std::uint32_t state = 0; state < size; ++state) {
    const std::uint32_t symbol = states[state].symbol();
    const auto number = static_cast<std::uint32_t>(distribution.counts[symbol]++);
    const std::uint32_t bits = log - highest_bit(number);
    states[state] = FseState::of(symbol, (number << bits) - size, bits, value_bits_of(symbol));
  }
}

}  // namespace gpuferry::detail::cuda
