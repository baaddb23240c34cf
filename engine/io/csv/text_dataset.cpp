#include <fmt/format.h>

#include <chrono>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>

#include "engine/core/compose.hpp"
#include "engine/io/csv/cells.hpp"
#include "engine/io/csv/dialect/guess_dialect.hpp"
#include "engine/io/csv/passthrough_cells.hpp"
#include "engine/io/csv/text.hpp"
#include "engine/io/csv/text_records.hpp"
#include "engine/io/csv/text_scan.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace csv {
namespace {

void require_valid(const TextOptions& options) {
  const char* fault = nullptr;
  const char escape = options.escape.value_or('"');
  if (options.delimiter && !can_delimit(*options.delimiter)) {
    fault =
        "the delimiter must be an ASCII character that is no letter, digit, sign, point, quote or "
        "line break.";
  } else if (options.decimal && options.decimal != '.' && options.decimal != ',') {
    fault = R"(the decimal mark must be "." or ",".)";
  } else if (options.skip_rows.value_or(0) < 0) {
    fault = "the number of rows to skip cannot be negative.";
  } else if (escape != '"' && (!can_delimit(escape) || escape == options.delimiter ||
                               std::string_view("\t;|, ").find(escape) != std::string::npos)) {
    fault = "the escape must be an ASCII symbol that is no delimiter, such as a backslash.";
  } else if (options.escape && options.no_quotes) {
    fault = "where a quote is an ordinary character, nothing escapes it. Give one of the two.";
  }
  if (fault != nullptr) {
    throw Error(ErrorKind::argument, fault);
  }
}

Field field_of(const Column& column, const std::string& table) {
  Field field{.name = column.name, .is_blank = column.is_blank, .note = column.note};
  const bool is_code = column.is_code && column.holds < ColumnKind::real;
  field.needs_spelling = column.needs_spelling || column.is_code;
  if (column.holds != ColumnKind::text) {
    const DType integer = column.holds == ColumnKind::whole ? DType::int64 : DType::uint64;
    field.dtype = column.holds <= ColumnKind::unsigned_whole ? integer : DType::float64;
    field.only_if_chosen = column.is_boolean || is_code;
  }
  if (is_code) {
    field.note = compose(
        "{}: the column {} counts as text, as it has leading zeros. Choose it with {} to have its "
        "numbers.",
        table, shown(column.name), option("columns"));
  }
  return field;
}

class TextDataset final : public Dataset, private TextTable {
 public:
  TextDataset(std::shared_ptr<TextInput> input, TextForm form, const TextSizes& sizes)
      : input_(std::move(input)),
        form_(std::make_shared<TextForm>(std::move(form))),
        sizes_(sizes),
        is_surveyed_(form_->columns.size()),
        known_{form_->columns} {}

  [[nodiscard]] std::string name() const override { return form_->name; }
  [[nodiscard]] bool has_names() const override { return form_->dialect.has_header; }
  [[nodiscard]] std::optional<Dialect> dialect() const override { return form_->dialect; }

  [[nodiscard]] std::vector<Message> notes() const override {
    std::vector<Message> all = form_->notes;
    append(all, notes_->list());
    return all;
  }

  [[nodiscard]] std::vector<Field> fields() const override {
    const std::scoped_lock lock(mutex_);
    std::vector<Field> fields;
    fields.reserve(known_.columns.size());
    for (const Column& column : known_.columns) {
      fields.push_back(field_of(column, form_->name));
    }
    return fields;
  }

  void follow_decimal(char mark, const Message& doubt) override {
    TextForm& form = *form_;
    // A table with commas between its cells takes no decimal comma from others.
    const bool is_odd = mark == form.dialect.syntax.delimiter && !form.dialect.shows_decimal;
    if (!form.dialect.shows_decimal && doubt.empty() && !is_odd) {
      form.dialect.decimal = mark;
      form.numbers = number_style(mark, mark == form.usual_decimal, form.numbers.missing);
      // What was a fraction may now be thousands, which a survey tells.
      for (Column& column : known_.columns) {
        column.holds =
            mark == ',' && column.holds == ColumnKind::real ? ColumnKind::whole : column.holds;
      }
    }
    form.numbers.is_guess = is_odd || !doubt.empty();
    form.doubt = doubt;
  }

  void survey(IoExecutor& executor, const Demand& demand) override {
    const std::unique_lock turn = await_turn(executor);
    Known now = known();
    std::vector<std::size_t> open;
    for (const std::size_t field : demand.fields) {
      if (now.columns[field].holds < ColumnKind::real && !is_surveyed_[field]) {
        open.push_back(field);
      }
    }
    if (const bool is_streamed = streams(demand); is_streamed || (now.index && open.empty())) {
      const std::scoped_lock lock(mutex_);
      known_.unsettled = is_streamed && !demand.is_chosen ? open : std::vector<std::size_t>();
      return;
    }
    const StoredText& text = now.text.emplace(store_in_turn(executor));
    now.index = std::make_shared<BlockIndex>(
        index_blocks(text, *form_, sizes_.block, executor, open, now.columns,
                     demand.scan != nullptr ? demand.scan->findings(*this) : std::nullopt));
    const RowCounts& counts = now.index->counts;
    std::optional<StoredStream> last;
    const auto open_row = [&](std::size_t entry) -> ByteStream& {
      return last.emplace(text, counts.last_rows[entry].offset, text.size, text.size);
    };
    counts.finish(*form_, open_row, *notes_);
    for (const std::size_t field : open) {
      is_surveyed_[field] = true;
    }
    const std::scoped_lock lock(mutex_);
    known_ = std::move(now);
  }

  [[nodiscard]] std::int64_t rows() const override {
    const std::scoped_lock lock(mutex_);
    return known_.index ? known_.index->rows() : unknown_length;
  }

  [[nodiscard]] std::vector<std::int64_t> block_starts() const override {
    const std::shared_ptr<const BlockIndex> blocks = index();
    std::vector<std::int64_t> starts{0};
    for (std::size_t block = 1; block + 1 < blocks->blocks.size(); ++block) {
      starts.push_back(blocks->blocks[block].first_row);
    }
    return starts;
  }

  [[nodiscard]] std::shared_ptr<SerialSource> read(
      const Record& record, const std::optional<std::vector<RowRange>>& ranges,
      std::size_t memory) override {
    if (rows() == unknown_length && !ranges) {
      return stream(record, memory, memory);
    }
    return indexed_records(RecordParser(form_, known().columns, record), index(),
                           ranges.value_or(std::vector<RowRange>{{0, rows()}}), memory);
  }

  [[nodiscard]] std::vector<TextPart> text_parts(std::span<const std::size_t> fields) override {
    return {{this, {fields.begin(), fields.end()}}};
  }

  [[nodiscard]] std::unique_ptr<PassthroughText> passthrough_text(
      std::span<const std::size_t> fields) override {
    return passthrough_cells(form_, index()->text, {fields.begin(), fields.end()});
  }

  [[nodiscard]] std::unique_ptr<OtherLines> other_lines() override {
    const std::shared_ptr<const BlockIndex> blocks = known().index;
    if (!blocks) {
      return input_->is_regular() ? other_lines_of(form_, input_->open(), true) : nullptr;
    }
    return other_lines_of(form_, stream_of(blocks->text), blocks->counts.has_other_lines);
  }

 private:
  struct Known {
    std::vector<Column> columns;
    std::optional<StoredText> text{};
    std::shared_ptr<const BlockIndex> index{};
    std::vector<std::size_t> unsettled{};
  };

  [[nodiscard]] const TextSizes& sizes() const override { return sizes_; }

  [[nodiscard]] std::int64_t stored_bytes() const override {
    const std::scoped_lock lock(mutex_);
    return known_.text ? known_.text->size : (input_->is_plain() ? input_->plain_bytes() : 0);
  }

  // One column of floats makes all float64, whatever the others go on to hold. Integers that this
  // would round are read again in their own type.
  [[nodiscard]] bool streams(const Demand& demand) const override {
    const std::scoped_lock lock(mutex_);
    bool has_reals = false;
    bool has_long = false;
    for (const std::size_t field : demand.fields) {
      has_reals = has_reals || known_.columns[field].holds > ColumnKind::unsigned_whole;
      has_long = has_long || known_.columns[field].is_long;
    }
    return demand.reads_once && has_reals && !has_long && !input_->is_plain() && !known_.text;
  }

  void store(IoExecutor& executor) override {
    const std::unique_lock turn = await_turn(executor);
    store_in_turn(executor);
  }

  [[nodiscard]] TextState state() const override {
    const std::scoped_lock lock(mutex_);
    const StoredText text = known_.text.value_or(StoredText{});
    return {form_,        known_.columns,  text, stretch_bytes_for(text.size, sizes_.block),
            known_.index, known_.unsettled};
  }

  [[nodiscard]] std::shared_ptr<TextRecords> stream(const Record& record, std::size_t memory,
                                                    std::size_t max_text) override {
    const Known now = known();
    RecordParser parser(form_, now.columns, record);
    parser.reject_codes(now.unsettled);
    return streamed_records(std::move(parser), input_, notes_, memory, max_text);
  }

  [[nodiscard]] std::unique_lock<std::mutex> await_turn(IoExecutor& executor) {
    std::unique_lock turn(surveying_, std::try_to_lock);
    for (; !turn; std::ignore = turn.try_lock()) {
      executor.check();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return turn;
  }

  const StoredText& store_in_turn(IoExecutor& executor) {
    if (!known_.text) {
      StoredText text = input_->store(executor);
      const std::scoped_lock lock(mutex_);
      known_.text = std::move(text);
    }
    return *known_.text;
  }

  [[nodiscard]] Known known() const {
    const std::scoped_lock lock(mutex_);
    return known_;
  }

  [[nodiscard]] std::shared_ptr<const BlockIndex> index() const {
    const std::scoped_lock lock(mutex_);
    if (!known_.index) {
      throw Error(ErrorKind::argument, fmt::format("{}: its rows have not been counted.", name()));
    }
    return known_.index;
  }

  std::shared_ptr<TextInput> input_;
  std::shared_ptr<TextForm> form_;
  std::shared_ptr<Notes> notes_ = std::make_shared<Notes>();
  TextSizes sizes_;

  std::mutex surveying_;
  std::vector<bool> is_surveyed_;

  mutable std::mutex mutex_;
  Known known_;
};

}  // namespace
}  // namespace csv

std::shared_ptr<Dataset> text_dataset(InputFile input, std::string already_taken,
                                      const TextOptions& options, const TextSizes& sizes) {
  csv::require_valid(options);
  auto text = std::make_shared<csv::TextInput>(std::move(input), std::move(already_taken),
                                               options.encoding);
  csv::TextForm form = csv::guess_dialect(*text, options, sizes.sample);
  return std::make_shared<csv::TextDataset>(std::move(text), std::move(form), sizes);
}

}  // namespace gpuferry::detail
