#include "engine/io/table/dataset_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <utility>

#include "engine/core/compose.hpp"
#include "engine/core/dtype_traits.hpp"
#include "engine/io/csv/encoding.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

/// The narrowest type of a kind that is wider than an integer type.
DType float_above(DType integer) {
  const std::size_t size = size_of(integer);
  return size == 1 ? DType::float16 : (size == 2 ? DType::float32 : DType::float64);
}

DType signed_above(DType integer) {
  switch (size_of(integer)) {
    case 1:
      return DType::int16;
    case 2:
      return DType::int32;
    case 4:
      return DType::int64;
    default:
      return DType::float64;
  }
}

std::optional<std::size_t> position_in(const std::string& column, std::size_t count) {
  std::size_t index = count;
  const char* end = column.data() + column.size();
  const bool is_number = std::from_chars(column.data(), end, index).ptr == end;
  return is_number && index < count ? std::optional(index) : std::nullopt;
}

Message field_note_line(const Field& field) {
  return field.note.empty() ? Message() : compose("\n{}", field.note);
}

template <class Test>
std::vector<std::size_t> fields_where(std::span<const Field> fields, Test test) {
  std::vector<std::size_t> found;
  for (std::size_t field = 0; field < fields.size(); ++field) {
    if (std::invoke(test, fields[field])) {
      found.push_back(field);
    }
  }
  return found;
}

/// Whether a job could choose one of the fields that count as text.
bool has_choice(std::span<const Field> fields) {
  return std::ranges::any_of(fields, &Field::only_if_chosen);
}

std::vector<std::string> names_of_fields(std::span<const Field> fields) {
  std::vector<std::string> names(fields.size());
  std::ranges::transform(fields, names.begin(), &Field::name);
  return names;
}

std::string prefix_of(const Dataset& dataset) {
  return dataset.name().empty() ? "" : dataset.name() + ": ";
}

[[noreturn]] void throw_no_numbers(const Dataset& dataset, std::span<const Field> fields) {
  const auto noted = std::ranges::find_if(fields, [](const Field& it) { return !it.note.empty(); });
  throw Error(ErrorKind::data,
              compose("{}the table has no numeric column{}.{}", prefix_of(dataset),
                      fields.empty() ? "" : ", only " + some_of(names_of_fields(fields)),
                      noted == fields.end() ? Message() : field_note_line(*noted)));
}

Record side_by_side(std::span<const std::size_t> fields, std::span<const DType> dtypes,
                    std::size_t cell_bytes) {
  Record record;
  for (std::size_t column = 0; column < fields.size(); ++column) {
    record.cells.push_back({fields[column], dtypes[column], record.bytes});
    record.bytes += cell_bytes;
  }
  return record;
}

/// Records, under the description of the array that they make up.
class RecordSource : public SerialSource {
 public:
  RecordSource(std::shared_ptr<SerialSource> records, ArrayInfo info, std::string name)
      : records_(std::move(records)), info_(std::move(info)), name_(std::move(name)) {}

  [[nodiscard]] ArrayInfo info() const override { return info_; }
  [[nodiscard]] std::string name() const override { return name_; }
  std::optional<Piece> next(std::size_t bytes) override { return records_->next(bytes); }
  Filled fill(const Piece& piece, std::span<std::byte> target) override {
    return records_->fill(piece, target);
  }
  [[nodiscard]] std::size_t largest_piece() const override { return records_->largest_piece(); }
  [[nodiscard]] bool can_rewind() const override { return records_->can_rewind(); }
  void rewind() override { records_->rewind(); }

 private:
  std::shared_ptr<SerialSource> records_;
  ArrayInfo info_;
  std::string name_;
};

class AmendedRecords final : public RecordSource {
 public:
  AmendedRecords(std::shared_ptr<SerialSource> records, std::size_t record_bytes,
                 std::function<void(std::byte*)> amend)
      : RecordSource(std::move(records), {}, ""),
        record_bytes_(record_bytes),
        amend_(std::move(amend)) {}

  Filled fill(const Piece& piece, std::span<std::byte> target) override {
    const Filled filled = RecordSource::fill(piece, target);
    for (std::size_t offset = 0; offset < filled.bytes; offset += record_bytes_) {
      amend_(&target[offset]);
    }
    return filled;
  }

 private:
  std::size_t record_bytes_;
  std::function<void(std::byte*)> amend_;
};

}  // namespace

std::string some_of(std::span<const std::string> names, std::size_t max_named) {
  std::string list;
  for (const std::string& name : names.first(std::min(max_named, names.size()))) {
    list += fmt::format("{}\"{}\"", list.empty() ? "" : ", ", name);
  }
  return names.size() > max_named ? fmt::format("{} and {} more", list, names.size() - max_named)
                                  : list;
}

DType common_dtype(DType a, DType b) {
  if (a == b || a == DType::boolean || b == DType::boolean) {
    return a == DType::boolean ? b : a;
  }
  if (size_of(a) > size_of(b)) {
    std::swap(a, b);
  }
  const bool is_narrower = size_of(a) < size_of(b);
  if (traits_of(a).kind == traits_of(b).kind) {
    return is_narrower ? b : DType::float32;  // Only float16 and bfloat16 share a kind and a size.
  }
  if (is_float(a) || is_float(b)) {
    const auto [real, integer] = is_float(a) ? std::pair(a, b) : std::pair(b, a);
    return size_of(integer) < size_of(real) ? real : common_dtype(float_above(integer), real);
  }
  return is_narrower && is_signed_integer(b) ? b : signed_above(b);
}

std::vector<std::size_t> find_columns(std::span<const std::string> names, std::size_t count,
                                      std::span<const std::string> columns,
                                      const std::string& prefix) {
  constexpr std::size_t repeated = ~std::size_t{0};
  std::unordered_map<std::string_view, std::size_t> named;
  for (std::size_t index = 0; index < names.size() && !columns.empty(); ++index) {
    const auto [entry, is_new] = named.try_emplace(names[index], index);
    entry->second = is_new ? index : repeated;
  }
  std::vector<std::size_t> found;
  found.reserve(columns.size());
  const std::string* by_position = nullptr;
  const std::string* by_name = nullptr;  // One that as a number would be another column.
  for (const std::string& column : columns) {
    const std::optional<std::size_t> position = position_in(column, count);
    const auto entry = named.find(column);
    if (entry == named.end() && !position) {
      csv::require_utf8_names(names,
                              fmt::format("{}there is no column \"{}\", and ", prefix, column));
      const std::string valid = count == 0 ? "It has none" : fmt::format("Use 0 to {}", count - 1);
      throw Error(ErrorKind::argument,
                  fmt::format("{}there is no column \"{}\". {}{}.", prefix, column, valid,
                              names.empty() ? "" : ", or a name: " + some_of(names)));
    }
    found.push_back(entry == named.end() ? *position : entry->second);
    if (found.back() == repeated) {
      throw Error(ErrorKind::argument,
                  fmt::format("{}several columns are named \"{}\". Choose one by its number.",
                              prefix, column));
    }
    // A column that shares its name has no other way to be chosen.
    if (entry == named.end() && *position < names.size() && named[names[*position]] != repeated) {
      by_position = &column;
    }
    by_name = position && position != found.back() ? &column : by_name;
  }
  if (by_position != nullptr && by_name != nullptr) {
    throw Error(ErrorKind::argument,
                fmt::format("{}the choice of columns is ambiguous: {} is a column's name, and {} "
                            "only a position. Choose all by name: {}.",
                            prefix, *by_name, *by_position, some_of(names)));
  }
  return found;
}

std::vector<std::size_t> choose_fields(const Dataset& dataset,
                                       std::span<const std::string> columns) {
  const std::vector<Field> fields = dataset.fields();
  std::vector<std::size_t> numeric = fields_where(fields, &Field::is_numeric);
  if (numeric.empty() && (columns.empty() || !has_choice(fields))) {
    throw_no_numbers(dataset, fields);
  }
  if (columns.empty()) {
    return numeric;
  }
  const std::vector<std::string> names = names_of_fields(fields);
  const std::string prefix = prefix_of(dataset);
  std::unordered_map<std::string_view, std::vector<std::size_t>> lists;
  for (std::size_t index = 0; index < fields.size(); ++index) {
    if (fields[index].list && fields[index].dtype) {
      lists[*fields[index].list].push_back(index);
    }
  }
  std::vector<std::string> singles;
  std::ranges::copy_if(columns, std::back_inserter(singles),
                       [&](const std::string& column) { return !lists.contains(column); });
  const std::vector<std::size_t> found = find_columns(names, names.size(), singles, prefix);
  std::vector<std::size_t> chosen;
  auto next = found.begin();
  for (const std::string& column : columns) {
    if (const auto list = lists.find(column); list != lists.end()) {
      chosen.insert(chosen.end(), list->second.begin(), list->second.end());
    } else if (const Field& field = fields[chosen.emplace_back(*next++)]; !field.dtype) {
      throw Error(ErrorKind::data,
                  compose("{}the column \"{}\" is not numeric. Choose other columns.{}", prefix,
                          field.name, field_note_line(field)));
    }
  }
  return chosen;
}

std::vector<std::size_t> typed_fields(const Dataset& dataset) {
  return fields_where(dataset.fields(), &Field::dtype);
}

ArrayInfo info_of(const Dataset& dataset, std::span<const std::size_t> fields) {
  const std::vector<Field> all = dataset.fields();
  ArrayInfo info{.dtype = DType::boolean, .shape = {dataset.rows(), std::ssize(fields)}};
  std::optional<DType> scaled;
  for (const std::size_t index : fields) {
    const Field& field = all[index];
    info.dtype = common_dtype(info.dtype, *field.dtype);
    const DType own = field.stored_as_float ? *field.dtype : DType::float32;
    scaled = common_dtype(scaled.value_or(own), own);
    if (dataset.has_names()) {
      info.column_names.push_back(field.name);
    }
  }
  info.scaled_dtype = scaled;
  for (const Field& field : all) {
    if (!field.is_numeric()) {
      info.skipped_columns.push_back(field.name);
    }
  }
  return info;
}

Record record_of(std::span<const std::size_t> fields, DType dtype) {
  return side_by_side(fields, std::vector(fields.size(), dtype), size_of(dtype));
}

Record record_of(const Dataset& dataset, std::span<const std::size_t> fields) {
  return record_of(fields, info_of(dataset, fields).dtype);
}

std::shared_ptr<SerialSource> records_as(std::shared_ptr<SerialSource> records, ArrayInfo info,
                                         std::string name) {
  return std::make_shared<RecordSource>(std::move(records), std::move(info), std::move(name));
}

std::shared_ptr<SerialSource> amended_records(std::shared_ptr<SerialSource> records,
                                              std::size_t record_bytes,
                                              std::function<void(std::byte*)> amend) {
  return std::make_shared<AmendedRecords>(std::move(records), record_bytes, std::move(amend));
}

std::shared_ptr<Source> read_fields(Dataset& dataset, std::span<const std::size_t> fields,
                                    std::size_t memory) {
  ArrayInfo info = info_of(dataset, fields);
  const DType common = info.dtype;
  if (std::shared_ptr<Source> columns = dataset.read_columns(fields, common)) {
    return columns;
  }
  return read_fields_as(dataset, fields, std::move(info), std::vector(fields.size(), common),
                        memory);
}

std::shared_ptr<Source> read_fields_as(Dataset& dataset, std::span<const std::size_t> fields,
                                       ArrayInfo info, std::span<const DType> dtypes,
                                       std::size_t memory) {
  const Record record = side_by_side(fields, dtypes, size_of(info.dtype));
  return records_as(dataset.read(record, std::nullopt, memory), std::move(info), dataset.name());
}

ArrayInfo DatasetSource::info() const {
  const std::vector<Field> fields = dataset_->fields();
  const std::vector<std::size_t> numeric = fields_where(fields, &Field::is_numeric);
  if (numeric.empty() && !has_choice(fields)) {
    throw_no_numbers(*dataset_, fields);
  }
  return info_of(*dataset_, numeric);
}

}  // namespace gpuferry::detail
