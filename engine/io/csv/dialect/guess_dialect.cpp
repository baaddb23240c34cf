#include "engine/io/csv/dialect/guess_dialect.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <numeric>
#include <ranges>

#include "engine/core/compose.hpp"
#include "engine/io/csv/cells.hpp"
#include "engine/io/csv/dialect/sample.hpp"
#include "engine/io/csv/encoding.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail::csv {
namespace {

/// Goes past a byte order mark, the lines to skip, and a spreadsheet's line such as "sep=;".
void skip_preamble(Sample& sample, TextOptions& options, TextForm& form) {
  const std::string_view start = sample.text(0, 4096);
  const auto is_control = [&](unsigned char byte) {
    return byte < ' ' && std::isspace(byte) == 0 && byte != '\x1B' && byte != options.delimiter;
  };
  if (std::ranges::count_if(start, is_control) > 1 + (std::ssize(start) / 32)) {
    throw Error(ErrorKind::data,
                compose("{} is neither text nor a format that gpuferry knows. If it is UTF-16 or "
                        "UTF-32, name that with {}. If it holds bare numbers, read it as raw data, "
                        "with their type and shape.",
                        form.name, option("TextOptions::encoding")));
  }
  form.dialect.has_bom = start.starts_with(utf8_bom);
  const std::string_view hint = start.substr(form.dialect.has_bom ? utf8_bom.size() : 0);
  std::int64_t lines = options.skip_rows.value_or(0);
  if (hint.size() > 5 && hint.starts_with("sep=") && can_delimit(hint[4]) &&
      is_line_break(hint[5])) {
    options.delimiter = options.delimiter.value_or(hint[4]);
    lines = std::max<std::int64_t>(lines, 1);
  }
  RowScanner& scanner = sample.scan({.offset = hint.data() - start.data()});
  for (Found found = Found::row; lines > 0 && found != Found::end; --lines) {
    found = scanner.next(Want::line);
    if (found > Found::end) {
      scanner.throw_fault(found);
    }
  }
  form.table = scanner.place();
}

/// What numbers say about one of the two decimal marks. Each counts those that only it reads.
struct MarkCounts {
  std::uint32_t plain = 0;     ///< Such as 1,5 and 1.234,5.
  std::uint32_t both = 0;      ///< Those of them that have both marks.
  std::uint32_t millions = 0;  ///< Such as 1.234.567, which may as well be a telephone number.
};

/// What the sampled cells of one column are. Arrays are by decimal mark, as in `SampledCell`.
struct CellCounts {
  std::uint32_t numbers = 0;
  std::uint32_t texts = 0;
  std::uint32_t quoted_texts = 0;
  std::uint32_t booleans = 0;
  std::uint32_t amounts = 0;    ///< Text such as $4,000, (10) or 12 kg.
  std::uint32_t ambiguous = 0;  ///< Numbers such as 1.234.
  std::string spelling{};       ///< Of its first text.
  bool has_spellings = false;   ///< More than that one.
  bool has_gaps = false;
  std::string missing{};  ///< The first spelling of a gap other than an empty cell.
  std::array<ColumnKind, 2> holds{};
  std::array<MarkCounts, 2> marks{};

  void add_gap(const SampledCell& cell) {
    has_gaps = true;
    // An output must not spell a gap as a number, which a scaled value could equal.
    const bool has_digit = cell.text.find_first_of("0123456789") != std::string::npos;
    missing = !missing.empty() ? missing : std::string(has_digit ? "NaN" : cell.text);
  }

  /// So many `times`.
  void add_number(const SampledCell& cell, std::uint32_t times, char delimiter, Column& column) {
    numbers += times;
    const Number::Kind kind = cell.with_mark[0].kind;
    column.is_code |= kind == Number::Kind::whole && has_leading_zero(cell.text);
    column.needs_spelling |= kind == Number::Kind::long_whole;
    column.is_long |= kind < Number::Kind::real && std::abs(cell.with_mark[0].value) >= 0x1p53;
    if (cell.is_ambiguous) {
      // Between commas, 1.234 is what it seems.
      (delimiter == ',' && kind == Number::Kind::real ? marks[0].plain : ambiguous) += times;
    }
    for (std::size_t mark = 0; mark < 2; ++mark) {
      const Number& number = cell.with_mark[mark];
      holds[mark] = std::max(holds[mark], kind_of(number));
      if (!cell.with_mark[1 - mark].is_number()) {
        const bool is_plain = !number.is_grouped || number.kind == Number::Kind::real;
        (is_plain ? marks[mark].plain : marks[mark].millions) += times;
        marks[mark].both += is_plain && number.is_grouped ? times : 0U;
      }
    }
  }

  void add_text(const SampledCell& cell, const Sample& sample) {
    const std::string_view text = cell.text;
    if (texts++ == 0) {
      spelling = text;
    }
    has_spellings |= text != spelling;
    quoted_texts += cell.is_quoted ? 1U : 0U;
    booleans += cell.with_mark[0].kind == Number::Kind::boolean ? 1U : 0U;
    const auto first = std::ranges::find_if(text, is_digit);
    const auto end = std::find_if(text.rbegin(), text.rend(), is_digit).base();
    const auto is_letter = [](unsigned char byte) { return std::isalpha(byte) != 0; };
    // Text that starts and ends with a digit has been tried as a number.
    if (first < end && (end - first < std::ssize(text) || text.size() == SampledCell::max_text) &&
        first - text.begin() <= 4 && text.end() - end <= 4 &&
        std::none_of(text.begin(), first, is_letter) && sample.classify({first, end}).is_number) {
      ++amounts;
    }
  }

  /// `lists` are numbers that only the other decimal mark reads, where those count as text.
  [[nodiscard]] bool is_text(std::uint32_t lists = 0) const {
    const std::uint32_t others = texts + lists;
    const bool has_several = has_spellings || (lists > 0 && others > 1);
    return others > 0 && (numbers == lists || (has_several && 10 * others > numbers + texts));
  }
};

/// A column's cells of each `PlainForm` but `none`.
using PlainCounts = std::array<std::uint32_t, 3>;

void add_plain_numbers(const Sample& sample, std::span<const PlainCounts> plain, char delimiter,
                       std::span<CellCounts> counts, std::span<Column> columns) {
  const std::array examples{sample.classify("1"), sample.classify("1.234"), sample.classify("1.5")};
  for (std::size_t column = 0; column < columns.size(); ++column) {
    for (std::size_t form = 0; form < examples.size(); ++form) {
      if (const std::uint32_t times = plain[column][form]; times != 0) {
        counts[column].add_number(examples[form], times, delimiter, columns[column]);
      }
    }
  }
}

/// Counts the cells of the first rows, and reads much further for columns that those leave open.
std::vector<CellCounts> count_cells(Sample& sample, TextForm& form, std::int64_t sample_bytes) {
  std::vector<Column> columns = std::exchange(form.columns, {});
  std::vector<CellCounts> counts(columns.size());
  std::vector<PlainCounts> plain(columns.size());
  const char delimiter = form.dialect.syntax.delimiter;
  std::vector<std::size_t> open(columns.size());
  std::iota(open.begin(), open.end(), 0);
  RowScanner& scanner = sample.scan(form.data);
  const auto bytes = [&] { return scanner.place().offset - form.data.offset; };
  bool has_hashes = false;
  for (std::int64_t rows = 1; !open.empty() && bytes() < 64 * sample_bytes; ++rows) {
    const Found found = scanner.next_row(Want::cells);
    if (found == Found::end) {
      break;
    }
    form.usual_row_bytes = static_cast<double>(bytes()) / static_cast<double>(rows);
    // A ragged row is refused when it is parsed, so its cells must not make numbers look like text.
    const std::size_t cells = scanner.cells();
    if (found == Found::empty || scanner.used_cells() > columns.size() ||
        (cells < columns.size() && !columns[cells].name.empty())) {
      continue;
    }
    // A line such as "#ff0000,2" may yet turn out to be a comment. Without a number it is one.
    const bool has_hash =
        scanner.row().starts_with('#') && sample.classify(scanner.cell(0)).is_text;
    const auto is_number = [&](std::size_t it) {
      return sample.classify(scanner.cell(it)).is_number;
    };
    if (has_hash && std::ranges::none_of(std::views::iota(0UL, cells), is_number)) {
      continue;
    }
    has_hashes |= has_hash;
    for (const std::size_t column : open) {
      if (column >= cells || (has_hash && column == 0)) {
        continue;
      }
      const std::string_view written = scanner.cell(column);
      if (const PlainForm bare = sample.plain_form_of(written); bare != PlainForm::none) {
        ++plain[column][static_cast<std::size_t>(bare)];
      } else if (const SampledCell cell = sample.classify(written); cell.is_number) {
        counts[column].add_number(cell, 1, delimiter, columns[column]);
      } else if (cell.is_text) {
        counts[column].add_text(cell, sample);
      } else {
        counts[column].add_gap(cell);
      }
    }
    if (rows >= 16 && bytes() >= sample_bytes) {
      std::erase_if(open, [&](std::size_t column) {
        const CellCounts& it = counts[column];
        return plain[column] != PlainCounts{} || it.numbers + it.booleans + it.amounts > 0 ||
               it.has_spellings;
      });
    }
  }
  add_plain_numbers(sample, plain, delimiter, counts, columns);
  counts[0].texts += has_hashes && counts[0].numbers == 0 ? 1U : 0U;
  form.has_hash_cells = has_hashes && counts[0].is_text();
  form.columns = std::move(columns);
  return counts;
}

/// The decimal mark that most plain numbers of numeric columns show, and what the other mark does.
void settle_decimal(std::span<const CellCounts> counts, const TextOptions& options,
                    TextForm& form) {
  Dialect& dialect = form.dialect;
  const bool has_commas = dialect.syntax.delimiter == ',';
  const char usual = dialect.syntax.delimiter == ';' ? ',' : '.';
  form.usual_decimal = usual;
  std::array<MarkCounts, 2> marks{};
  for (const CellCounts& column :
       counts | std::views::filter([](auto& it) { return !it.is_text(); })) {
    for (std::size_t mark = 0; mark < 2; ++mark) {
      marks[mark].plain += column.marks[mark].plain;
      marks[mark].both += column.marks[mark].both;
      marks[mark].millions += column.marks[mark].millions;
    }
    if (!has_commas && column.ambiguous > 0 && column.ambiguous == column.numbers) {
      form.usual_decimal.reset();
    }
  }
  const auto& [point, comma] = marks;
  // Between commas, a number with a comma may be a list.
  const bool has_lists = has_commas && point.plain > 0 && comma.both == 0;
  const bool only_millions =
      point.plain + comma.plain == 0 && (usual == ',' ? comma : point).millions > 0;
  const char guess = comma.plain > point.plain && !has_lists ? ',' : '.';
  dialect.decimal = options.decimal.value_or(only_millions ? usual : guess);
  const MarkCounts& own = dialect.decimal == ',' ? comma : point;
  const MarkCounts& other = dialect.decimal == ',' ? point : comma;
  dialect.shows_decimal = options.decimal || own.plain > 0;
  const bool groups = (own.both > 0 || dialect.decimal == form.usual_decimal) && own.plain > 0 &&
                      (other.plain == 0 || has_lists);
  form.numbers =
      number_style(dialect.decimal, groups || only_millions || options.decimal, options.na);
  form.numbers.is_guess = !dialect.shows_decimal && !only_millions && usual == ',';
  form.numbers.groups_by_column = only_millions && !options.decimal && !has_commas;
  if (dialect.decimal == ',' && has_commas && !options.decimal) {
    form.notes.push_back(compose(
        "{}: quoted cells such as \"1,5\" were read with a decimal comma. Confirm "
        "that with {} or, if they are lists, use {}.",
        form.name, option("TextOptions::decimal", ','), option("TextOptions::decimal", '.')));
  }
}

void settle_type(const CellCounts& counts, const TextForm& form, Column& column) {
  const std::size_t mark = form.dialect.decimal == ',' ? 1 : 0;
  const MarkCounts& other = counts.marks[1 - mark];
  const std::uint32_t lists = (form.numbers.is_guess ? 0 : other.millions) +
                              (form.dialect.syntax.delimiter == ',' && mark == 0 ? other.plain : 0);
  column.is_blank = counts.numbers + counts.texts == 0;
  column.is_boolean = counts.numbers == 0 && counts.booleans > 0 && counts.booleans == counts.texts;
  column.has_millions = counts.marks[mark].millions > 0;
  column.needs_spelling |= counts.texts + lists > 0;
  column.holds = std::max(counts.has_gaps ? ColumnKind::whole_with_gaps : ColumnKind::whole,
                          counts.holds[mark]);
  if (column.is_boolean || !counts.is_text(lists)) {
    return;
  }
  column.holds = ColumnKind::text;
  if (lists > 0 && !counts.is_text()) {
    column.note =
        compose("{}: the column {} counts as text. If its cells are numbers, use {}.", form.name,
                shown(column.name), option("TextOptions::decimal", mark == 0 ? ',' : '.'));
  } else if (10 * (counts.numbers + counts.amounts) > counts.numbers + counts.texts) {
    column.note = compose("{}: the column {} counts as text, as cells such as {} are not numeric.",
                          form.name, shown(column.name), shown(counts.spelling));
  }
}

}  // namespace

TextForm guess_dialect(TextInput& input, const TextOptions& options, std::int64_t sample_bytes) {
  TextForm form{.name = input.name(),
                .dialect = {.syntax = {.has_quotes = !options.no_quotes,
                                       .escape = options.escape.value_or('"')},
                            .encoding = input.encoding().value_or(""),
                            .is_encoding_given = options.encoding.has_value()},
                .drops_empty_rows = options.drop_empty_rows};
  Dialect& dialect = form.dialect;
  std::vector<Column>& columns = form.columns;
  Sample sample(input, form, options.na);
  TextOptions given = options;
  skip_preamble(sample, given, form);
  guess_layout(sample, given, form);
  std::vector<CellCounts> counts = count_cells(sample, form, sample_bytes);

  const std::size_t written_columns = columns.size();
  while (columns.size() > 1 && columns.back().name.empty() && counts.back().missing.empty() &&
         counts.back().numbers + counts.back().texts == 0) {
    columns.pop_back();
    counts.pop_back();
  }
  // An index as pandas and R write it is no data.
  const bool has_index = dialect.has_header && columns.size() > 1 && columns[0].name.empty() &&
                         (columns[0].holds == ColumnKind::text || counts[0].is_text() ||
                          counts[0].holds[0] == ColumnKind::whole);
  settle_decimal(std::span(counts).subspan(has_index ? 1 : 0), options, form);
  bool quotes_text = dialect.quotes_names || !dialect.has_header;
  for (std::size_t index = 0; index < columns.size(); ++index) {
    Column& column = columns[index];
    if (index == 0 && has_index) {
      column.holds = ColumnKind::text;
    } else {
      column.name = column.name.empty() ? std::to_string(index) : column.name;
      settle_type(counts[index], form, column);
    }
    if (column.holds == ColumnKind::text && counts[index].texts > 0) {
      quotes_text &= counts[index].quoted_texts == counts[index].texts;
      dialect.quotes_text = quotes_text;
    } else if (dialect.missing.empty()) {
      dialect.missing = counts[index].missing;
    }
  }
  dialect.header = sample.text(form.table.offset,
                               static_cast<std::size_t>(form.data.offset - form.table.offset));
  dialect.columns = columns.size() == written_columns ? written_columns : 0;
  sample.finish();
  return form;
}

}  // namespace gpuferry::detail::csv
