#pragma once

#include <bit>
#include <cstdint>

#include "kernels/parse_text/cell_text.hpp"

// A thread takes a *strip* of 32 bytes of text, as masks with one bit for each byte. Two scans tell
// it what it cannot see: one over `QuoteMap`s whether the strip starts inside quotes, and one over
// `TextCount`s in which row and column.

namespace gpuferry::detail::csv {

inline constexpr int strip_bytes = 32;

using ByteMask = std::uint32_t;

GPUFERRY_HOST_DEVICE int count_of(ByteMask mask) {
#ifdef __CUDA_ARCH__
  return __popc(mask);
#else
  return std::popcount(mask);
#endif
}

/// -1 for an empty mask.
GPUFERRY_HOST_DEVICE int last_of(ByteMask mask) {
#ifdef __CUDA_ARCH__
  return 31 - __clz(static_cast<int>(mask));
#else
  return 31 - std::countl_zero(mask);
#endif
}

/// The first byte of a mask, as a mask.
GPUFERRY_HOST_DEVICE ByteMask first_bit(ByteMask mask) { return mask & (0U - mask); }

/// Whether the last byte of `among` is in `mask`. `among` is not empty.
GPUFERRY_HOST_DEVICE bool has_last(ByteMask mask, ByteMask among) {
  return ((mask >> last_of(among)) & 1U) != 0;
}

/// The bytes after the last of a mask. All, if it is empty.
GPUFERRY_HOST_DEVICE ByteMask bytes_after(ByteMask mask) {
  return mask == 0 ? ~ByteMask{0} : ~ByteMask{1} << last_of(mask);
}

/// Where a byte stands among a row's quotes. A quote opens a cell only at its start.
enum class QuoteState : std::uint8_t { cell_start, unquoted, quoted, just_closed };

/// The state after some text, for each state before it. It has two bits for each.
struct QuoteMap {
  std::uint32_t exits = 0b11'10'01'00;

  GPUFERRY_HOST_DEVICE static QuoteMap always(QuoteState state) {
    return {static_cast<std::uint32_t>(state) * 0b01'01'01'01};
  }

  /// Of the text from a table's start on, whose map is the same for all.
  [[nodiscard]] GPUFERRY_HOST_DEVICE QuoteState state() const {
    return static_cast<QuoteState>(exits & 3U);
  }

  struct Join {
    GPUFERRY_HOST_DEVICE QuoteMap operator()(const QuoteMap& first, const QuoteMap& next) const {
      std::uint32_t both = 0;
      for (unsigned shift = 0; shift < 8; shift += 2) {
        both |= ((next.exits >> (2 * ((first.exits >> shift) & 3U))) & 3U) << shift;
      }
      return {both};
    }
  };
};

/// What some text adds to the place that a reader has reached. Offsets are -1 where it has none.
struct TextCount {
  std::int64_t rows = 0;  ///< That end in it.
  std::int64_t lines = 0;
  std::int64_t row_start = -1;  ///< The last one.
  std::int64_t cell_start = -1;

  // These are of what follows the last row's end.
  std::uint32_t column = 0;
  std::uint32_t has_value = 0;

  // These are of what follows the last line break, even one in quotes.
  std::uint32_t line_delimiters = 0;  ///< With those in quotes.
  std::uint32_t line_starts_quoted = 0;

  struct Join {
    GPUFERRY_HOST_DEVICE TextCount operator()(const TextCount& first, const TextCount& next) const {
      const bool same_row = next.rows == 0;
      const bool same_line = next.lines == 0;
      return {first.rows + next.rows,
              first.lines + next.lines,
              next.row_start < 0 ? first.row_start : next.row_start,
              next.cell_start < 0 ? first.cell_start : next.cell_start,
              (same_row ? first.column : 0) + next.column,
              (same_row ? first.has_value : 0) | next.has_value,
              (same_line ? first.line_delimiters : 0) + next.line_delimiters,
              same_line ? first.line_starts_quoted : next.line_starts_quoted};
    }
  };
};

/// The bytes of a strip by what they are, wherever they stand.
struct StripBytes {
  ByteMask present = 0;  ///< The first so many.
  ByteMask quotes = 0;
  ByteMask delimiters = 0;
  ByteMask returns = 0;
  ByteMask feeds = 0;
  ByteMask padding = 0;  ///< Not a space or a tab that delimits.
  ByteMask escapes = 0;

  [[nodiscard]] GPUFERRY_HOST_DEVICE ByteMask separators() const {
    return delimiters | returns | feeds;
  }
};

/// What the quotes of a strip do, from one state on.
struct StripQuotes {
  ByteMask inside = 0;
  ByteMask closing = 0;
  QuoteState exit;

  GPUFERRY_HOST_DEVICE StripQuotes(const StripBytes& bytes, QuoteState entry) : exit(entry) {
    const ByteMask solid = bytes.present & ~bytes.padding;
    const auto starts_cell = [&](ByteMask before) {
      return (solid & before) != 0 ? has_last(bytes.separators(), solid & before)
                                   : entry == QuoteState::cell_start;
    };
    bool is_inside = entry == QuoteState::quoted;
    inside = is_inside ? ~ByteMask{0} : 0;
    for (ByteMask left = bytes.quotes; left != 0; left &= left - 1) {
      const ByteMask quote = first_bit(left);
      // A doubled quote closes the cell and opens it again.
      if (is_inside || (after_closing(entry) & quote) != 0 || starts_cell(quote - 1)) {
        closing |= is_inside ? quote : 0;
        inside ^= ~(quote - 1);
        is_inside = !is_inside;
      }
    }
    if (is_inside) {
      exit = QuoteState::quoted;
    } else if (bytes.present != 0 && has_last(closing, bytes.present)) {
      exit = QuoteState::just_closed;
    } else if (bytes.present != 0) {
      exit = starts_cell(bytes.present) ? QuoteState::cell_start : QuoteState::unquoted;
    }
  }

  [[nodiscard]] GPUFERRY_HOST_DEVICE ByteMask after_closing(QuoteState entry) const {
    return (closing << 1U) | (entry == QuoteState::just_closed ? 1U : 0U);
  }
};

GPUFERRY_HOST_DEVICE QuoteMap quote_map_of(const StripBytes& bytes) {
  std::uint32_t exits = 0;
  for (unsigned entry = 0; entry < 4; ++entry) {
    const QuoteState exit = StripQuotes(bytes, static_cast<QuoteState>(entry)).exit;
    exits |= static_cast<std::uint32_t>(exit) << (2 * entry);
  }
  return {exits};
}

/// The bytes of a strip by what they do, once it is known how it starts.
struct Strip {
  std::int64_t offset = 0;
  ByteMask line_ends = 0;  ///< Of a CRLF, the first byte.
  ByteMask row_ends = 0;
  ByteMask row_starts = 0;
  ByteMask next_columns = 0;  ///< The delimiters that end a cell.
  ByteMask cuts = 0;          ///< A cell starts after each.
  ByteMask delimiters = 0;
  ByteMask values = 0;    ///< Those that a row without values does not have.
  ByteMask oddities = 0;  ///< An escape in quotes, and text right after a closing quote.

  Strip() = default;

  /// `previous` is the byte before it, or a line feed at a table's start.
  GPUFERRY_HOST_DEVICE Strip(const StripBytes& bytes, std::int64_t first, QuoteState entry,
                             char previous, char delimiter)
      : offset(first), delimiters(bytes.delimiters) {
    const StripQuotes quotes(bytes, entry);
    const auto after = [](ByteMask mask, bool has_previous) {
      return (mask << 1U) | (has_previous ? 1U : 0U);
    };
    const ByteMask outside = ~quotes.inside;
    const ByteMask breaks = bytes.returns | bytes.feeds;
    const ByteMask second_bytes = bytes.feeds & after(bytes.returns, previous == '\r');
    line_ends = breaks & ~second_bytes;
    row_ends = line_ends & outside;
    row_starts = after(breaks & outside, is_line_break(previous) && entry != QuoteState::quoted) &
                 ~second_bytes & bytes.present;
    next_columns = delimiters & outside;
    if (delimiter == ' ') {
      next_columns &= ~after(delimiters, previous == ' ') & ~row_starts;
    }
    cuts = next_columns | (breaks & outside);
    const ByteMask others = bytes.present & ~bytes.separators() & ~bytes.quotes;
    values = others & ~bytes.padding;
    oddities = (bytes.escapes & quotes.inside) | (quotes.after_closing(entry) & others);
  }

  /// Of its first bytes.
  [[nodiscard]] GPUFERRY_HOST_DEVICE TextCount count(ByteMask some) const {
    const ByteMask in_row = some & bytes_after(row_ends & some);
    const ByteMask ends = line_ends & some;
    return {count_of(row_ends & some),
            count_of(ends),
            (row_starts & some) != 0 ? offset + last_of(row_starts & some) : -1,
            (cuts & some) != 0 ? offset + last_of(cuts & some) + 1 : -1,
            static_cast<std::uint32_t>(count_of(next_columns & in_row)),
            (values & in_row) != 0 ? 1U : 0U,
            static_cast<std::uint32_t>(count_of(delimiters & some & bytes_after(ends))),
            ends != 0 && !has_last(row_ends, ends) ? 1U : 0U};
  }
};

}  // namespace gpuferry::detail::csv
