#include "engine/io/csv/row_counts.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "engine/core/compose.hpp"
#include "engine/io/csv/cells.hpp"

namespace gpuferry::detail::csv {
namespace {

/// Whether its first and last lines would be whole rows if quotes meant nothing.
bool has_rows_in_quotes(std::string_view row, const TextForm& form) {
  const auto is_whole = [&form](std::string_view line) {
    return std::ranges::count(line, form.dialect.syntax.delimiter) + 1 >= std::ssize(form.columns);
  };
  return is_whole(row.substr(0, row.find_first_of("\r\n"))) &&
         is_whole(row.substr(row.find_last_of("\r\n")));
}

bool is_total_row(std::string_view row, const TextForm& form) {
  const Syntax& syntax = form.dialect.syntax;
  const std::string_view label = content_of(row.substr(0, row.find(syntax.delimiter)), syntax);
  return (is_word(label, "total") || is_word(label, "total:")) &&
         std::ranges::count(form.numbers.missing, label) == 0;
}

void record_total(const TextForm& form, std::int64_t line, std::string_view label, Notes& notes) {
  notes.record("total", compose("{}, line {}: the row is labelled {}, and counts as data. "
                                "Remove it if it sums up the others.",
                                form.name, line, label));
}

struct TotalLabel {
  std::string_view text{};  ///< Empty if the row has none.
  bool is_plain = false;    ///< The row starts with a word such as "Total:", and no more.
};

TotalLabel find_total_label(const RowScanner& scanner, const TextForm& form) {
  static constexpr std::array totals{
      "total",  "totals", "grand total", "subtotal",    "total result",   "total general",
      "sum",    "sums",   "summe",       "gesamtsumme", "gesamtergebnis", "total général",
      "gesamt", "totale", "totaal",      "Итого",       "合计",           "合計"};
  static constexpr std::array summaries{"all", "overall", "average", "mean"};
  const auto is_among = [](std::string_view word, const auto& words) {
    return std::ranges::any_of(words, [word](const char* it) { return is_word(word, it); });
  };
  bool is_first = true;
  for (std::size_t column = 0; column < scanner.cells(); ++column) {
    const std::string_view label = scanner.content(column);
    const std::string_view words = trimmed(label.substr(0, label.find_last_not_of(':') + 1));
    if (std::ranges::count(form.numbers.missing, label) > 0) {
      break;
    }
    // No label starts as a number does, and a wide table has thousands of those.
    if (!label.empty() && label[0] > ' ' && label[0] <= '9') {
      is_first = false;
      continue;
    }
    if (is_first && is_among(words, totals)) {
      return {label, true};
    }
    if (is_among(words.substr(0, words.find(' ')), totals) ||
        (is_first && is_among(words, summaries))) {
      return {label};
    }
    is_first = is_first && label.empty();
  }
  return {};
}

std::size_t count_numbers(const RowScanner& scanner, const TextForm& form) {
  std::size_t count = 0;
  for (std::size_t column = 0; column < std::min(scanner.cells(), form.columns.size()); ++column) {
    const bool is_number = form.columns[column].holds != ColumnKind::text &&
                           read_number(scanner.content(column), form.numbers).is_number();
    count += is_number ? 1U : 0U;
  }
  return count;
}

/// Throws for a plain total that has only a footer below it: rows with fewer numbers, and other
/// summaries. A less plain label there gets a note, as does a plain one above ordinary rows.
void check_for_totals(const RowCounts& counts, const TextForm& form,
                      const std::function<ByteStream&(std::size_t)>& open, Notes& notes) {
  RowScanner scanner(form, 4 << 10);
  const std::size_t rows = counts.rows_with_value();
  const auto try_read = [&](std::size_t back) {
    const std::size_t entry = (rows - back) % RowCounts::max_last_rows;
    scanner.start(open(entry), counts.last_rows[entry]);
    return scanner.next(Want::cells) == Found::row;
  };
  // Rows above the topmost label do not matter.
  std::size_t top = std::min(rows, RowCounts::max_last_rows);
  while (top > 0 && (!try_read(top) || find_total_label(scanner, form).text.empty())) {
    --top;
  }
  std::size_t numbers_below = 0;  // In the fullest row without a label.
  for (std::size_t back = 1; back <= top; ++back) {
    if (!try_read(back)) {
      continue;
    }
    const std::int64_t line = scanner.row_place().line;
    const TotalLabel label = find_total_label(scanner, form);
    const std::size_t numbers = count_numbers(scanner, form);
    const bool ends_table = numbers_below == 0 || numbers_below < numbers;
    if (label.text.empty()) {
      numbers_below = std::max(numbers_below, numbers);
    } else if (label.is_plain && ends_table) {
      form.throw_at(line, compose("the row is labelled as a total, and would count as data.\n"
                                  "Remove it. Only if it is an ordinary row and no total, use {}.",
                                  option("TextOptions::na", list_value(label.text))));
    } else if (label.is_plain || ends_table) {
      record_total(form, line, shown(label.text), notes);
    }
  }
}

std::string rows_without_value(std::int64_t count) {
  return fmt::format("{} {} with no value", count, count == 1 ? "row" : "rows");
}

}  // namespace

void RowCounts::count_unusual(Found found, const RowScanner& scanner, const TextForm& form) {
  const std::int64_t line = scanner.row_place().line;
  if (found == Found::empty) {
    ++rows;
    ++empty_rows;
    ++trailing_rows;
    empty_line = empty_line.value_or(line);
  } else if (found == Found::row && scanner.has_quoted_breaks() && !joined_rows &&
             has_rows_in_quotes(scanner.row(), form)) {
    joined_rows = line;
  } else if (found == Found::comment && !commented_row && form.resembles_row(scanner)) {
    commented_row = line;
  }
  if (found == Found::row && !total_row && is_total_row(scanner.row(), form)) {
    total_row = line;
  }
  has_other_lines = has_other_lines || found == Found::blank || found == Found::comment;
}

void RowCounts::append(const RowCounts& next, std::int64_t first_line) {
  if (next.rows > next.empty_rows) {
    trailing_rows = 0;
  }
  const std::size_t added = next.rows_with_value();
  for (std::size_t row = added - std::min(added, max_last_rows); row < added; ++row) {
    const TextPlace& place = next.last_rows[row % max_last_rows];
    last_rows[(rows_with_value() + row) % max_last_rows] = {place.offset, first_line + place.line};
  }
  rows += next.rows;
  empty_rows += next.empty_rows;
  trailing_rows += next.trailing_rows;
  has_other_lines = has_other_lines || next.has_other_lines;
  for (const auto line : {&RowCounts::empty_line, &RowCounts::commented_row, &RowCounts::total_row,
                          &RowCounts::joined_rows}) {
    if (const std::optional<std::int64_t>& found = next.*line; found && !(this->*line)) {
      this->*line = first_line + *found;
    }
  }
}

void RowCounts::finish(const TextForm& form, const std::function<ByteStream&(std::size_t)>& open,
                       Notes& notes) const {
  check_for_totals(*this, form, open, notes);
  if (total_row) {
    record_total(form, *total_row, "as a total", notes);
  }
  if (empty_line && has_gaps()) {
    notes.record("empty rows",
                 compose("{}, line {}: kept {} as missing values. Leave such rows out with {}.",
                         form.name, *empty_line, rows_without_value(empty_rows - trailing_rows),
                         flag("TextOptions::drop_empty_rows")));
  }
  if (trailing_rows > 0) {
    notes.record("last rows", compose("{}: left out {} at the end.", form.name,
                                      rows_without_value(trailing_rows)));
  }
  if (commented_row) {
    notes.record("comment", compose("{}, line {}: skipped as a comment, though it looks like a "
                                    "row. Quote its first cell if it is one.",
                                    form.name, *commented_row));
  }
  if (joined_rows) {
    notes.record("quotes", compose("{}, line {}: a quote makes one row of several lines that each "
                                   "look like a row. If the file quotes nothing, use {}.",
                                   form.name, *joined_rows, flag("TextOptions::no_quotes")));
  }
}

}  // namespace gpuferry::detail::csv
