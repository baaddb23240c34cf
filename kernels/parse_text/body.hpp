#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/common/block_scan.hpp"
#include "kernels/common/vec.hpp"
#include "kernels/parse_text/kernel.hpp"
#include "kernels/parse_text/strip.hpp"

// A CUDA block takes a *tile* of text, a strip for each thread. A piece takes five launches:
//
//   1. `QuoteBody` maps each tile's quotes, and
//   2. `QuoteScanBody` scans the maps, which tells whether each tile starts in quotes.
//   3. `CountBody` counts each tile's rows and cells, and
//   4. `CountScanBody` scans the counts, which tells each tile's row and column.
//   5. `CellBody` reads each cell, in the thread whose strip has the cell's end.

namespace gpuferry::detail::cuda {

inline constexpr std::int64_t text_tile_bytes = block_threads * csv::strip_bytes;

/// What a piece leaves for the next, at the start of the scratch memory.
struct TextCarry {
  csv::TextCount count;
  csv::QuoteMap quotes;
  char tail[csv::max_cell_bytes];  ///< The last bytes so far.

  /// The tail before this piece, and the piece's first bytes. A cell that spans both lies here.
  char seam[2 * csv::max_cell_bytes];
};

/// One more byte makes room for a line feed after a last row that has none.
GPUFERRY_HOST_DEVICE std::int64_t text_tiles(std::int64_t bytes) {
  return divide_up(bytes + 1, text_tile_bytes);
}

/// What the five bodies share.
struct TextBody {
  using Shared = NoShared;
  static constexpr int min_resident = 3;

  TextParse parse;

  [[nodiscard]] GPUFERRY_HOST_DEVICE std::int64_t tiles() const { return text_tiles(parse.size); }

  [[nodiscard]] GPUFERRY_HOST_DEVICE TextCarry& carry() const {
    return *reinterpret_cast<TextCarry*>(parse.scratch);
  }

  // Each has a tile's own value, and after its scan the value of all that comes before the tile.
  [[nodiscard]] GPUFERRY_HOST_DEVICE csv::TextCount* tile_counts() const {
    return reinterpret_cast<csv::TextCount*>(parse.scratch + sizeof(TextCarry));
  }
  [[nodiscard]] GPUFERRY_HOST_DEVICE csv::QuoteMap* tile_quotes() const {
    return reinterpret_cast<csv::QuoteMap*>(tile_counts() + tiles());
  }

  GPUFERRY_HOST_DEVICE static std::int64_t strip_start(std::uint32_t tile, int thread) {
    return (tile * text_tile_bytes) + (thread * csv::strip_bytes);
  }

  /// Bytes past the piece's end are zero, which is no character with a meaning.
  [[nodiscard]] GPUFERRY_HOST_DEVICE csv::StripBytes load_strip(std::int64_t start) const {
    constexpr int words = csv::strip_bytes / 4;
    const std::int64_t left = parse.size - start;
    Vec<std::uint32_t, words> text{};
    csv::StripBytes bytes;
    if (left < 0) {
      return bytes;
    }
    if (left >= csv::strip_bytes) {
      load(text, reinterpret_cast<const std::uint32_t*>(parse.text + start));
      bytes.present = ~csv::ByteMask{0};
    } else {
      GPUFERRY_UNROLL
      for (int at = 0; at < csv::strip_bytes; ++at) {
        const auto byte = static_cast<std::uint8_t>(at < left ? parse.text[start + at] : '\0');
        text.lane[at / 4] |= std::uint32_t{byte} << (8 * (at % 4));
      }
      const bool lacks_break = parse.ends_table && !csv::is_line_break(parse.text[parse.size - 1]);
      bytes.feeds = lacks_break ? csv::ByteMask{1} << left : 0;
      bytes.present = ((csv::ByteMask{1} << left) - 1) | bytes.feeds;
    }
    const auto places_of = [&text](char wanted) {
      csv::ByteMask places = 0;
      GPUFERRY_UNROLL
      for (int word = 0; word < words; ++word) {
        const std::uint32_t other =
            text.lane[word] ^ (static_cast<std::uint8_t>(wanted) * 0x01010101U);
        const std::uint32_t zeros = ~(((other & 0x7F7F7F7FU) + 0x7F7F7F7FU) | other) & 0x80808080U;
        // The product gathers the top bits of the four bytes.
        places |= ((zeros * 0x00204081U) >> 28U) << (4 * word);
      }
      return places;
    };
    const csv::TableRule& table = parse.table;
    bytes.quotes = table.has_quotes ? places_of('"') : 0;
    bytes.delimiters = places_of(table.delimiter);
    bytes.returns = places_of('\r');
    bytes.feeds |= places_of('\n');
    bytes.padding = (places_of(' ') | places_of('\t')) & ~bytes.delimiters;
    bytes.escapes = table.escape != '"' ? places_of(table.escape) : 0;
    return bytes;
  }

  /// Loads a tile. `quotes` becomes the map of all before each strip, and the result that of all up
  /// to the tile's end.
  template <class Group, class Bytes, class Quotes>
  GPUFERRY_HOST_DEVICE csv::QuoteMap scan_quotes(const Group& group, std::uint32_t tile,
                                                 csv::QuoteMap first, Bytes& bytes,
                                                 Quotes& quotes) const {
    group.start([&](int thread) {
      bytes[thread] = load_strip(strip_start(tile, thread));
      quotes[thread] = csv::quote_map_of(bytes[thread]);
    });
    return block_scan<csv::QuoteMap::Join>(quotes, first);
  }

  /// The same for counts, once the quotes of all tiles have been scanned.
  template <class Group, class Strips, class Counts>
  GPUFERRY_HOST_DEVICE csv::TextCount scan_counts(const Group& group, std::uint32_t tile,
                                                  const csv::TextCount& first, Strips& strips,
                                                  Counts& counts) const {
    typename Group::template PerThread<csv::StripBytes> bytes;
    typename Group::template PerThread<csv::QuoteMap> quotes;
    scan_quotes(group, tile, tile_quotes()[tile], bytes, quotes);
    group.start([&](int thread) {
      const std::int64_t start = strip_start(tile, thread);
      const char previous = start <= parse.size ? *text_from(start - 1) : '\0';
      strips[thread] = csv::Strip(bytes[thread], parse.offset + start, quotes[thread].state(),
                                  previous, parse.table.delimiter);
      counts[thread] = strips[thread].count(~csv::ByteMask{0});
    });
    return block_scan<csv::TextCount::Join>(counts, first);
  }

  /// `start` counts from the piece's first byte, and may be up to a cell's length before it.
  [[nodiscard]] GPUFERRY_HOST_DEVICE const char* text_from(std::int64_t start) const {
    return start < 0 ? carry().seam + (csv::max_cell_bytes + start) : parse.text + start;
  }

  /// An exclusive scan of a value for each tile, by one block. Returns the value after them all.
  template <class Group, class T>
  GPUFERRY_HOST_DEVICE T scan_tiles(const Group& group, T* values, const T& first) const {
    const typename T::Join join;
    const std::int64_t each = divide_up(tiles(), block_threads);
    const auto end_of = [&](int thread) { return lesser(tiles(), (thread + 1) * each); };
    typename Group::template PerThread<T> sums;
    group.start([&](int thread) {
      sums[thread] = T{};
      for (std::int64_t tile = thread * each; tile < end_of(thread); ++tile) {
        sums[thread] = join(sums[thread], values[tile]);
      }
    });
    const T all = block_scan<typename T::Join>(sums, first);
    group.start([&](int thread) {
      for (std::int64_t tile = thread * each; tile < end_of(thread); ++tile) {
        const T own = values[tile];
        values[tile] = sums[thread];
        sums[thread] = join(sums[thread], own);
      }
    });
    return all;
  }
};

struct QuoteBody : TextBody {
  template <class Group>
  GPUFERRY_HOST_DEVICE void operator()(const Group& group, std::uint32_t tile,
                                       Shared& /*shared*/) const {
    typename Group::template PerThread<csv::StripBytes> bytes;
    typename Group::template PerThread<csv::QuoteMap> quotes;
    const csv::QuoteMap all = scan_quotes(group, tile, {}, bytes, quotes);
    group.start([&](int thread) {
      if (thread == 0) {
        tile_quotes()[tile] = all;
      }
    });
  }
};

/// It also moves the carried text on.
struct QuoteScanBody : TextBody {
  template <class Group>
  GPUFERRY_HOST_DEVICE void operator()(const Group& group, std::uint32_t /*block*/,
                                       Shared& /*shared*/) const {
    constexpr int margin = csv::max_cell_bytes;
    TextCarry& carried = carry();
    const csv::QuoteMap all = scan_tiles(
        group, tile_quotes(),
        parse.offset == 0 ? csv::QuoteMap::always(csv::QuoteState::cell_start) : carried.quotes);
    group.start([&](int thread) {
      if (thread < margin) {
        carried.seam[thread] = parse.offset == 0 ? '\n' : carried.tail[thread];
        carried.seam[margin + thread] = thread < parse.size ? parse.text[thread] : '\0';
      }
    });
    group.then([&](int thread) {
      if (thread < margin) {
        carried.tail[thread] = *text_from(parse.size - margin + thread);
      }
      if (thread == 0) {
        carried.quotes = all;
      }
    });
  }
};

struct CountBody : TextBody {
  template <class Group>
  GPUFERRY_HOST_DEVICE void operator()(const Group& group, std::uint32_t tile,
                                       Shared& /*shared*/) const {
    typename Group::template PerThread<csv::Strip> strips;
    typename Group::template PerThread<csv::TextCount> counts;
    const csv::TextCount all = scan_counts(group, tile, {}, strips, counts);
    group.start([&](int thread) {
      if (thread == 0) {
        tile_counts()[tile] = all;
      }
    });
  }
};

struct CountScanBody : TextBody {
  template <class Group>
  GPUFERRY_HOST_DEVICE void operator()(const Group& group, std::uint32_t /*block*/,
                                       Shared& /*shared*/) const {
    TextCarry& carried = carry();
    csv::TextCount first{.cell_start = 0};
    if (parse.offset != 0) {
      first = carried.count;
    } else if (!parse.starts_rows) {
      first.rows = carried.count.rows;
    }
    const csv::TextCount all = scan_tiles(group, tile_counts(), first);
    group.then([&](int thread) {
      if (thread != 0) {
        return;
      }
      carried.count = all;
      if (parse.stretches != nullptr && parse.ends_table &&
          carried.quotes.state() != csv::QuoteState::quoted) {
        parse.stretches[parse.stretch_count] = {parse.offset + parse.size, all.rows, all.lines};
      }
    });
  }
};

struct CellBody : TextBody {
  static constexpr int min_resident = 4;
  using Flag = csv::StretchFindings::Flag;

  template <class Group>
  GPUFERRY_HOST_DEVICE void operator()(const Group& group, std::uint32_t tile,
                                       Shared& /*shared*/) const {
    typename Group::template PerThread<csv::Strip> strips;
    typename Group::template PerThread<csv::TextCount> counts;
    scan_counts(group, tile, tile_counts()[tile], strips, counts);
    group.start([&](int thread) {
      const csv::Strip& strip = strips[thread];
      // Calls `visit(offset, before, bit)` for each of some bytes, with the count of all before it.
      const auto for_each = [&](csv::ByteMask some, const auto& visit) {
        for (; some != 0; some &= some - 1) {
          const csv::ByteMask bit = csv::first_bit(some);
          visit(strip.offset + csv::last_of(bit),
                csv::TextCount::Join{}(counts[thread], strip.count(bit - 1)), bit);
        }
      };
      const auto row_of = [&](std::int64_t offset, const csv::TextCount& before,
                              csv::ByteMask bit) {
        return (strip.row_starts & bit) != 0 ? offset : before.row_start;
      };
      for_each(strip.next_columns | strip.row_ends,
               [&](std::int64_t offset, const csv::TextCount& before, csv::ByteMask bit) {
                 end_cell(offset, before, row_of(offset, before, bit));
               });
      if (parse.stretches == nullptr) {
        return;
      }
      for_each(strip.row_starts, [&](std::int64_t offset, const csv::TextCount& before,
                                     csv::ByteMask /*bit*/) { start_row(offset, before); });
      for_each(strip.line_ends | strip.oddities,
               [&](std::int64_t offset, const csv::TextCount& before, csv::ByteMask bit) {
                 record_flags(row_of(offset, before, bit),
                              (strip.oddities & bit) != 0
                                  ? Flag::unsure
                                  : flags_of_line(before, (strip.row_ends & bit) != 0));
               });
    });
  }

  GPUFERRY_HOST_DEVICE void end_cell(std::int64_t end, const csv::TextCount& before,
                                     std::int64_t row_start) const {
    using Kind = csv::PlainNumber::Kind;
    const csv::TableRule& table = parse.table;
    const bool is_surplus = before.column >= table.columns;
    const csv::ColumnRule column = is_surplus ? csv::ColumnRule{} : parse.columns[before.column];
    if (!is_surplus && column.known == csv::ColumnClass::skipped) {
      return;
    }
    if (end - before.cell_start > csv::max_cell_bytes || before.column >= table.max_cells) {
      record_flags(row_start, Flag::unsure);
      return;
    }
    const std::string_view cell(text_from(before.cell_start - parse.offset),
                                static_cast<std::size_t>(end - before.cell_start));
    if (is_surplus) {
      record_flags(row_start, csv::content_of(cell, table.has_quotes).empty() ? 0U : Flag::unsure);
      return;
    }
    const csv::PlainNumber number = csv::read_cell(cell, table, column.known, parse.powers);
    const std::int64_t place =
        (before.rows * parse.record_bytes) + column.offset - parse.first_byte;
    if (column.offset != csv::ColumnRule::not_stored && place >= 0 && place < parse.out_bytes) {
      const std::uint64_t whole = number.is_negative ? 0 - number.magnitude : number.magnitude;
      *reinterpret_cast<std::uint64_t*>(parse.out + place) =
          column.stores_integer ? whole : number.bits;
    }

    if (number.kind == Kind::unsure) {
      record_flags(row_start, Flag::unsure);
    } else if (column.known != csv::ColumnClass::reals && parse.stretches != nullptr) {
      csv::ColumnFindings& found = parse.column_findings[before.column];
      if (number.kind != Kind::whole) {
        record_first(number.kind == Kind::real ? found.first_real : found.first_gap, row_start);
      } else if (csv::may_round(number.magnitude)) {
        record_flags(row_start, Flag::rounds_integer);
      }
    }
  }

  /// The host decides whether a row is a comment or a total.
  GPUFERRY_HOST_DEVICE void start_row(std::int64_t offset, const csv::TextCount& before) const {
    const std::int64_t stretch = offset / parse.stretch_bytes;
    if (before.row_start < stretch * parse.stretch_bytes) {
      csv::StretchFindings& found = parse.stretches[stretch];
      found.offset = offset;
      found.row = before.rows;
      found.line = before.lines;
    }
    if (parse.ends_table && carry().count.rows - before.rows == std::int64_t{csv::max_last_rows}) {
      parse.stretches[parse.stretch_count + 1] = {offset, before.rows, before.lines};
    }
    const std::int64_t start = offset - parse.offset;
    const std::int64_t label = start + (parse.text[start] == '"' ? 1 : 0);
    bool may_be_total = true;
    for (int at = 0; at < 5 && may_be_total && label + at < parse.size; ++at) {
      may_be_total = csv::in_lower_case(parse.text[label + at]) == "total"[at];
    }
    record_flags(offset, may_be_total || parse.text[start] == '#' ? Flag::unsure : 0U);
  }

  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t flags_of_line(const csv::TextCount& before,
                                                                 bool ends_row) const {
    const bool is_full = before.line_delimiters + 1 >= parse.table.columns;
    if (!ends_row) {
      return is_full && before.line_starts_quoted == 0 ? Flag::full_first_line : 0U;
    }
    if (before.column + 1 < parse.table.columns || before.has_value == 0) {
      return Flag::unsure;
    }
    return is_full && before.line_starts_quoted != 0 ? Flag::full_last_line : 0U;
  }

  // Looking first keeps many threads from queueing on one address.

  GPUFERRY_HOST_DEVICE void record_flags(std::int64_t row_start, std::uint32_t flags) const {
    if (flags == 0 || parse.stretches == nullptr) {
      return;
    }
    std::uint32_t& known = parse.stretches[row_start / parse.stretch_bytes].flags;
#ifdef __CUDA_ARCH__
    if ((__ldcg(&known) & flags) != flags) {
      atomicOr(&known, flags);
    }
#else
    known |= flags;
#endif
  }

  GPUFERRY_HOST_DEVICE void record_first(std::uint32_t& first, std::int64_t row_start) const {
#ifdef __CUDA_ARCH__
    if (row_start < std::int64_t{__ldcg(&first)} * parse.stretch_bytes) {
      atomicMin(&first, static_cast<std::uint32_t>(row_start / parse.stretch_bytes));
    }
#else
    first = lesser(first, static_cast<std::uint32_t>(row_start / parse.stretch_bytes));
#endif
  }
};

template <class Grid>
void run_parse_text(const Grid& grid, const TextParse& parse) {
  const std::int64_t tiles = text_tiles(parse.size);
  grid.run(QuoteBody{{parse}}, tiles);
  grid.run(QuoteScanBody{{parse}}, 1);
  grid.run(CountBody{{parse}}, tiles);
  grid.run(CountScanBody{{parse}}, 1);
  grid.run(CellBody{{parse}}, tiles);
}

}  // namespace gpuferry::detail::cuda
