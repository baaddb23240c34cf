#include "engine/io/csv/cells.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/io/csv/row_splitter.hpp"

namespace gpuferry::detail::csv {
namespace {

bool is_enclosed(std::string_view text, const Syntax& syntax) {
  return syntax.has_quotes && is_in_quotes(text);
}

}  // namespace

bool is_quoted(std::string_view cell, const Syntax& syntax) {
  return is_enclosed(trimmed(cell), syntax);
}

std::string_view content_of(std::string_view cell, const Syntax& syntax) {
  return content_of(cell, syntax.has_quotes);
}

void append_text(std::string& text, std::string_view cell, const Syntax& syntax) {
  const std::string_view bare = trimmed(cell);
  const bool has_quotes = is_enclosed(bare, syntax);
  if (!has_quotes && syntax.escape == '"') {
    text += cell;
    return;
  }
  cell = has_quotes ? bare.substr(1, bare.size() - 2) : cell;
  for (std::size_t at = 0; at < cell.size(); ++at) {
    const char next = at + 1 < cell.size() ? cell[at + 1] : '\n';
    const bool is_doubled =
        has_quotes && next == cell[at] && (next == '"' || next == syntax.escape);
    at += is_doubled || (cell[at] == syntax.escape && next == '"') ? 1U : 0U;
    text += cell[at];
  }
}

void append_cell(fmt::memory_buffer& row, std::string_view text, const Syntax& syntax,
                 bool always) {
  const auto needs_quotes = [&syntax](char byte) {
    return byte == syntax.delimiter || byte == '"' || is_line_break(byte);
  };
  if (!always && std::ranges::none_of(text, needs_quotes) &&
      !(text.empty() && syntax.delimiter == ' ')) {
    row.append(text);
    return;
  }
  row.push_back('"');
  for (const char byte : text) {
    if (byte == '"' || byte == syntax.escape) {
      row.push_back(syntax.escape);
    }
    row.push_back(byte);
  }
  row.push_back('"');
}

std::string shown(std::string_view content) {
  constexpr std::size_t max_length = 60;
  if (content.size() <= max_length) {
    return fmt::format("{:?}", content);
  }
  // Not inside a character of UTF-8.
  std::size_t length = max_length;
  while (length > max_length - 3 && (static_cast<unsigned char>(content[length]) >> 6U) == 2) {
    --length;
  }
  return fmt::format("{:?}", std::string(content.substr(0, length)) + "...");
}

}  // namespace gpuferry::detail::csv
