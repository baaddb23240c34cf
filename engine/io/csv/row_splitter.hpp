#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/io/table/passthrough.hpp"
#include "kernels/parse_text/cell_text.hpp"

namespace gpuferry::detail::csv {

inline constexpr std::size_t longest_row = 16 << 20;
inline constexpr std::size_t max_columns = 250'000;

/// The splitter loads so many bytes past the end of its text. The first must be a line feed.
inline constexpr std::size_t text_padding = 72;

/// Whether it can be a delimiter or an escape.
[[nodiscard]] bool can_delimit(char byte);

enum class SplitFault : std::uint8_t { none, too_wide, unclosed_quote, stray_quote, escaped_quote };

struct Split {
  const char* stop = nullptr;  ///< The row's line break, or the end of the text.
  std::size_t cells = 0;
  std::int64_t quoted_breaks = 0;  ///< After a fault: those before the cell that has it.
  SplitFault fault = SplitFault::none;
};

/// Finds the end of the row that starts at `row`. A quote opens a cell only at its start, and is
/// an ordinary character elsewhere. A run of spaces that delimit counts as one.
[[nodiscard]] Split find_row_end(const char* row, const char* end, const Syntax& syntax);

/// The same, and cell `i` then lies from `starts[i]` to just before `starts[i + 1] - 1`.
[[nodiscard]] Split split_row(const char* row, const char* end, const Syntax& syntax,
                              std::vector<std::uint32_t>& starts);

}  // namespace gpuferry::detail::csv
