#include "engine/io/csv/numbers.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include "engine/io/csv/cells.hpp"

namespace gpuferry::detail::csv {
namespace {

using Kind = Number::Kind;

constexpr Number missing_number{.kind = Kind::missing,
                                .value = std::numeric_limits<double>::quiet_NaN()};

[[gnu::always_inline]] inline std::errc parse_all(std::string_view text, char decimal,
                                                  double& value) {
  const char* first = text.data();
  const char* end = first + text.size();
  const fast_float::parse_options options(
      fast_float::chars_format::general | fast_float::chars_format::allow_leading_plus, decimal);
  const auto result = fast_float::from_chars_advanced(first, end, value, options);
  return result.ptr == end ? result.ec : std::errc::invalid_argument;
}

bool spells_missing(std::string_view text, const NumberStyle& style) {
  return is_usual_missing(text) || std::ranges::find(style.missing, text) != style.missing.end();
}

Number read_plain(std::string_view text, char decimal) {
  Number number;
  const std::errc status = parse_all(text, decimal, number.value);
  if (status == std::errc::invalid_argument) {
    return {};
  }
  if (std::isnan(number.value)) {
    return text.back() == ')' ? Number{} : missing_number;
  }
  const char* end = text.data() + text.size();
  const auto whole = std::from_chars(text.data() + (text[0] == '+' ? 1 : 0), end, number.whole);
  if (whole.ptr == end && whole.ec == std::errc{}) {
    number.kind = Kind::whole;
  } else if (status != std::errc{} && number.value != 0) {
    number.kind = Kind::too_large;
  } else {
    number.kind = whole.ptr == end ? Kind::long_whole : Kind::real;
    if (number.kind == Kind::long_whole) {
      std::from_chars(text.data() + (text[0] == '+' ? 1 : 0), end, number.natural);
    }
  }
  return number;
}

std::size_t leading_digits(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::find_if_not(text, is_digit) - text.begin());
}

/// The number without what spreadsheets add: a typographic minus, and separators of thousands.
/// One that has neither is text here.
Number read_formatted(std::string_view text, const NumberStyle& style) {
  constexpr std::string_view typographic_minus = "\xE2\x88\x92";
  const bool has_typographic_minus = text.starts_with(typographic_minus);
  const std::size_t sign =
      has_typographic_minus ? typographic_minus.size() : (text.starts_with('-') ? 1 : 0);
  text.remove_prefix(sign);
  const std::size_t first_group = leading_digits(text);
  const bool may_group = first_group <= 3 && !text.starts_with('0');
  if (first_group == 0 || (!may_group && !has_typographic_minus)) {
    return {};
  }
  std::string plain(sign == 0 ? 0 : 1, '-');
  plain += text.substr(0, first_group);
  text.remove_prefix(first_group);

  // Apostrophes and spaces are never a decimal mark.
  const std::array<std::string_view, 7> separators{"'",
                                                   "\xE2\x80\x99",
                                                   " ",
                                                   "\xC2\xA0",
                                                   "\xA0",
                                                   "\xE2\x80\xAF",
                                                   style.decimal == '.' ? "," : "."};
  const auto* separator = std::ranges::find_if(
      separators, [text](std::string_view candidate) { return text.starts_with(candidate); });
  const bool is_grouped = may_group && separator < separators.end() - (style.groups ? 0 : 1);
  if (!is_grouped && !has_typographic_minus) {
    return {};
  }
  while (is_grouped && text.starts_with(*separator)) {
    text.remove_prefix(separator->size());
    if (leading_digits(text) != 3) {
      return {};
    }
    plain += text.substr(0, 3);
    text.remove_prefix(3);
  }
  plain += text;
  Number number = read_plain(plain, style.decimal);
  number.is_grouped = is_grouped && separator == &separators.back();
  return number;
}

}  // namespace

NumberStyle number_style(char decimal, bool groups, const std::vector<std::string>& missing) {
  NumberStyle style{.decimal = decimal, .groups = groups};
  for (const std::string& spelling : missing) {
    const std::string& kept = style.missing.emplace_back(trimmed(spelling));
    if (const Number number = read_plain(kept, decimal); number.kind <= Kind::real) {
      style.missing_values.push_back(number.value);
    }
  }
  return style;
}

Number read_number(std::string_view text, const NumberStyle& style) {
  if (spells_missing(text, style)) {
    return missing_number;
  }
  Number number = read_plain(text, style.decimal);
  if (number.kind == Kind::text) {
    if (const bool is_true = is_word(text, "true"); is_true || is_word(text, "false")) {
      return {.kind = Kind::boolean, .value = is_true ? 1.0 : 0.0, .whole = is_true ? 1 : 0};
    }
    number = read_formatted(text, style);
  }
  // Neighbours of a large whole number have the same float64, and must be spelled as it is.
  const bool is_exact =
      number.kind == Kind::real || (number.kind == Kind::whole && std::abs(number.value) < 0x1p53);
  const auto& marks = style.missing_values;
  return is_exact && std::ranges::find(marks, number.value) != marks.end() ? missing_number
                                                                           : number;
}

bool is_ambiguous(std::string_view text) {
  const std::size_t mark = text.size() - 4;
  if (text.size() < 4 || (text[mark] != '.' && text[mark] != ',') ||
      text.find_first_of(".,") != mark) {
    return false;
  }
  return read_formatted(text, {.decimal = text[mark] == '.' ? ',' : '.', .groups = true})
      .is_grouped;
}

[[gnu::flatten]] bool read_bare_number(std::string_view cell, char decimal, double& value) {
  return parse_all(cell, decimal, value) == std::errc{} && !std::isnan(value);
}

}  // namespace gpuferry::detail::csv
