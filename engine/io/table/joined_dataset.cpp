#include "engine/io/table/joined_dataset.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "engine/core/notes.hpp"
#include "engine/io/array/chained_source.hpp"
#include "engine/io/arrow/pandas_index.hpp"
#include "engine/io/table/matched_tables.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

struct PassthroughPart {
  Dataset* table;
  std::vector<std::size_t> fields;
};

std::vector<PassthroughPart> parts_with_rows(const MatchedTables& tables,
                                             std::span<const std::size_t> fields) {
  std::vector<PassthroughPart> parts;
  for (std::size_t index = 0; index < tables.size(); ++index) {
    if (tables[index].may_have_rows()) {
      parts.push_back({&tables[index], tables.fields_in(index, fields)});
    }
  }
  return parts;
}

char decimal_mark_of(const Dataset& table) { return table.dialect().value_or(Dialect{}).decimal; }

/// Turns "1.234,5" into "1,234.5" and back, and leaves stray text alone.
void swap_marks(TextCells& cells, std::size_t cell) {
  const std::string_view text = cells[cell];
  if (text.find_first_not_of("0123456789+-.,eE ") == std::string_view::npos) {
    for (char& letter : std::span(cells.bytes).first(cells.ends[cell]).last(text.size())) {
      letter = letter == '.' ? ',' : (letter == ',' ? '.' : letter);
    }
  }
}

/// Numbers get the decimal mark of the first table, whose dialect is that of the whole.
class JoinedText final : public PassthroughText {
 public:
  JoinedText(std::shared_ptr<const MatchedTables> tables, std::span<const std::size_t> fields)
      : tables_(std::move(tables)), parts_(parts_with_rows(*tables_, fields)) {}

  void take(std::int64_t rows, TextCells& cells) override {
    while (rows > 0) {
      if (left_ == 0) {
        enter_next();
      }
      const std::int64_t count = std::min(rows, left_);
      const std::size_t first = cells.ends.size();
      current_->take(count, cells);
      for (std::size_t cell = first; cell < cells.ends.size() && !swaps_.empty(); ++cell) {
        if (swaps_[(cell - first) % swaps_.size()]) {
          swap_marks(cells, cell);
        }
      }
      left_ -= count;
      rows -= count;
    }
  }

 private:
  void enter_next() {
    if (entered_ == parts_.size()) {
      throw Error(ErrorKind::argument, "the output has more rows than the tables of the input.");
    }
    const PassthroughPart& part = parts_[entered_++];
    current_.reset();
    current_ = part.table->passthrough_text(part.fields);
    left_ = part.table->rows();
    swaps_.clear();
    if (decimal_mark_of(*part.table) != decimal_mark_of((*tables_)[0])) {
      const std::vector<Field> own = part.table->fields();
      for (const std::size_t field : part.fields) {
        swaps_.push_back(own[field].dtype.has_value());
      }
    }
  }

  std::shared_ptr<const MatchedTables> tables_;
  std::vector<PassthroughPart> parts_;
  std::size_t entered_ = 0;
  std::unique_ptr<PassthroughText> current_;
  std::int64_t left_ = 0;
  std::vector<bool> swaps_;  ///< For each of its fields, if it has the other mark.
};

/// The titles of all tables stand above the one header, and comments stay with their rows.
class JoinedLines final : public OtherLines {
 public:
  explicit JoinedLines(std::shared_ptr<const MatchedTables> tables) : tables_(std::move(tables)) {}

  std::optional<Lines> next() override {
    // The tables are gone through twice, since thousands of them cannot be open at once.
    for (const std::size_t count = tables_->size(); visits_ < 2 * count; ++visits_) {
      const bool wants_titles = visits_ < count;
      Dataset& table = (*tables_)[visits_ % count];
      current_ = current_ ? std::move(current_) : table.other_lines();
      while (std::optional<Lines> lines = current_ ? current_->next() : std::nullopt) {
        if (wants_titles && lines->before_row < 0) {
          return lines;
        }
        if (wants_titles) {
          break;
        }
        if (lines->before_row >= 0) {
          return Lines{first_row_ + lines->before_row, std::move(lines->text)};
        }
      }
      current_.reset();
      // After a table of unknown length, the remaining lines go to the end.
      first_row_ =
          wants_titles ? 0 : (table.rows() < 0 ? past_all_rows : first_row_ + table.rows());
    }
    return std::nullopt;
  }

 private:
  static constexpr std::int64_t past_all_rows = std::int64_t{1} << 62U;

  std::shared_ptr<const MatchedTables> tables_;
  std::size_t visits_ = 0;
  std::unique_ptr<OtherLines> current_;
  std::int64_t first_row_ = 0;
};

template <class Open>
std::vector<ArrowPart> arrow_parts(const std::vector<PassthroughPart>& parts, const Open& open) {
  std::vector<ArrowPart> passthrough;
  passthrough.reserve(parts.size());
  for (const PassthroughPart& part : parts) {
    passthrough.push_back({open(part), part.table->rows(), part.table->name()});
  }
  return passthrough;
}

/// Null unless the fields have the same types in each table.
std::shared_ptr<PassthroughArrow> joined_arrow(const MatchedTables& tables,
                                               std::span<const std::size_t> fields) {
  return join_arrow(arrow_parts(parts_with_rows(tables, fields), [](const PassthroughPart& part) {
    return part.table->passthrough_arrow(part.fields);
  }));
}

std::shared_ptr<PassthroughArrow> joined_index(const MatchedTables& tables) {
  return join_indexes(arrow_parts(parts_with_rows(tables, {}), [](const PassthroughPart& part) {
    return part.table->passthrough_index();
  }));
}

std::unique_ptr<PassthroughText> joined_text(std::shared_ptr<const MatchedTables> tables,
                                             std::span<const std::size_t> fields) {
  return std::make_unique<JoinedText>(std::move(tables), fields);
}

std::unique_ptr<OtherLines> joined_lines(std::shared_ptr<const MatchedTables> tables) {
  return std::make_unique<JoinedLines>(std::move(tables));
}

/// The part of a executor that one of several tables gets while they are surveyed side by side.
class ExecutorShare final : public IoExecutor {
 public:
  ExecutorShare(IoExecutor& executor, std::size_t sharers)
      : executor_(executor), sharers_(sharers) {}

  void for_each(std::int64_t count, const std::function<void(std::int64_t)>& task) override {
    executor_.for_each(count, task);
  }
  void check() override { executor_.check(); }
  [[nodiscard]] int threads() const override {
    return std::max(1, executor_.threads() / static_cast<int>(sharers_));
  }
  [[nodiscard]] std::size_t memory() const override { return executor_.memory() / sharers_; }

 private:
  IoExecutor& executor_;
  std::size_t sharers_;
};

/// Rows of one table, counted within it. Unset: all.
struct TableRange {
  std::size_t table;
  std::optional<std::vector<RowRange>> ranges;
};

class JoinedDataset final : public Dataset {
 public:
  JoinedDataset(std::vector<std::shared_ptr<Dataset>> tables, std::string name)
      : tables_(std::make_shared<MatchedTables>(std::move(tables))), name_(std::move(name)) {}

  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] std::vector<Field> fields() const override { return tables_->fields(); }
  [[nodiscard]] bool has_names() const override { return table(0).has_names(); }
  [[nodiscard]] std::optional<Dialect> dialect() const override { return table(0).dialect(); }
  [[nodiscard]] std::unique_ptr<OtherLines> other_lines() override { return joined_lines(tables_); }

  [[nodiscard]] std::vector<Message> notes() const override {
    std::vector<Message> all;
    for (std::size_t index = 0; index < tables_->size(); ++index) {
      append(all, table(index).notes());
    }
    return all;
  }

  void survey(IoExecutor& executor, const Demand& demand) override {
    constexpr std::size_t min_share = 4 << 20;
    std::vector<TableRange> wholes = whole_tables();
    std::vector<Demand> demands;
    demands.reserve(wholes.size());
    for (const TableRange& whole : wholes) {
      demands.emplace_back(demand).fields = tables_->numeric_fields_in(whole.table, demand.fields);
    }
    const auto threads = static_cast<std::size_t>(executor.threads());
    const std::size_t sharers =
        std::clamp<std::size_t>(std::min(executor.memory() / min_share, wholes.size()), 1, threads);
    const std::size_t wave = sharers == threads ? wholes.size() : sharers;
    ExecutorShare share(executor, sharers);
    for (std::size_t first = 0; first < wholes.size(); first += wave) {
      const auto count = static_cast<std::int64_t>(std::min(wave, wholes.size() - first));
      executor.for_each(count, [&](std::int64_t index) {
        const std::size_t which = first + static_cast<std::size_t>(index);
        table(wholes[which].table).survey(share, demands[which]);
      });
    }
  }

  [[nodiscard]] std::int64_t rows() const override { return table_starts().back(); }

  [[nodiscard]] std::vector<std::int64_t> block_starts() const override {
    const std::vector<std::int64_t> starts = table_starts();
    std::vector<std::int64_t> blocks;
    for (const TableRange& whole : whole_tables()) {
      for (const std::int64_t start : table(whole.table).block_starts()) {
        blocks.push_back(starts[whole.table] + start);
      }
    }
    return blocks.empty() ? std::vector<std::int64_t>{0} : blocks;
  }

  [[nodiscard]] std::shared_ptr<SerialSource> read(
      const Record& record, const std::optional<std::vector<RowRange>>& ranges,
      std::size_t memory) override {
    std::vector<std::size_t> fields;
    fields.reserve(record.cells.size());
    for (const Cell& cell : record.cells) {
      fields.push_back(cell.field);
    }
    std::vector<TableRange> table_ranges = ranges ? split(*ranges) : whole_tables();
    const std::size_t count = table_ranges.size();
    return chained_source(count, [tables = tables_, table_ranges = std::move(table_ranges), record,
                                  fields, memory](std::size_t index) {
      const TableRange& part = table_ranges[index];
      const std::vector<std::size_t> places = tables->fields_in(part.table, fields);
      Record own = record;
      for (std::size_t cell = 0; cell < places.size(); ++cell) {
        own.cells[cell].field = places[cell];
      }
      // The end of one table is filled while the next begins.
      return (*tables)[part.table].read(own, part.ranges, memory / 2);
    });
  }

  [[nodiscard]] std::vector<TextPart> text_parts(std::span<const std::size_t> fields) override {
    std::vector<TextPart> parts;
    for (const TableRange& whole : whole_tables()) {
      Dataset& own = table(whole.table);
      const auto some = own.text_parts(tables_->numeric_fields_in(whole.table, fields));
      if (some.empty() && own.rows() != 0) {
        return {};
      }
      parts.insert(parts.end(), some.begin(), some.end());
    }
    return parts;
  }

  [[nodiscard]] std::unique_ptr<PassthroughText> passthrough_text(
      std::span<const std::size_t> fields) override {
    return joined_text(tables_, fields);
  }

  [[nodiscard]] std::shared_ptr<PassthroughArrow> passthrough_arrow(
      std::span<const std::size_t> fields) override {
    return joined_arrow(*tables_, fields);
  }

  [[nodiscard]] std::shared_ptr<PassthroughArrow> passthrough_index() override {
    return joined_index(*tables_);
  }

 private:
  [[nodiscard]] Dataset& table(std::size_t index) const { return (*tables_)[index]; }

  /// Those that may have rows.
  [[nodiscard]] std::vector<TableRange> whole_tables() const {
    std::vector<TableRange> wholes;
    for (std::size_t index = 0; index < tables_->size(); ++index) {
      if (table(index).may_have_rows()) {
        wholes.push_back({index, std::nullopt});
      }
    }
    return wholes;
  }

  /// The first row of each table, and then the length. Only that, if it is unknown.
  [[nodiscard]] std::vector<std::int64_t> table_starts() const {
    std::vector<std::int64_t> starts{0};
    for (std::size_t index = 0; index < tables_->size(); ++index) {
      const std::int64_t rows = table(index).rows();
      if (rows == unknown_length) {
        return {unknown_length};
      }
      starts.push_back(starts.back() + rows);
    }
    return starts;
  }

  [[nodiscard]] std::vector<TableRange> split(const std::vector<RowRange>& ranges) const {
    const std::vector<std::int64_t> starts = table_starts();
    std::vector<TableRange> table_ranges;
    for (RowRange rest : ranges) {
      while (rest.count > 0) {
        const auto end = std::ranges::upper_bound(starts, rest.first);
        const auto index = static_cast<std::size_t>(end - starts.begin()) - 1;
        const std::int64_t count = std::min(rest.count, starts.at(index + 1) - rest.first);
        if (table_ranges.empty() || table_ranges.back().table != index) {
          table_ranges.push_back({index, std::vector<RowRange>{}});
        }
        table_ranges.back().ranges->push_back({rest.first - starts[index], count});
        rest = {rest.first + count, rest.count - count};
      }
    }
    return table_ranges;
  }

  std::shared_ptr<const MatchedTables> tables_;
  std::string name_;
};

/// So that 2.000 is not 2 in one file and 2000 in the next.
void agree_on_decimal(const std::vector<std::shared_ptr<Dataset>>& tables) {
  std::map<char, std::string> shown_by;
  for (const auto& table : tables) {
    if (const std::optional<Dialect> dialect = table->dialect();
        dialect && dialect->shows_decimal) {
      shown_by.try_emplace(dialect->decimal, table->name());
    }
  }
  const Message doubt =
      shown_by.size() < 2
          ? ""
          : fmt::format(" {} has decimal points and {} has decimal commas, so read them apart.",
                        shown_by['.'], shown_by[',']);
  for (std::size_t index = 0; index < tables.size() && !shown_by.empty(); ++index) {
    tables[index]->follow_decimal(shown_by.begin()->first, doubt);
  }
}

}  // namespace

std::shared_ptr<Dataset> joined_dataset(std::vector<std::shared_ptr<Dataset>> tables,
                                        std::string name) {
  agree_on_decimal(tables);
  return std::make_shared<JoinedDataset>(std::move(tables), std::move(name));
}

}  // namespace gpuferry::detail
