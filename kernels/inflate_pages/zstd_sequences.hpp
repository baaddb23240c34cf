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
    build_states(distribution, states,
                 [this](std::uint32_t symbol) { return symbols[symbol].extra_bits; });
  }
};

/// The latest three distances. Within a scan, each may stand for one of the three before its run of
/// sequences, less a few: its top two bits then say which.
struct RecentDistances {
  static constexpr std::uint32_t too_far = 1U << 29U;

  std::uint32_t first, second, third;

  GPUFERRY_HOST_DEVICE static RecentDistances unknown() {
    return {(1U << 30U) + too_far, (2U << 30U) + too_far, (3U << 30U) + too_far};
  }

  /// A distance of a run that follows these.
  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t resolve(std::uint32_t distance) const {
    const std::uint32_t which = distance >> 30U;
    const std::uint32_t earlier = which == 1 ? first : (which == 2 ? second : third);
    return which == 0 ? distance : earlier + low_bits(distance, 30) - too_far;
  }

  GPUFERRY_HOST_DEVICE std::uint32_t next(std::uint32_t value, bool has_literals) {
    const std::uint32_t choice = value > 3 ? 4 : value - (has_literals ? 1 : 0);
    if (choice != 0) {
      const std::uint32_t older = choice == 1 ? second : (choice == 2 ? third : first - 1);
      third = choice == 1 ? third : second;
      second = first;
      first = choice == 4 ? lesser(value - 3, +too_far) : older;
    }
    return first;
  }
};

/// What a run of sequences adds up to.
struct SequenceTotal {
  std::uint32_t bytes;
  std::uint32_t literals;
  RecentDistances recent;
};

struct JoinSequences {
  GPUFERRY_HOST_DEVICE SequenceTotal operator()(SequenceTotal a, SequenceTotal b) const {
    return {a.bytes + b.bytes,
            a.literals + b.literals,
            {a.recent.resolve(b.recent.first), a.recent.resolve(b.recent.second),
             a.recent.resolve(b.recent.third)}};
  }
};

/// Shared memory, with a window of decoded sequences. Each state follows from the one before, so
/// one thread has to go through them. It does nothing else, and notes where each sequence's bits
/// lie. All threads then read those.
struct Sequences {
  static constexpr std::uint32_t strip = 4;
  static constexpr std::uint32_t window = strip * block_threads;
  static constexpr std::uint32_t max_bits = 31 + 16 + 16 + 9 + 9 + 8;  ///< Of one sequence.
  static constexpr std::uint32_t staged_bits = window * max_bits;

  // NOLINTBEGIN(modernize-avoid-c-arrays)
  CodeTable tables[3];
  std::uint32_t states[3];

  /// The stream's next `staged_bits`, which are read from the top.
  std::uint32_t staged[(staged_bits / 32) + 2];

  /// For each: the output and the literals up to its end, counted from the window's start. Until
  /// then, `ends` has the top of its bits and `distances` its states.
  std::uint32_t ends[window];
  std::uint32_t literal_ends[window];
  std::uint32_t distances[window];
  // NOLINTEND(modernize-avoid-c-arrays)
  const std::uint8_t* stream;
  std::int32_t bits_left;  ///< Negative once a malformed stream has run out.
  RecentDistances recent;

  /// For one thread, as is the next.
  GPUFERRY_HOST_DEVICE void start_frame() {
    recent = {1, 4, 8};
    for (CodeTable& table : tables) {
      table.exists = false;
    }
  }

  /// The block's rest starts with the tables' modes. False if it is malformed.
  GPUFERRY_HOST_DEVICE bool start_block(ByteStream rest) {
    const std::uint32_t modes = rest.data[0];
    bool is_sound = rest.skip(1) && (modes & 3U) == 0;
    GPUFERRY_NO_UNROLL
    for (std::uint32_t kind = 0; is_sound && kind < 3; ++kind) {
      is_sound = tables[kind].read(CodeKind::of(kind), (modes >> (6 - (2 * kind))) & 3U, rest);
    }
    if (!is_sound || marked_bits(rest) < 0) {
      return false;
    }
    BackwardBits reader = BackwardBits::of(rest.data, marked_bits(rest));
    reader.refill();
    for (std::uint32_t kind = 0; kind < 3; ++kind) {
      states[kind] = reader.take(tables[kind].distribution.log);
    }
    stream = rest.data;
    bits_left = reader.left();
    return bits_left >= 0;
  }

  /// Fills the window with the next so many. False if the stream has too few bits, or too many.
  template <class Group>
  GPUFERRY_HOST_DEVICE bool decode(const Group& group, std::uint32_t count, bool ends_block) {
    group.then([&](int thread) { stage(static_cast<std::uint32_t>(thread), count); });
    group.then([&](int thread) {
      if (thread == 0) {
        follow_states(count, ends_block);
      }
    });
    const auto for_strip = [count](int thread, const auto& visit) {
      const std::uint32_t first = static_cast<std::uint32_t>(thread) * strip;
      for (std::uint32_t index = first; index < lesser(first + strip, count); ++index) {
        visit(index);
      }
    };
    typename Group::template PerThread<SequenceTotal> totals;
    group.then([&](int thread) {
      totals[thread] = {0, 0, RecentDistances::unknown()};
      for_strip(thread, [&](std::uint32_t index) {
        read_values(index);
        add(index, totals[thread]);
      });
    });
    const SequenceTotal all = block_scan<JoinSequences>(totals, SequenceTotal{0, 0, recent});
    const bool is_sound = ends_block ? bits_left == 0 : bits_left >= 0;
    group.then([&](int thread) {
      for_strip(thread, [&](std::uint32_t index) {
        distances[index] = add(index, totals[thread]);
        ends[index] = totals[thread].bytes;
        literal_ends[index] = totals[thread].literals;
      });
      if (thread == 0) {
        recent = all.recent;
      }
    });
    barrier(group);
    return is_sound;
  }

 private:
  /// Zeros stand for what lies before the stream's start.
  GPUFERRY_HOST_DEVICE void stage(std::uint32_t thread, std::uint32_t count) {
    for (std::uint32_t word = ((window - count) * max_bits / 32) + thread;
         word < sizeof staged / sizeof *staged; word += block_threads) {
      const std::int32_t bit = bits_left - std::int32_t{staged_bits} + std::int32_t(32 * word);
      const auto missing = static_cast<std::uint32_t>(greater(-bit, 0));
      staged[word] = missing < 32
                         ? word_at(stream, static_cast<std::uint32_t>(greater(bit, 0))) << missing
                         : 0;
    }
  }

  /// The 32 staged bits from this one up.
  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t word_from(std::uint32_t bit) const {
    const std::uint64_t pair = (std::uint64_t{staged[(bit / 32) + 1]} << 32U) | staged[bit / 32];
    return static_cast<std::uint32_t>(pair >> (bit % 32));
  }

  GPUFERRY_HOST_DEVICE void follow_states(std::uint32_t count, bool ends_block) {
    std::uint32_t literal_state = states[0];
    std::uint32_t distance_state = states[1];
    std::uint32_t copy_state = states[2];
    std::uint32_t top = staged_bits;
    std::uint32_t state_bits = 0;
    const auto after = [](FseState state, std::uint32_t word) {
      return state.base() + (word & ((1U << state.bits()) - 1));
    };
    for (std::uint32_t index = 0; index < count; ++index) {
      const FseState literal = tables[0].states[literal_state];
      const FseState distance = tables[1].states[distance_state];
      const FseState copy = tables[2].states[copy_state];
      ends[index] = top;
      distances[index] = literal_state + (distance_state << 10U) + (copy_state << 20U);
      top -= FseState::all_bits(literal, distance, copy);
      const std::uint32_t word = word_from(top);
      const std::uint32_t below_literal = distance.bits() + copy.bits();
      distance_state = after(distance, word);
      copy_state = after(copy, word >> distance.bits());
      literal_state = after(literal, word >> below_literal);
      state_bits = below_literal + literal.bits();
    }
    // No states follow the last sequence.
    bits_left -= static_cast<std::int32_t>(staged_bits - top - (ends_block ? state_bits : 0));
    states[0] = literal_state;
    states[1] = distance_state;
    states[2] = copy_state;
  }

  /// Leaves the sequence's own lengths in `ends` and `literal_ends`, and the code of its distance.
  GPUFERRY_HOST_DEVICE void read_values(std::uint32_t index) {
    const std::uint32_t own_states = distances[index];
    std::uint32_t top = ends[index];
    const auto take = [&](std::uint32_t kind) {
      const CodeTable& table = tables[kind];
      const CodeTable::Symbol symbol =
          table.symbols[table.states[low_bits(own_states >> (10 * kind), 10)].symbol()];
      top -= symbol.extra_bits;
      return symbol.value + low_bits(word_from(top), symbol.extra_bits);
    };
    distances[index] = take(1);
    ends[index] = take(2);
    literal_ends[index] = take(0);
  }

  /// After `read_values`. Returns the sequence's distance.
  GPUFERRY_HOST_DEVICE std::uint32_t add(std::uint32_t index, SequenceTotal& total) const {
    total.bytes += literal_ends[index] + ends[index];
    total.literals += literal_ends[index];
    return total.recent.next(distances[index], literal_ends[index] != 0);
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
