#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "engine/io/table/passthrough.hpp"
#include "kernels/parse_text/cell_text.hpp"  // IWYU pragma: export

// The rules for the text of one cell, beside those that kernels share. Those for its value are in
// numbers.hpp.

namespace gpuferry::detail::csv {

[[nodiscard]] bool is_quoted(std::string_view cell, const Syntax& syntax);

/// Without its quotes, and without padding on either side of them.
[[nodiscard]] std::string_view content_of(std::string_view cell, const Syntax& syntax);

/// Appends a cell's bytes without quotes and escapes. Its padding is kept, unless that stands
/// outside quotes.
void append_text(std::string& text, std::string_view cell, const Syntax& syntax);

/// Appends text as a cell, in quotes if `always` or if it needs them.
void append_cell(fmt::memory_buffer& row, std::string_view text, const Syntax& syntax, bool always);

/// A cell as a message shows it: in quotes, on one line, and cut if it is long.
[[nodiscard]] std::string shown(std::string_view content);

}  // namespace gpuferry::detail::csv
