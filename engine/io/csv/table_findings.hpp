#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "engine/io/csv/row_splitter.hpp"
#include "kernels/parse_text/rule.hpp"

namespace gpuferry::detail::csv {

/// The rows that start within one stretch of a table's text, as kernels have read them.
struct SureRows {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t first_row = 0;  ///< Among all that the kernels have counted.
  std::int64_t rows = 0;
  std::int64_t lines = 0;
  bool rounds_integer = false;
  bool may_join_rows = false;  ///< See `RowCounts::joined_rows`.
};

/// What kernels have found in one table. After a quote in a comment they may be out of step, so a
/// stretch holds only if it begins where the host knows a row to start.
struct TableFindings {
  std::int64_t data_offset = 0;  ///< Where the text that they saw starts.
  std::span<const StretchFindings> stretches{};
  std::span<const ColumnFindings> columns{};
  StretchFindings last_rows{};  ///< Where the first of `max_last_rows` starts, if it was found.

  /// Where the stretch's first row most likely starts.
  [[nodiscard]] std::optional<std::int64_t> begin_of(std::int64_t stretch) const {
    const std::int64_t offset = stretches[static_cast<std::size_t>(stretch)].offset;
    return offset < 0 ? std::nullopt : std::optional(data_offset + offset);
  }

  /// Nothing unless every row there is an ordinary one, with no cell that the kernels are unsure
  /// of.
  [[nodiscard]] std::optional<SureRows> sure_rows(std::int64_t stretch) const {
    using Flag = StretchFindings::Flag;
    const StretchFindings& own = stretches[static_cast<std::size_t>(stretch)];
    if (own.offset < 0 || (own.flags & Flag::unsure) != 0) {
      return std::nullopt;
    }
    const auto later = stretches.subspan(static_cast<std::size_t>(stretch) + 1);
    const auto next = std::ranges::find_if(later, [](const auto& it) { return it.offset >= 0; });
    if (next == later.end() || static_cast<std::size_t>(next->offset - own.offset) > longest_row) {
      return std::nullopt;
    }
    return SureRows{.begin = data_offset + own.offset,
                    .end = data_offset + next->offset,
                    .first_row = own.row,
                    .rows = next->row - own.row,
                    .lines = next->line - own.line,
                    .rounds_integer = (own.flags & Flag::rounds_integer) != 0,
                    .may_join_rows = (own.flags & Flag::full_first_line) != 0 &&
                                     (own.flags & Flag::full_last_line) != 0};
  }
};

}  // namespace gpuferry::detail::csv
