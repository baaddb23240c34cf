#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/parse_text/cell_text.hpp"  // IWYU pragma: export

// The rules for the value of one cell. The fast paths for short numbers, and the kernels,
// give the same results.

namespace gpuferry::detail::csv {

[[nodiscard]] constexpr bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

/// How a table writes its numbers.
struct NumberStyle {
  char decimal = '.';
  bool groups = false;    ///< The other mark may separate thousands.
  bool is_guess = false;  ///< The decimal mark is in doubt, so 1.234 is refused.

  /// Only numbers such as 1.234.567 show the marks, so 1.234 is refused in columns without them.
  bool groups_by_column = false;
  std::vector<std::string> missing{};

  /// Those of `missing` that are numbers, such as -999, which then match in any spelling.
  std::vector<double> missing_values{};
};

[[nodiscard]] NumberStyle number_style(char decimal, bool groups,
                                       const std::vector<std::string>& missing);

struct Number {
  /// A `long_whole` is one that int64 cannot hold. A `boolean` has the value 1 or 0.
  enum class Kind : std::uint8_t { whole, long_whole, real, missing, too_large, boolean, text };

  Kind kind = Kind::text;
  bool is_grouped = false;  ///< By the other mark.
  double value = 0;
  std::int64_t whole = 0;
  std::uint64_t natural = 0;  ///< Of a `long_whole` that uint64 holds. Else 0.

  [[nodiscard]] bool is_number() const { return kind <= Kind::real || kind == Kind::too_large; }
};

/// `text` is a cell without its quotes and padding, as it is for the next two.
[[nodiscard]] Number read_number(std::string_view text, const NumberStyle& style);

/// Whether the two decimal marks read it as different numbers, as they do 1.234.
[[nodiscard]] bool is_ambiguous(std::string_view text);

/// False unless the cell is a number within float64's range, and nothing else.
[[nodiscard]] bool read_bare_number(std::string_view cell, char decimal, double& value);

}  // namespace gpuferry::detail::csv
