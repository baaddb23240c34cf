#include "engine/io/table/partition_keys.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <limits>
#include <utility>

#include "engine/io/arrow/make_array.hpp"
#include "engine/io/arrow/passthrough_arrow.hpp"
#include "engine/io/table/dataset_source.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

struct PartitionKey {
  Field field;
  std::string text{};  ///< Empty if it is missing.
  std::int64_t whole = 0;
  double real = std::numeric_limits<double>::quiet_NaN();

  /// A cell's type is the key's or float64, which is common to it and all others.
  [[nodiscard]] const std::byte* value_as(DType dtype) const {
    return dtype == DType::int64 ? reinterpret_cast<const std::byte*>(&whole)
                                 : reinterpret_cast<const std::byte*>(&real);
  }
};

template <class Number, class... Base>
bool parse_all(std::string_view text, Number& number, Base... base) {
  const auto [stop, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, base...);
  return stop == text.data() + text.size() && error == std::errc();
}

std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    std::uint8_t byte = 0;
    const bool is_code =
        text[at] == '%' && at + 2 < text.size() && parse_all(text.substr(at + 1, 2), byte, 16);
    plain += is_code ? static_cast<char>(byte) : text[at];
    at += is_code ? 2 : 0;
  }
  return plain;
}

PartitionKey key_of_folder(std::string_view folder) {
  const std::size_t sign = folder.find('=');
  const std::string_view value = folder.substr(sign + 1);
  PartitionKey key{{.name = percent_decoded(folder.substr(0, sign)), .is_partition_key = true},
                   value == missing_partition_value ? "" : percent_decoded(value)};
  Field& field = key.field;
  if (key.text.empty()) {
    field.dtype = DType::float64;
    field.is_blank = true;
  } else if (parse_all(key.text, key.whole)) {
    field.dtype = DType::int64;
    key.real = static_cast<double>(key.whole);
    field.needs_spelling = std::to_string(key.whole) != key.text;
  } else if (const bool is_true = key.text == "true" || key.text == "True";
             is_true || key.text == "false" || key.text == "False") {
    field.dtype = DType::int64;
    key.whole = is_true ? 1 : 0;
    key.real = static_cast<double>(key.whole);
    field.needs_spelling = true;
  } else if (key.text.find_first_of(".eE") != std::string::npos && parse_all(key.text, key.real)) {
    field.dtype = DType::float64;
    field.needs_spelling = fmt::to_string(key.real) != key.text;
  }
  field.only_if_chosen = field.dtype.has_value();
  return key;
}

/// Some fields of a table with keys, in the order that they are asked for.
struct KeyedFields {
  std::vector<std::size_t> stored{};                ///< Those that are the table's own.
  std::vector<std::optional<PartitionKey>> keys{};  ///< For each of all. Unset for those.
};

class KeyedText final : public PassthroughText {
 public:
  KeyedText(Dataset& table, KeyedFields fields)
      : fields_(std::move(fields)),
        stored_(fields_.stored.empty() ? nullptr : table.passthrough_text(fields_.stored)) {}

  void take(std::int64_t rows, TextCells& cells) override {
    TextCells stored{.target = cells.target};
    if (stored_) {
      stored_->take(rows, stored);
    }
    cells.forms.resize(cells.ends.size());
    for (std::size_t next = 0; rows > 0; --rows) {
      for (const std::optional<PartitionKey>& key : fields_.keys) {
        cells.forms.push_back(key ? TextCells::Form::foreign : stored.form_of(next));
        cells.bytes += key ? std::string_view(key->text) : stored[next++];
        cells.ends.push_back(cells.bytes.size());
      }
    }
  }

 private:
  KeyedFields fields_;
  std::unique_ptr<PassthroughText> stored_;
};

class KeyedArrow final : public PassthroughArrow {
 public:
  /// `stored` is null if no field is.
  KeyedArrow(std::shared_ptr<PassthroughArrow> stored, KeyedFields fields, std::int64_t rows)
      : stored_(std::move(stored)), fields_(std::move(fields)), left_(rows) {}

  [[nodiscard]] std::vector<ArrowType> types() const override {
    return merged(stored_ ? stored_->types() : std::vector<ArrowType>(), [](const auto& key) {
      return is_text(key) ? ArrowType{.format = "u", .name = key.field.name}
                          : number_type(*key.field.dtype, key.field.name);
    });
  }

  std::int64_t ready(std::int64_t max_rows) override {
    if (left_ == 0) {
      throw_passthrough_ended("");
    }
    return stored_ ? stored_->ready(max_rows) : std::min(max_rows, left_);
  }

  std::vector<Owned<ArrowArray>> take(std::int64_t rows) override {
    left_ -= rows;
    return merged(stored_ ? stored_->take(rows) : std::vector<Owned<ArrowArray>>(),
                  [rows](const PartitionKey& key) { return column_of(key, rows); });
  }

 private:
  static bool is_text(const PartitionKey& key) {
    return !key.field.dtype || key.field.needs_spelling;
  }

  static Owned<ArrowArray> column_of(const PartitionKey& key, std::int64_t rows) {
    if (!is_text(key)) {
      return number_array({key.value_as(*key.field.dtype), *key.field.dtype, rows, 0});
    }
    TextCells cells;
    for (; rows > 0; --rows) {
      cells.bytes += key.text;
      cells.ends.push_back(cells.bytes.size());
    }
    return string_array(cells, 0, 1);
  }

  template <class Item, class Make>
  [[nodiscard]] std::vector<Item> merged(std::vector<Item> stored, const Make& make) const {
    std::vector<Item> all;
    all.reserve(fields_.keys.size());
    auto next = stored.begin();
    for (const std::optional<PartitionKey>& key : fields_.keys) {
      all.push_back(key ? make(*key) : std::move(*next++));
    }
    return all;
  }

  std::shared_ptr<PassthroughArrow> stored_;
  KeyedFields fields_;
  std::int64_t left_;
};

/// Records for a read of keys alone, to which the file contributes only their number.
class BlankRecords final : public SerialSource {
 public:
  BlankRecords(std::int64_t rows, std::size_t row_bytes) : rows_(rows), row_bytes_(row_bytes) {}

  [[nodiscard]] ArrayInfo info() const override { return {}; }
  [[nodiscard]] std::size_t largest_piece() const override { return row_bytes_; }
  [[nodiscard]] bool can_rewind() const override { return true; }
  void rewind() override { done_ = 0; }

  std::optional<Piece> next(std::size_t target_bytes) override {
    const auto room =
        static_cast<std::int64_t>(std::max<std::size_t>(target_bytes / row_bytes_, 1));
    const std::int64_t rows = std::min(room, rows_ - done_);
    done_ += rows;
    return rows == 0 ? std::nullopt
                     : std::optional(Piece{static_cast<std::size_t>(rows) * row_bytes_});
  }

  Filled fill(const Piece& piece, std::span<std::byte> /*target*/) override {
    return {static_cast<std::int64_t>(piece.max_bytes / row_bytes_), piece.max_bytes};
  }

 private:
  std::int64_t rows_;
  std::size_t row_bytes_;
  std::int64_t done_ = 0;
};

class KeyedDataset final : public Dataset {
 public:
  KeyedDataset(std::shared_ptr<Dataset> table, std::size_t width, std::vector<PartitionKey> keys)
      : table_(std::move(table)), width_(width), keys_(std::move(keys)) {}

  [[nodiscard]] std::string name() const override { return table_->name(); }
  [[nodiscard]] bool has_names() const override { return table_->has_names(); }
  [[nodiscard]] std::int64_t rows() const override { return table_->rows(); }
  [[nodiscard]] std::vector<Message> notes() const override { return table_->notes(); }
  [[nodiscard]] std::optional<Dialect> dialect() const override { return table_->dialect(); }
  std::shared_ptr<PassthroughArrow> passthrough_index() override {
    return table_->passthrough_index();
  }
  std::unique_ptr<OtherLines> other_lines() override { return table_->other_lines(); }
  void follow_decimal(char mark, const Message& doubt) override {
    table_->follow_decimal(mark, doubt);
  }

  [[nodiscard]] std::vector<std::int64_t> block_starts() const override {
    return table_->block_starts();
  }

  [[nodiscard]] std::vector<Field> fields() const override {
    std::vector<Field> all = table_->fields();
    for (const PartitionKey& key : keys_) {
      all.push_back(key.field);
    }
    return all;
  }

  void survey(IoExecutor& executor, const Demand& demand) override {
    Demand own = demand;
    own.fields = split(demand.fields).stored;
    own.reads_once = demand.reads_once && !own.fields.empty();
    table_->survey(executor, own);
  }

  std::shared_ptr<SerialSource> read(const Record& record,
                                     const std::optional<std::vector<RowRange>>& ranges,
                                     std::size_t memory) override {
    Record stored{.bytes = record.bytes};
    std::vector<std::pair<Cell, PartitionKey>> constants;
    for (const Cell& cell : record.cells) {
      if (cell.field < width_) {
        stored.cells.push_back(cell);
      } else {
        require_exact(constants.emplace_back(cell, keys_[cell.field - width_]).second, cell.dtype);
      }
    }
    if (constants.empty()) {
      return table_->read(record, ranges, memory);
    }
    return amended_records(stored.cells.empty()
                               ? std::make_shared<BlankRecords>(rows_in(ranges), record.bytes)
                               : table_->read(stored, ranges, memory),
                           record.bytes, [constants](std::byte* row) {
                             for (const auto& [cell, key] : constants) {
                               std::memcpy(row + cell.offset, key.value_as(cell.dtype), 8);
                             }
                           });
  }

  std::vector<TextPart> text_parts(std::span<const std::size_t> fields) override {
    const bool has_keys = split(fields).stored.size() < fields.size();
    return has_keys ? std::vector<TextPart>() : table_->text_parts(fields);
  }

  std::unique_ptr<PassthroughText> passthrough_text(std::span<const std::size_t> fields) override {
    KeyedFields own = split(fields);
    if (own.stored.size() == fields.size()) {
      return table_->passthrough_text(fields);
    }
    return std::make_unique<KeyedText>(*table_, std::move(own));
  }

  std::shared_ptr<PassthroughArrow> passthrough_arrow(
      std::span<const std::size_t> fields) override {
    KeyedFields own = split(fields);
    const auto stored = own.stored.empty() ? nullptr : table_->passthrough_arrow(own.stored);
    if (!stored && !own.stored.empty()) {
      return nullptr;
    }
    return std::make_shared<KeyedArrow>(stored, std::move(own), rows());
  }

 private:
  [[nodiscard]] KeyedFields split(std::span<const std::size_t> fields) const {
    KeyedFields own;
    for (const std::size_t field : fields) {
      if (field < width_) {
        own.stored.push_back(field);
      }
      own.keys.push_back(field < width_ ? std::nullopt : std::optional(keys_[field - width_]));
    }
    return own;
  }

  [[nodiscard]] std::int64_t rows_in(const std::optional<std::vector<RowRange>>& ranges) const {
    std::int64_t count = 0;
    for (const RowRange& range : ranges.value_or(std::vector<RowRange>{{0, rows()}})) {
      count += range.count;
    }
    return count;
  }

  void require_exact(const PartitionKey& key, DType dtype) const {
    if (key.field.dtype == DType::int64 && dtype != DType::int64 &&
        static_cast<long double>(key.real) != static_cast<long double>(key.whole)) {
      throw Error(ErrorKind::data,
                  fmt::format("{}: the key {}={} would round in float64. Choose it by itself.",
                              name(), key.field.name, key.text));
    }
  }

  std::shared_ptr<Dataset> table_;
  std::size_t width_;  ///< Of `table_`.
  std::vector<PartitionKey> keys_;
};

}  // namespace

std::shared_ptr<Dataset> with_partition_keys(std::shared_ptr<Dataset> table,
                                             const std::filesystem::path& keys) {
  if (keys.empty()) {
    return table;
  }
  const std::vector<Field> fields = table->fields();
  std::vector<PartitionKey> added;
  for (const std::filesystem::path& folder : keys) {
    PartitionKey key = key_of_folder(folder.native());
    if (std::ranges::count(fields, key.field.name, &Field::name) == 0) {
      added.push_back(std::move(key));
    }
  }
  return std::make_shared<KeyedDataset>(std::move(table), fields.size(), std::move(added));
}

}  // namespace gpuferry::detail
