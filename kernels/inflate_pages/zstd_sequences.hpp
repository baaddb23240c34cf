#pragma once

#include <cstdint>

#include "kernels/common/tokens.hpp"
#include "kernels/inflate_pages/fse.hpp"
#include "kernels/inflate_pages/lz_copies.hpp"

// Zstandard's sequences (RFC 8878, section 3.1.1.3.2). Each is some literals and then a copy, and
// has three codes: for the literals' length, the distance, and the copy's length.

namespace gpuferry::detail::cuda {

/// What the format fixes for one of the three kinds of code.
struct CodeKind {
  std::uint32_t symbols;
  std::uint32_t max_log;
  std::uint32_t first_value;  ///< Each symbol's values follow those of the one before.
  const char* extra_bits;     ///< For each symbol, as a digit in base 36.
  const char* default_counts;
  std::uint32_t default_log;

  GPUFERRY_HOST_DEVICE static CodeKind of(std::uint32_t kind) {
    if (kind == 0) {
      return {
          36, 9, 0, "00000000000000001111223346789abcdefg", "43222222222221112222222223211111----",
          6};
    }
    if (kind == 1) {
      return {32, 8, 1, "0123456789abcdefghijklmnopqrstuv", "111111222111111111111111-----", 5};
    }
    return {53,
            9,
            3,
            "0000000000000000000000000000000011112233445789abcdefg",
            "1432222221111111111111111111111111111111111111-------",
            6};
  }
};

/// Shared memory.
struct CodeTable {
  struct alignas(8) Symbol {
    std::uint32_t value;
    std::uint32_t extra_bits;
  };

  // NOLINTBEGIN(modernize-avoid-c-arrays)
  FseState states[512];
  Symbol symbols[Distribution::max_symbols];
  // NOLINTEND(modernize-avoid-c-arrays)
  Distribution distribution;
  bool is_new;  ///< Its states have yet to be built.
  bool exists;

  /// Takes any description off the front of the stream. False if it is malformed.
  GPUFERRY_HOST_DEVICE bool read(const CodeKind& kind, std::uint32_t mode, ByteStream& stream) {
    is_new = mode != 3;
    exists = exists || is_new;
    if (mode == 0) {
      distribution.spell(kind.default_counts, kind.default_log);
    } else if (mode == 1) {
      const std::uint32_t symbol = stream.data[0];
      if (!stream.skip(1) || symbol >= kind.symbols) {
        return false;
      }
      distribution.make_single(symbol);
    } else if (mode == 2) {
      return distribution.read(stream, kind.symbols, kind.max_log);
    }
    return exists;
  }

  GPUFERRY_HOST_DEVICE void build(const CodeKind& kind) {
    std::uint32_t value = kind.first_value;
    for (std::uint32_t symbol = 0; symbol < distribution.symbols; ++symbol) {
      const char digit = kind.extra_bits[symbol];
      const auto bits = static_cast<std::uint32_t>(digit <= '9' ? digit - '0' : digit - 'a' + 10);
      symbols[symbol] = {value, bits};
      value += 1U << bits;
    }
    build_states(distribution, states);
  }
};

/// Shared memory, with a window of decoded sequences. One thread calls its functions.
struct Sequences {
  static constexpr std::uint32_t window = 1024;

  /// The latest three.
  struct Distances {
    std::uint32_t first, second, third;

    GPUFERRY_HOST_DEVICE std::uint32_t next(std::uint32_t value, bool has_literals) {
      const std::uint32_t choice = value > 3 ? 4 : value - (has_literals ? 1 : 0);
      if (choice != 0) {
        const std::uint32_t older = choice == 1 ? second : (choice == 2 ? third : first - 1);
        third = choice == 1 ? third : second;
        second = first;
        first = choice == 4 ? value - 3 : older;
      }
      return first;
    }
  };

  // NOLINTBEGIN(modernize-avoid-c-arrays)
  CodeTable tables[3];
  std::uint32_t states[3];

  /// For each: the output and the literals up to its end, counted from the window's start.
  std::uint32_t ends[window];
  std::uint32_t literal_ends[window];
  std::uint32_t distances[window];
  // NOLINTEND(modernize-avoid-c-arrays)
  BackwardBits bits;
  Distances latest;

  GPUFERRY_HOST_DEVICE void start_frame() {
    latest = {1, 4, 8};
    for (CodeTable& table : tables) {
      table.exists = false;
    }
  }

  /// The stream starts with the tables' modes. False if it is malformed.
  GPUFERRY_HOST_DEVICE bool start_block(ByteStream stream) {
    const std::uint32_t modes = stream.data[0];
    bool is_sound = stream.skip(1) && (modes & 3U) == 0;
    GPUFERRY_NO_UNROLL
    for (std::uint32_t kind = 0; is_sound && kind < 3; ++kind) {
      is_sound = tables[kind].read(CodeKind::of(kind), (modes >> (6 - (2 * kind))) & 3U, stream);
    }
    if (!is_sound || marked_bits(stream) < 0) {
      return false;
    }
    bits = BackwardBits::of(stream.data, marked_bits(stream));
    bits.refill();
    for (std::uint32_t kind = 0; kind < 3; ++kind) {
      states[kind] = bits.take(tables[kind].distribution.log);
    }
    return true;
  }

  /// Fills the window with the next so many.
  GPUFERRY_HOST_DEVICE void decode(std::uint32_t count, bool ends_block) {
    BackwardBits reader = bits;
    Distances recent = latest;
    std::uint32_t literal_state = states[0];
    std::uint32_t distance_state = states[1];
    std::uint32_t copy_state = states[2];
    std::uint32_t end = 0;
    std::uint32_t literal_end = 0;
    for (std::uint32_t index = 0; index < count; ++index) {
      const FseState literal = tables[0].states[literal_state];
      const FseState distance = tables[1].states[distance_state];
      const FseState copy = tables[2].states[copy_state];
      const CodeTable::Symbol literal_symbol = tables[0].symbols[literal.symbol];
      const CodeTable::Symbol copy_symbol = tables[2].symbols[copy.symbol];
      reader.refill();
      const std::uint32_t value = (1U << distance.symbol) + reader.take(distance.symbol);
      reader.refill();
      const std::uint32_t copied = copy_symbol.value + reader.take(copy_symbol.extra_bits);
      const std::uint32_t literals = literal_symbol.value + reader.take(literal_symbol.extra_bits);
      if (!ends_block || index + 1 < count) {
        reader.refill();
        literal_state = literal.base + reader.take(literal.bits);
        copy_state = copy.base + reader.take(copy.bits);
        distance_state = distance.base + reader.take(distance.bits);
      }
      distances[index] = recent.next(value, literals != 0);
      ends[index] = end += literals + copied;
      literal_ends[index] = literal_end += literals;
    }
    bits = reader;
    latest = recent;
    states[0] = literal_state;
    states[1] = distance_state;
    states[2] = copy_state;
  }
};

/// Goes over the output of a window's sequences.
class SequenceCursor {
 public:
  GPUFERRY_HOST_DEVICE SequenceCursor(const Sequences& sequences, const std::uint8_t* literals,
                                      std::uint32_t sequence)
      : sequences_(sequences), literals_(literals), sequence_(sequence) {
    enter();
  }

  GPUFERRY_HOST_DEVICE ByteSource next(std::uint32_t index) {
    if (index == end_) {
      ++sequence_;
      enter();
    }
    const bool is_literal = index < copy_start_;
    return {is_literal, is_literal ? literals_[index - copied_] : distance_};
  }

 private:
  GPUFERRY_HOST_DEVICE void enter() {
    copied_ = sequence_ == 0
                  ? 0
                  : sequences_.ends[sequence_ - 1] - sequences_.literal_ends[sequence_ - 1];
    copy_start_ = copied_ + sequences_.literal_ends[sequence_];
    end_ = sequences_.ends[sequence_];
    distance_ = sequences_.distances[sequence_];
  }

  const Sequences& sequences_;
  const std::uint8_t* literals_;
  std::uint32_t sequence_;
  std::uint32_t copied_ = 0;  ///< By the sequences before it.
  std::uint32_t copy_start_ = 0;
  std::uint32_t end_ = 0;
  std::uint32_t distance_ = 0;
};

}  // namespace gpuferry::detail::cuda
