#pragma once

#include <cstddef>
#include <string_view>

#include "kernels/common/host_device.hpp"

// The rules for the text of one cell, which the host's parser and the kernels share. Device code
// cannot call `memcmp`, so they compare byte by byte.

namespace gpuferry::detail::csv {

GPUFERRY_HOST_DEVICE constexpr bool is_line_break(char byte) {
  return byte == '\n' || byte == '\r';
}

GPUFERRY_HOST_DEVICE constexpr bool is_padding(char byte) { return byte == ' ' || byte == '\t'; }

GPUFERRY_HOST_DEVICE constexpr char in_lower_case(char byte) {
  return byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte - 'A' + 'a') : byte;
}

/// Without spaces, tabs and no-break spaces at its ends.
GPUFERRY_HOST_DEVICE std::string_view trimmed(std::string_view text) {
  const auto has_no_break_space = [&text](std::size_t at) {
    return text.size() >= 2 && text[at] == '\xC2' && text[at + 1] == '\xA0';
  };
  while (!text.empty() && (is_padding(text.front()) || has_no_break_space(0))) {
    text.remove_prefix(is_padding(text.front()) ? 1 : 2);
  }
  while (!text.empty() && (is_padding(text.back()) || has_no_break_space(text.size() - 2))) {
    text.remove_suffix(is_padding(text.back()) ? 1 : 2);
  }
  return text;
}

GPUFERRY_HOST_DEVICE bool is_in_quotes(std::string_view text) {
  return text.size() >= 2 && text.front() == '"' && text.back() == '"';
}

/// A cell without its quotes, if the table has any, and without padding on either side of them.
GPUFERRY_HOST_DEVICE std::string_view content_of(std::string_view cell, bool has_quotes) {
  cell = trimmed(cell);
  return has_quotes && is_in_quotes(cell) ? trimmed({cell.data() + 1, cell.size() - 2}) : cell;
}

/// Whether the text is this word, with letters in either case.
GPUFERRY_HOST_DEVICE bool is_word(std::string_view text, const char* lower_case) {
  for (const char byte : text) {
    if (*lower_case == '\0' || in_lower_case(byte) != *lower_case) {
      return false;
    }
    ++lower_case;
  }
  return *lower_case == '\0';
}

/// The spellings of a missing value that every table may use. NaN is missing too, as a number.
GPUFERRY_HOST_DEVICE bool is_usual_missing(std::string_view content) {
  return content.empty() || is_word(content, "na") || is_word(content, "n/a") ||
         is_word(content, "#n/a") || is_word(content, "<na>") || is_word(content, "none") ||
         is_word(content, "null");
}

/// Whether a whole number is padded with zeros, as codes are.
GPUFERRY_HOST_DEVICE bool has_leading_zero(std::string_view content) {
  return content.size() > 1 && content.front() == '0';
}

}  // namespace gpuferry::detail::csv
