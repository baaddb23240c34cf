#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <ranges>
#include <set>
#include <span>
#include <tuple>

#include "engine/core/compose.hpp"
#include "engine/io/csv/cells.hpp"
#include "engine/io/csv/dialect/sample.hpp"
#include "gpuferry/error.hpp"

// What cuts the first lines of a text into cells, and which of them are titles, header and rows.

namespace gpuferry::detail::csv {
namespace {

struct Line {
  TextPlace place;
  TextPlace next;
  std::unique_ptr<char[]> text{};  ///< The cells borrow it.
  std::vector<SampledCell> cells{};
  std::size_t used = 0;  ///< The cells up to the last that is not empty.
  std::size_t filled = 0;
  std::vector<double> numbers{};
  bool is_whole = true;  ///< Each of its numbers.

  std::optional<TextPlace> comment{};  ///< The last one since the line before.
  TextPlace start{};  ///< Above it may be more rows: empty ones, or such as "#ff0000,2".
};

using Lines = std::span<const Line>;

Line read_line(const Sample& sample, const RowScanner& scanner) {
  Line line{.place = scanner.row_place(), .next = scanner.place(), .used = scanner.used_cells()};
  const std::string_view row = scanner.row();
  line.text = std::make_unique_for_overwrite<char[]>(row.size() + text_padding);
  std::copy_n(row.data(), row.size() + text_padding, line.text.get());
  line.cells.reserve(scanner.cells());
  line.numbers.reserve(scanner.cells());
  for (std::size_t column = 0; column < scanner.cells(); ++column) {
    const std::string_view written(&line.text[scanner.starts()[column]],
                                   scanner.cell(column).size());
    const SampledCell& cell = line.cells.emplace_back(sample.classify_in_row(written));
    line.filled += cell.text.empty() ? 0U : 1U;
    if (cell.is_number) {
      line.numbers.push_back(cell.value());
      line.is_whole &= cell.is_whole();
    }
  }
  return line;
}

/// The share of the lines' numbers that pass the test. NaN if they have none.
double share_of_numbers(Lines lines, const std::function<bool(const SampledCell&)>& test) {
  auto numbers = lines | std::views::transform(&Line::cells) | std::views::join |
                 std::views::filter(&SampledCell::is_number);
  return static_cast<double>(std::ranges::count_if(numbers, test)) /
         static_cast<double>(std::ranges::distance(numbers));
}

bool has_numbers(const Line& line) { return !line.numbers.empty(); }

/// The first lines that have a value and are no comments, as one delimiter splits them.
struct Head {
  char delimiter = ',';
  std::vector<Line> lines{};
  std::size_t width = 1;  ///< Of the lines that hold most of the cells.
  std::size_t used = 0;   ///< Of that width.

  [[nodiscard]] bool fits(const Line& line) const {
    return line.used <= width && line.cells.size() >= used;
  }

  /// Whether a column has a number, and no text from there on.
  [[nodiscard]] bool is_numeric(std::size_t column) const {
    const auto has = [&](bool SampledCell::* kind) {
      return [=, this](const Line& it) {
        return column < it.used && fits(it) && it.cells[column].*kind;
      };
    };
    const auto first = std::ranges::find_if(lines, has(&SampledCell::is_number));
    return first != lines.end() && std::none_of(first, lines.end(), has(&SampledCell::is_text));
  }

  /// The first numeric column in which the line has a name.
  [[nodiscard]] std::optional<std::size_t> named_column(const Line& line) const {
    for (std::size_t column = 0; column < line.used; ++column) {
      if (line.cells[column].is_name() && is_numeric(column)) {
        return column;
      }
    }
    return std::nullopt;
  }
};

/// It stops at a fault, which may only mean that this is the wrong delimiter. Lines that start with
/// "#" and have a number count only where the table has no other rows.
Head read_head(Sample& sample, TextForm& form, char delimiter, bool takes_hashes = false) {
  form.dialect.syntax.delimiter = delimiter;
  Head head{delimiter};
  std::vector<Line>& lines = head.lines;
  RowScanner& scanner = sample.scan(form.table);
  std::map<std::size_t, std::size_t> cells_by_width;
  std::optional<TextPlace> comment;
  std::optional<TextPlace> start = form.table;
  std::size_t hash_bytes = 0;
  while (lines.size() < 100 && hash_bytes < 1 << 20 &&
         (lines.size() < 2 || lines.back().place.offset - lines[0].place.offset < 32 << 10)) {
    const Found found = scanner.next(Want::cells);
    if (found == Found::too_wide && delimiter != ' ') {
      scanner.throw_fault(found);
    }
    if (found >= Found::end) {
      break;
    }
    Line line = found == Found::row ? read_line(sample, scanner) : Line{};
    const bool may_be_row = has_numbers(line) || (line.used > 0 && !line.cells[0].is_text);
    if (scanner.row().starts_with('#') && !(takes_hashes && may_be_row)) {
      comment = scanner.row_place();
      start = may_be_row ? std::optional(start.value_or(line.place)) : std::nullopt;
      hash_bytes += may_be_row ? scanner.row().size() : 0;
    } else if (found == Found::row) {
      line.comment = std::exchange(comment, {});
      line.start = std::exchange(start, {}).value_or(line.place);
      const std::size_t width = lines.emplace_back(std::move(line)).cells.size();
      head.width =
          (cells_by_width[width] += width) > cells_by_width[head.width] ? width : head.width;
    }
  }
  for (const Line& line : lines) {
    head.used = std::max(head.used, line.cells.size() == head.width ? line.used : 0);
  }
  if (hash_bytes > 0 && std::ranges::none_of(lines, has_numbers)) {
    return read_head(sample, form, delimiter, true);
  }
  return head;
}

/// The share of lines that have the usual width, raised by the share of numbers in them.
double score_of(const Head& head) {
  double even = 0;
  double numbers = 0;
  double filled = 0;
  for (const Line& line : head.lines) {
    if (line.cells.size() == head.width) {
      ++even;
      numbers += static_cast<double>(line.numbers.size());
      filled += static_cast<double>(line.filled);
    }
  }
  // Spaces stand in all sorts of text, so they must split numbers off, and do clearly better.
  const bool is_spaced = head.delimiter == ' ';
  if (head.width == 1 ||
      (is_spaced && (numbers == 0 || (even == 1 && !head.fits(head.lines.back()))))) {
    return 0;
  }
  return even / static_cast<double>(head.lines.size()) *
         (numbers == 0 ? 0.5 : 1 + (numbers / filled)) * (is_spaced ? 0.9 : 1);
}

Head guess_delimiter(Sample& sample, const TextOptions& options, TextForm& form) {
  RowScanner& scanner = sample.scan(form.table);
  while (scanner.next(Want::line) == Found::row && scanner.row().find_first_not_of('#') != 0) {
  }
  const std::string text(sample.text(scanner.row_place().offset, 64 << 10));
  // With decimal commas, commas can delimit only where numbers are in quotes.
  const bool bars_commas = options.decimal == ',' && text.find('"') == std::string::npos;
  Head best;
  std::optional<char> headed;  // It gives a header, and rows that are all as wide.
  for (const char candidate : {'\t', ';', '|', ',', ' '}) {
    if (text.find(candidate) == std::string::npos || (candidate == ',' && bars_commas)) {
      continue;
    }
    Head head = read_head(sample, form, candidate);
    const auto is_even = [&](const Line& it) { return it.cells.size() == head.width; };
    if (!headed && candidate != ' ' && head.width > 1 && head.lines.size() > 1 &&
        std::ranges::all_of(head.lines, is_even) && !has_numbers(head.lines[0])) {
      headed = candidate;
    }
    if (score_of(head) > score_of(best)) {
      best = std::move(head);
    }
  }
  if (best.lines.empty()) {
    return read_head(sample, form, bars_commas ? ';' : ',');
  }
  // Lists in a cell make their separator look like the delimiter, and the header like a title.
  if (!headed || best.lines[0].cells.size() == best.width) {
    return best;
  }
  if (best.delimiter == ' ' || best.delimiter == '|' || headed != ',') {
    return read_head(sample, form, *headed);
  }
  form.throw_at(best.lines[0].place.line,
                compose("this is a header if \",\" is the delimiter, and a title if {} is.\n"
                        "Say which it is with {}.",
                        shown({&best.delimiter, 1}), option("TextOptions::delimiter")));
}

bool is_title_of(const Head& head, const Line& line, const Line& header) {
  const bool is_shorter = line.filled < header.filled && (!has_numbers(line) || line.filled <= 2);
  // A line that names what the one below it does not is the upper half of the header.
  const bool is_upper_half = line.filled > 1 && line.next.line == header.place.line &&
                             header.cells[0].text.empty() && !line.cells[0].text.empty();
  return head.fits(line) ? !line.cells[0].is_number && is_shorter && !is_upper_half
                         : !line.cells[0].is_number || line.filled == 1;
}

/// The line without numbers that names a numeric column, and has only titles above it. One that
/// leaves names out counts only if no fuller one follows, as it may name groups of columns.
const Line* find_header(const Head& head, Lines lines) {
  const bool is_all_text = std::ranges::none_of(
      std::views::iota(0UL, head.used), [&](std::size_t it) { return head.is_numeric(it); });
  const Line* header = nullptr;
  for (const Line& line : lines) {
    const auto is_title = [&](const Line& it) { return is_title_of(head, it, line); };
    if (!head.fits(line) || has_numbers(line) || !std::all_of(lines.data(), &line, is_title)) {
      continue;
    }
    // An index has no name, and may be the only numeric column.
    const bool has_index = head.used > 1 && line.cells[0].text.empty();
    const bool has_names =
        head.named_column(line) ||
        (has_index && head.lines.back().cells[0].is_whole() &&
         std::ranges::count_if(line.cells, &SampledCell::is_name) + 1 == std::ssize(line.cells));
    if (line.filled + (has_index ? 1 : 0) >= head.used && (has_names || is_all_text)) {
      return &line;
    }
    header = has_names && line.filled > 1 ? &line : header;
  }
  return header;
}

/// Throws if the lines above a header are a table of their own. More than a title gets a note.
void check_titles(Lines titles, const Line& header, TextForm& form) {
  for (const Line& first : titles) {
    const Lines rows(&first + 1, std::find_if(&first + 1, &header, [&](const Line& it) {
      return it.cells.size() != first.cells.size() || !has_numbers(it);
    }));
    // An export's details are pairs such as "Rows,2", which mostly end with a blank line.
    if (rows.size() > 2 && !has_numbers(first) &&
        (rows[0].filled > 2 || rows.back().next.line == header.place.line)) {
      form.throw_at(header.place.line,
                    compose("a header stands below another table, which starts in line {}.\nSave "
                            "each in a file of its own. If those lines are no data, use {}.",
                            first.place.line, option("TextOptions::skip_rows")));
    }
  }
  if (std::ranges::count_if(titles, [](const Line& it) { return it.filled > 1; }) > 1) {
    form.notes.push_back(compose(
        "{}: left out the lines above the header in line {}. Confirm that with {}.", form.name,
        header.place.line, option("TextOptions::skip_rows", header.place.line - 1)));
  }
}

/// Whether the numbers go `first`, `first + step` and so on.
bool is_series(std::span<const double> numbers, double first, double step) {
  double count = 0;
  return step != 0 && std::ranges::all_of(numbers, [&](double it) {
           return std::abs(((it - first) / step) - count++) < 1e-6;
         });
}

bool rises(const Line& line) {
  return line.numbers.size() > 2 &&
         std::ranges::adjacent_find(line.numbers, std::greater_equal()) == line.numbers.end();
}

/// A few numbers often rise by chance, but seldom in equal steps.
bool rises_plainly(const Line& line) {
  const std::vector<double>& numbers = line.numbers;
  return rises(line) && (numbers.size() > (line.is_whole ? 4U : 6U) ||
                         is_series(numbers, numbers[0], numbers[1] - numbers[0]));
}

enum class AreNames : std::uint8_t { no, perhaps, probably };

/// Whether the numbers of the first line are names, by how they stand out from those below.
AreNames are_numbers_names(const Line& first, Lines below) {
  const std::vector<double>& numbers = first.numbers;
  const std::size_t count = numbers.size();
  const double wholes = share_of_numbers(below, &SampledCell::is_whole);
  if (std::isnan(wholes)) {
    return AreNames::no;
  }
  // pandas names columns 0, 1, 2. But a table may go on counting, and a graph start with edge 0,1.
  if (first.is_whole && is_series(numbers, 0, 1) && (count > 1 || first.filled == 1)) {
    std::vector<double> all = numbers;
    for (const Line& line : below) {
      all.insert(all.end(), line.numbers.begin(), line.numbers.end());
    }
    if (all.size() > 2 && is_series(all, 0, all[1])) {
      return AreNames::no;
    }
    const bool is_graph = count == 2 && wholes == 1 &&
                          share_of_numbers(below, [](auto& it) { return it.value() <= 1; }) > 0;
    return is_graph ? AreNames::perhaps : AreNames::probably;
  }
  const auto is_year = [](const SampledCell& it) { return std::abs(it.value() - 2000) <= 200; };
  const double years = share_of_numbers(below, is_year);
  const bool are_distinct = std::set(numbers.begin(), numbers.end()).size() == count;
  if (first.is_whole && are_distinct && share_of_numbers({&first, 1}, is_year) == 1 &&
      (count > 1 ? years < 1 : years == 0)) {
    return AreNames::probably;
  }
  const auto is_small = [min = std::ranges::min(numbers)](auto& it) {
    return 2 * std::abs(it.value()) < min;
  };
  const std::array signs{
      first.is_whole && are_distinct && wholes < 0.5, share_of_numbers(below, is_small) == 1,
      rises_plainly(first) && 4 * std::ranges::count_if(below, rises_plainly) < std::ssize(below)};
  const auto found = static_cast<std::size_t>(std::ranges::count(signs, true));
  // A label in the corner adds to any sign. The more numbers there are, the less can one be chance.
  const std::size_t weight = found + (found > 0 && !first.cells[0].is_number ? 1 : 0);
  if (weight * count >= 6) {
    return AreNames::probably;
  }
  const bool rises_beside_text = first.filled > count && first.is_whole && rises(first) &&
                                 2 * std::ranges::count_if(below, rises) <= std::ssize(below);
  return weight > 1 || rises_beside_text ? AreNames::perhaps : AreNames::no;
}

/// Whether the first line is a header after all. Throws if it may as well be one as not.
bool is_odd_header(const Head& head, const Line& first, Lines below, TextForm& form) {
  if (!has_numbers(first)) {
    return head.fits(first) ? head.named_column(first).has_value()
                            : std::ranges::any_of(first.cells, &SampledCell::is_name);
  }
  const auto is_quoted = [](auto& it) { return it.is_quoted && it.text.find(',') == it.text.npos; };
  // Above an index, pandas leaves the first name empty.
  const bool has_corner = first.cells[0].text.empty() && first.filled + 1 == head.used;
  const bool has_index =
      has_corner && !below.empty() &&
      (below[0].cells[0].is_text || below.back().cells[0].text == std::to_string(below.size() - 1));
  if ((share_of_numbers({&first, 1}, is_quoted) == 1 &&
       share_of_numbers(below, &SampledCell::is_quoted) == 0) ||
      (has_corner && is_series(first.numbers, 0, 1) && first.numbers.size() == first.filled &&
       (first.used > 2 || has_index))) {
    return true;
  }
  const AreNames are_names = has_index ? AreNames::probably : are_numbers_names(first, below);
  const Message advice = compose("Say which they are with {} or {}.", flag("TextOptions::header"),
                                 flag("TextOptions::header", false));
  if (are_names == AreNames::probably) {
    form.throw_at(
        first.place.line,
        compose("these numbers are unlike those below, so they may be the columns' names.\n{}",
                advice));
  }
  if (are_names == AreNames::perhaps) {
    form.notes.push_back(compose(
        "{}, line {}: these numbers count as data, though they may be the columns' names. {}",
        form.name, first.place.line, advice));
  }
  return false;
}

/// Throws if the first row goes on with the header, as "mm,kg" and ",2020,2021" do.
void require_one_header(Sample& sample, const Head& head, Lines rows, const TextOptions& options,
                        const TextForm& form) {
  const Line& first = rows[0];
  if (!has_numbers(first) && std::ranges::any_of(rows | std::views::take(8), has_numbers)) {
    RowScanner& scanner = sample.scan(first.place);
    if (const auto column = head.named_column(first);
        column && scanner.next(Want::cells) == Found::row && form.fits(scanner)) {
      form.throw_bad_cell(scanner, *column);
    }
  } else if (!options.header && rows.size() > 1 && first.numbers.size() > 1 &&
             first.cells[0].text.empty() && !rows[1].cells[0].text.empty() &&
             are_numbers_names(first, rows.subspan(1)) == AreNames::probably) {
    form.throw_at(first.place.line,
                  compose("these numbers may be a second header.\nJoin the two headers or, if "
                          "this line is data, use {}.",
                          flag("TextOptions::header")));
  }
}

/// As R writes it: one cell short, above rows that each start with text.
bool is_above_row_names(const Head& head, const Line& first, Lines below) {
  const auto is_name = [](const SampledCell& cell) { return cell.is_text || cell.is_quoted; };
  const auto is_named = [&](auto& it) {
    return it.cells.size() == head.width && is_name(it.cells[0]);
  };
  return !below.empty() && first.cells.size() + 1 == head.used &&
         std::ranges::all_of(first.cells, is_name) && std::ranges::all_of(below, is_named);
}

/// Where the names start in a comment that is the header, as numpy.savetxt writes it.
std::optional<TextPlace> names_in_comment(Sample& sample, const Head& head, TextPlace comment) {
  const std::string_view text = sample.text(comment.offset, 64);
  const std::size_t mark = std::min(text.find_first_not_of("# "), text.size());
  // In "#,name" the mark is a name itself.
  comment.offset +=
      mark < text.size() && text[mark] != head.delimiter ? std::ssize(text.substr(0, mark)) : 0;
  RowScanner& scanner = sample.scan(comment);
  if (scanner.next(Want::cells) != Found::row || scanner.has_quoted_breaks()) {
    return std::nullopt;
  }
  const Line line = read_line(sample, scanner);
  const bool has_names = !has_numbers(line) && line.filled >= head.used && line.cells[0].is_name();
  return head.fits(line) && has_names ? std::optional(comment) : std::nullopt;
}

/// Takes the width and the line ends from the line at `place`, and the names if it is the header.
void start_table(Sample& sample, TextPlace table, TextPlace place, TextForm& form) {
  form.table = table;
  Dialect& dialect = form.dialect;
  RowScanner& scanner = sample.scan(place);
  std::ignore = scanner.next_row(Want::cells);
  dialect.line_end = scanner.line_end().empty() ? "\n" : scanner.line_end();
  form.columns.resize(scanner.cells());
  dialect.quotes_names = dialect.has_header;
  for (std::size_t column = 0; dialect.has_header && column < scanner.cells(); ++column) {
    std::string name;
    append_text(name, scanner.cell(column), dialect.syntax);
    form.columns[column].name = trimmed(name);
    dialect.quotes_names &= is_quoted(scanner.cell(column), dialect.syntax) || name.empty();
  }
  form.data = dialect.has_header ? scanner.place() : form.table;
  // Python's csv module on Windows ends each line twice.
  form.blank_is_row = scanner.cells() == 1 && (dialect.line_end != "\r" ||
                                               sample.text(scanner.place().offset, 2) != "\r\n");
}

}  // namespace

void guess_layout(Sample& sample, const TextOptions& options, TextForm& form) {
  const Head head = options.delimiter ? read_head(sample, form, *options.delimiter)
                                      : guess_delimiter(sample, options, form);
  form.dialect.syntax.delimiter = head.delimiter;
  if (head.lines.empty()) {
    std::ignore = sample.scan(form.table).next_row(Want::cells);
    throw Error(ErrorKind::data,
                options.skip_rows > 0
                    ? compose("{} has no rows below line {}. Lower {}.", form.name,
                              *options.skip_rows, option("TextOptions::skip_rows"))
                    : compose("{} is empty. Check the program that wrote it.", form.name));
  }
  const Lines all = head.lines;
  // Where no line is plainly a header, only text in a line of its own is a title.
  const Line& first = *std::find_if_not(all.begin(), all.end() - 1, [&](const Line& it) {
    return !options.skip_rows && head.used > 2 && it.filled == 1 && it.cells[0].is_text &&
           (it.cells.size() == 1 || options.header == true);
  });
  const Lines below(&first + 1, &all.back() + 1);
  const bool may_have_header = options.header.value_or(true);
  const Line* header =
      may_have_header ? find_header(head, options.skip_rows ? all.first(1) : all) : nullptr;
  if (header != nullptr) {
    check_titles({all.data(), header}, *header, form);
    start_table(sample, header->place, header->place, form);
  } else if (may_have_header && is_above_row_names(head, first, below)) {
    start_table(sample, first.place, first.place, form);
    form.columns.insert(form.columns.begin(), {.holds = ColumnKind::text});
    form.blank_is_row = false;
  } else if (const auto names = may_have_header && first.comment
                                    ? names_in_comment(sample, head, *first.comment)
                                    : std::nullopt) {
    start_table(sample, first.comment.value_or(first.place), *names, form);
    // "# of items" is a spreadsheet's name for a count.
    form.columns[0].name.insert(0, form.columns[0].name.starts_with("of ") ? "# " : "");
    form.blank_is_row = false;
  } else if (options.header ? *options.header : is_odd_header(head, first, below, form)) {
    start_table(sample, first.place, first.place, form);
  } else {
    form.dialect.has_header = false;
    start_table(sample, first.start, first.place, form);
  }
  const auto is_row = [&](const Line& it) {
    return it.next.offset > form.data.offset && it.used > 0;
  };
  if (const Lines rows(std::ranges::find_if(all, is_row), all.end()); !rows.empty()) {
    form.first_line = rows[0].place.line;
    if (form.dialect.has_header) {
      require_one_header(sample, head, rows, options, form);
    }
  }
}

}  // namespace gpuferry::detail::csv
