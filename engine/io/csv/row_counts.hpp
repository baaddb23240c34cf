#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>

#include "engine/core/notes.hpp"
#include "engine/io/csv/text_form.hpp"
#include "kernels/parse_text/rule.hpp"

namespace gpuferry::detail::csv {

/// What a pass over the whole text, or over a stretch of it, has found its lines to be. Every pass
/// that counts rows keeps one, so that no line goes or comes unseen.
struct RowCounts {
  /// So many of the last rows are searched for a total, which may have a footer below it.
  static constexpr std::size_t max_last_rows = csv::max_last_rows;

  /// Of the line that the scanner has just found.
  void count(Found found, const RowScanner& scanner, const TextForm& form) {
    if (found == Found::row) {
      last_rows[rows_with_value() % max_last_rows] = scanner.row_place();
      ++rows;
      trailing_rows = 0;
    }
    if (found != Found::row || scanner.has_quoted_breaks() || starts_like_total(scanner.row())) {
      count_unusual(found, scanner, form);
    }
  }

  /// Adds the stretch that follows, whose line 0 is `first_line`.
  void append(const RowCounts& next, std::int64_t first_line);

  /// At the end of the text. `open` gives the text of an entry of `last_rows`, and may end the one
  /// that it gave before. Throws if the table ends with a total.
  void finish(const TextForm& form, const std::function<ByteStream&(std::size_t)>& open,
              Notes& notes) const;

  [[nodiscard]] std::size_t rows_with_value() const {
    return static_cast<std::size_t>(rows - empty_rows);
  }
  [[nodiscard]] bool has_gaps() const { return empty_rows > trailing_rows; }

  std::int64_t rows = 0;           ///< With those that have no value.
  std::int64_t empty_rows = 0;     ///< With the trailing ones.
  std::int64_t trailing_rows = 0;  ///< Empty ones after the last value, which are left out.
  bool has_other_lines = false;    ///< Comments or blank lines.

  /// A ring of those that have a value, by their number among such rows.
  std::array<TextPlace, max_last_rows> last_rows{};

  // The first line of each kind.
  std::optional<std::int64_t> empty_line{};
  std::optional<std::int64_t> commented_row{};
  std::optional<std::int64_t> total_row{};    ///< Its first cell is "Total", wherever it stands.
  std::optional<std::int64_t> joined_rows{};  ///< Quotes make one row of lines that look like many.

 private:
  /// This is all that each row pays for the search of totals. It loads into the padding.
  static bool starts_like_total(std::string_view row) {
    constexpr std::uint32_t lower_case = 0x20202020;
    std::uint32_t letters = 0;
    std::memcpy(&letters, &row.front() + (row.starts_with('"') ? 1 : 0), sizeof letters);
    return (letters | lower_case) == std::bit_cast<std::uint32_t>(std::array{'t', 'o', 't', 'a'});
  }

  void count_unusual(Found found, const RowScanner& scanner, const TextForm& form);
};

}  // namespace gpuferry::detail::csv
