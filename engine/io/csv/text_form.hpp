#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/io/csv/numbers.hpp"
#include "engine/io/csv/row_scanner.hpp"
#include "engine/io/table/passthrough.hpp"
#include "gpuferry/message.hpp"

namespace gpuferry::detail::csv {

/// What a column holds. A numeric one moves down this list as more of it is seen. Whole numbers
/// beyond both int64 and uint64 count as gaps do.
enum class ColumnKind : std::uint8_t { whole, unsigned_whole, whole_with_gaps, real, text };

/// What a numeric column holds at least, if it has this cell.
[[nodiscard]] constexpr ColumnKind kind_of(const Number& number) {
  const Number::Kind kind = number.kind;
  if (number.natural != 0) {
    return ColumnKind::unsigned_whole;
  }
  if (kind == Number::Kind::whole || kind == Number::Kind::boolean) {
    return ColumnKind::whole;
  }
  return kind == Number::Kind::missing || kind == Number::Kind::long_whole
             ? ColumnKind::whole_with_gaps
             : ColumnKind::real;
}

/// What is known of a column from the cells that have been seen.
struct Column {
  std::string name{};
  ColumnKind holds = ColumnKind::whole;
  bool is_blank = false;        ///< As in `Field`.
  bool needs_spelling = false;  ///< As in `Field`.
  bool is_boolean = false;      ///< It holds true and false.
  bool is_code = false;         ///< It has a whole number with a leading zero.
  bool is_long = false;         ///< It has a whole number beyond 2^53.
  bool has_millions = false;    ///< The sample has a number such as 1.234.567 in it.
  Message note{};               ///< Why it is text, if it may have been meant as numbers.
};

/// How a table is written, as its start shows. Every later row is checked against it.
struct TextForm {
  std::string name{};
  Dialect dialect{};
  NumberStyle numbers{};
  std::vector<Column> columns{};
  TextPlace table{};            ///< Below the titles.
  TextPlace data{};             ///< Below the header.
  std::int64_t first_line = 0;  ///< Of the first row with a value.
  double usual_row_bytes = 1;   ///< The mean of the first rows.

  bool drops_empty_rows = false;
  bool blank_is_row = false;    ///< As it is in a table of one column.
  bool has_hash_cells = false;  ///< Rows start with "#", so a comment starts with "# ".

  /// The decimal mark that goes with the delimiter, unless a column has nothing but numbers such as
  /// 1.234. Once numbers show this mark, the other one separates thousands.
  std::optional<char> usual_decimal{};
  Message doubt{};  ///< Why the decimal mark is in doubt, if other files are the cause.
  std::vector<Message> notes{};  ///< What was assumed.

  /// Of a line that starts with "#", and has been split into cells.
  [[nodiscard]] bool is_comment(const RowScanner& scanner) const;

  /// Whether such a line has a cell for each column, and a number in a numeric one.
  [[nodiscard]] bool resembles_row(const RowScanner& scanner) const;

  /// Whether the scanner's row has a cell for each column, and nothing after them.
  [[nodiscard]] bool fits(const RowScanner& scanner) const {
    return scanner.cells() == columns.size() ||
           (scanner.cells() > columns.size() && scanner.used_cells() <= columns.size());
  }

  void require_width(const RowScanner& scanner) const {
    if (!fits(scanner)) {
      throw_bad_width(scanner);
    }
  }

  /// For a cell of the scanner's row that cannot be stored as a number.
  [[noreturn]] void throw_bad_cell(const RowScanner& scanner, std::size_t column) const;

  [[noreturn]] void throw_at(std::int64_t line, const Message& fault) const;
  [[noreturn]] void throw_at(const RowScanner& scanner, std::size_t column,
                             const Message& fault) const;

  /// The options that would read the row's quotes in another way, after a space.
  [[nodiscard]] Message advice_on_quotes(std::string_view row) const;

 private:
  [[noreturn]] void throw_bad_width(const RowScanner& scanner) const;
  [[nodiscard]] Message fault_of_text(std::string_view content) const;
  [[nodiscard]] Message advice_on_layout(const RowScanner& scanner) const;
};

}  // namespace gpuferry::detail::csv
