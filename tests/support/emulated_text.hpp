#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <string_view>
#include <tuple>
#include <vector>

#include "kernels/parse_text/body.hpp"
#include "tests/kernels/emulated_grid.hpp"

namespace gpuferry::testing {

/// The text kernels' bodies, run on an emulated grid. Each thing that they touch has an allocation
/// of its exact size, so that AddressSanitizer sees any access beyond it.
struct EmulatedText {
  static constexpr std::int64_t stretch_bytes = 100;

  std::vector<std::uint64_t> records;
  std::vector<detail::csv::StretchFindings> stretches;
  std::vector<detail::csv::ColumnFindings> columns;

  /// Every column is stored as a float, for up to `max_rows`. `next_piece` gives each piece's size.
  EmulatedText(const EmulatedGrid& grid, std::string_view text, const detail::csv::TableRule& table,
               std::size_t max_rows, const std::function<std::size_t()>& next_piece)
      : records(max_rows * table.columns),
        stretches(((text.size() + stretch_bytes - 1) / stretch_bytes) + 2),
        columns(table.columns) {
    std::vector<detail::csv::ColumnRule> rules(table.columns);
    for (std::uint32_t column = 0; column < table.columns; ++column) {
      rules[column] = {8 * column, detail::csv::ColumnClass::codes};
    }
    const std::span all_powers = detail::csv::powers_of_five();
    const std::vector powers(all_powers.begin(), all_powers.end());
    std::vector<std::byte> carried;
    for (std::size_t offset = 0; offset < text.size();) {
      const std::string_view part = text.substr(offset, next_piece());
      const OffsetBuffer piece(std::as_bytes(std::span(part)), 0);
      const OffsetBuffer scratch(detail::text_scratch_bytes(part.size()), 0);
      std::ranges::copy(carried, scratch.bytes().begin());
      detail::cuda::run_parse_text(grid, {.text = piece.as<char>(),
                                          .size = std::ssize(part),
                                          .offset = static_cast<std::int64_t>(offset),
                                          .ends_table = offset + part.size() == text.size(),
                                          .starts_rows = offset == 0,
                                          .table = table,
                                          .columns = rules.data(),
                                          .powers = powers.data(),
                                          .scratch = scratch.bytes().data(),
                                          .record_bytes = 8 * std::int64_t{table.columns},
                                          .out_bytes = 8 * std::ssize(records),
                                          .out = reinterpret_cast<std::byte*>(records.data()),
                                          .stretches = stretches.data(),
                                          .stretch_count = std::ssize(stretches) - 2,
                                          .stretch_bytes = stretch_bytes,
                                          .column_findings = columns.data()});
      carried.assign(scratch.as<std::byte>(),
                     scratch.as<std::byte>() + sizeof(detail::cuda::TextCarry));
      offset += part.size();
    }
    stretches.pop_back();  // The last rows are found only if they start in the last piece.
  }

  /// Whether the two have the same values, rows and lines. Flags are left out, as a row that may be
  /// a total is flagged where a piece ends inside its label.
  [[nodiscard]] bool agrees_with(const EmulatedText& other) const {
    const auto place = [](const auto& it) { return std::tuple(it.offset, it.row, it.line); };
    const auto firsts = [](const auto& it) { return std::tuple(it.first_gap, it.first_real); };
    return records == other.records &&
           std::ranges::equal(stretches, other.stretches, {}, place, place) &&
           std::ranges::equal(columns, other.columns, {}, firsts, firsts);
  }
};

}  // namespace gpuferry::testing
