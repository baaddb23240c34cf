#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "kernels/parse_text/plain_number.hpp"

namespace gpuferry::detail::csv {

/// A kernel is unsure of a longer cell in a column that it reads.
inline constexpr int max_cell_bytes = 64;

/// A survey finds where so many of a table's last rows start.
inline constexpr std::size_t max_last_rows = 8;

/// The further spellings of a missing value that a user has given.
struct MissingMarks {
  static constexpr int max_count = 8;
  static constexpr int max_bytes = 23;

  struct Spelling {
    char text[max_bytes];
    std::uint8_t size;
  };

  int spelling_count = 0;
  int value_count = 0;
  Spelling spellings[max_count]{};
  double values[max_count]{};  ///< Those that are numbers, which match in any spelling.

  [[nodiscard]] GPUFERRY_HOST_DEVICE bool has_spelling(std::string_view content) const {
    for (int index = 0; index < spelling_count; ++index) {
      bool is_same = spellings[index].size == content.size();
      for (std::size_t at = 0; is_same && at < content.size(); ++at) {
        is_same = spellings[index].text[at] == content[at];
      }
      if (is_same) {
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] GPUFERRY_HOST_DEVICE bool has_value(std::uint64_t bits) const {
    double value = 0;
    std::memcpy(&value, &bits, sizeof value);
    for (int index = 0; index < value_count; ++index) {
      if (values[index] == value) {
        return true;
      }
    }
    return false;
  }
};

/// How a table is written, as far as kernels need it.
struct TableRule {
  char delimiter = ',';
  bool has_quotes = true;
  char escape = '"';
  char decimal = '.';
  bool refuses_ambiguous = false;  ///< A number such as 1.234 may be refused as ambiguous.
  std::uint32_t columns = 0;
  std::uint32_t max_cells = 0;  ///< In a row, with the empty ones after its columns.
  MissingMarks missing{};
};

/// What is known of a column's cells before the kernels run.
enum class ColumnClass : std::uint8_t {
  skipped,
  integers,
  codes,     ///< Integers, of which some have leading zeros.
  naturals,  ///< Integers, of which some are beyond int64.
  reals,
};

/// What kernels do with the cells of one column.
struct ColumnRule {
  static constexpr std::uint32_t not_stored = ~std::uint32_t{0};

  std::uint32_t offset = not_stored;  ///< In a record.
  ColumnClass known = ColumnClass::skipped;
  bool stores_integer = false;
};

/// What a survey finds in the rows that start within one stretch of bytes.
struct StretchFindings {
  enum Flag : std::uint32_t {
    unsure = 1U << 0U,
    rounds_integer = 1U << 1U,  ///< A column of integers has one that float64 does not hold.

    // A row's line that ends in quotes, and one that starts there, with delimiters for every
    // column. Both together are what the note on quotes that join rows is about.
    full_first_line = 1U << 2U,
    full_last_line = 1U << 3U,
  };

  // Of its first row. Rows count on from the tables that were surveyed before.
  std::int64_t offset = -1;  ///< Stays so where no row starts.
  std::int64_t row = 0;
  std::int64_t line = 0;
  std::uint32_t flags = 0;
};

/// The first stretches in which a column of integers has other cells.
struct ColumnFindings {
  static constexpr std::uint32_t never = 1U << 24U;  ///< More than a text has.

  std::uint32_t first_gap = never;
  std::uint32_t first_real = never;
};

/// A cell's value, if the host's parser would take it without learning more of its column than
/// `ColumnFindings` tells.
GPUFERRY_HOST_DEVICE PlainNumber read_cell(std::string_view cell, const TableRule& table,
                                           ColumnClass known, const std::uint64_t* powers) {
  using Kind = PlainNumber::Kind;
  constexpr std::uint64_t sign_bit = std::uint64_t{1} << 63U;
  const std::string_view content = content_of(cell, table.has_quotes);
  if (table.missing.has_spelling(content)) {
    return missing_value();
  }
  const PlainNumber number = read_plain_number(content, table.decimal, powers);
  if (number.kind >= Kind::missing) {
    return number;
  }
  if (table.refuses_ambiguous && content.size() >= 4 &&
      content[content.size() - 4] == table.decimal) {
    return {};
  }
  const bool is_whole = number.kind == Kind::whole;
  if (table.missing.has_value(number.bits)) {
    // Neighbours of a long integer have the same float64.
    return is_whole && (number.magnitude >> 53U) != 0 ? PlainNumber{} : missing_value();
  }
  if (!is_whole || known == ColumnClass::reals) {
    return number;
  }
  const bool fits = known == ColumnClass::naturals
                        ? !number.is_negative
                        : number.magnitude < sign_bit + (number.is_negative ? 1 : 0);
  return fits && (known == ColumnClass::codes || !has_leading_zero(content)) ? number
                                                                             : PlainNumber{};
}

/// Whether a whole number has more digits than float64, or is beyond int64.
GPUFERRY_HOST_DEVICE bool may_round(std::uint64_t magnitude) {
  const int spare = (magnitude >> 53U) == 0 ? 0 : 11 - leading_zeros(magnitude);
  return spare == 11 || (magnitude & ((std::uint64_t{1} << spare) - 1)) != 0;
}

}  // namespace gpuferry::detail::csv
