#include "engine/io/parquet/parquet_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>

#include "engine/io/parquet/parquet.hpp"
#include "engine/io/parquet/parquet_module.hpp"
#include "engine/memory/sizes.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

/// pyarrow takes the GIL three times for each batch, and with smaller ones the workers queue for
/// it.
constexpr std::size_t max_batch_rows = 262'144;

/// A decoder holds more than this for each column anyway.
constexpr std::size_t min_batch_bytes_a_column = 8 * kib;

/// What a batch may have of each column even where that takes it beyond its size.
constexpr std::size_t max_bytes_a_column = 32 * kib;

/// Keeps every count of elements and bytes within 64 bits.
constexpr std::int64_t max_parquet_rows = std::int64_t{1} << 39;

constexpr std::string_view save_again = "If it is damaged, copy or save it again.";

/// A file that changes explains any fault, and spoils any result.
void decode_from(const InputFile& input, std::string_view what, const std::function<void()>& call) {
  try {
    call_backend(fmt::format("{}: cannot read {}", input.name(), what), save_again, call);
  } catch (const Error& error) {
    input.require_unchanged(input.size());
    if (error.system_code() != 0) {
      throw_file_error(input.name(), "read", error.system_code());
    }
    throw;
  }
  input.require_unchanged(input.size());
}

/// The bytes of the footer. Unset if its length leaves the file.
std::optional<std::string> read_footer_of(const InputFile& input) {
  constexpr std::int64_t usual_tail = 4096;
  const auto fail = [&input](std::string_view verdict) {
    throw Error(ErrorKind::data, fmt::format("{} {}", input.name(), verdict));
  };
  if (!input.is_regular()) {
    fail("is Parquet in a pipe, and Parquet is read from its end. Name the file.");
  }
  const std::int64_t size = std::min(input.size(), std::ssize(parquet_magic));
  const std::string head = input.read(0, size);
  const std::int64_t tail_bytes = std::min(input.size(), usual_tail);
  const std::string tail = input.read(input.size() - tail_bytes, tail_bytes);
  if (tail.ends_with("PARE")) {
    fail("is an encrypted Parquet file. Decrypt it first.");
  }
  if (!parquet_magic.starts_with(head)) {
    fail("is not a Parquet file: it does not start with PAR1. Check the program that wrote it.");
  }
  if (!tail.ends_with(parquet_magic) || input.size() < 3 * size) {
    fail(
        fmt::format("is truncated: its {} bytes do not end in a Parquet footer. Copy or save "
                    "the file again.",
                    input.size()));
  }
  std::uint32_t bytes = 0;
  const std::size_t known = tail.size() - parquet_magic.size() - sizeof bytes;
  std::memcpy(&bytes, &tail[known], sizeof bytes);
  if (bytes <= known) {
    return tail.substr(known - bytes, bytes);
  }
  const std::int64_t end = input.size() - std::ssize(parquet_magic) - std::int64_t{sizeof bytes};
  return bytes > end ? std::nullopt : std::optional(input.read(end - bytes, bytes));
}

/// Arrow reads some of Parquet's types as plain bytes. Of those, an enum is text, and the others
/// cannot be written again. `leaf` is the first of `type`, which is `column` or lies in it.
void restore_annotations(ParquetReader& reader, ArrowType& column, ArrowType& type, int& leaf) {
  for (ArrowType& child : type.children) {
    restore_annotations(reader, column, child, leaf);
  }
  if (!type.children.empty()) {
    return;
  }
  const bool is_bytes =
      (type.format == "z" || type.format == "w:12") && !type.metadata_at("ARROW:extension:name");
  const std::string annotation = is_bytes ? reader.annotation(leaf) : "None";
  ++leaf;
  if (annotation == "Enum") {
    type.format = "u";
  } else if (annotation != "None") {
    column.set_metadata({{std::string(not_for_parquet_key),
                          fmt::format("its type {} would become plain bytes. Write an npy file for "
                                      "the numbers alone.",
                                      annotation)}});
  }
}

/// Reads the file's schema for a footer that has its backend and its unit.
void read_schema(const InputFile& input, ParquetFooter& footer) {
  ArrowType root;
  decode_from(input, "the Parquet footer", [&] {
    const std::unique_ptr<ParquetReader> reader =
        footer.backend->open(input.file().descriptor(), 1, footer.int96_unit);
    Owned<ArrowSchema> schema;
    reader->export_schema(schema.get());
    root = import_type(*schema, "");
    for (int leaf = 0; ArrowType& column : root.children) {
      restore_annotations(*reader, column, column, leaf);
    }
  });
  footer.table = std::make_shared<const ArrowTable>(std::move(root), input.name());
}

}  // namespace

ParquetFooter::ParquetFooter(const InputFile& input, const std::filesystem::path& path,
                             std::shared_ptr<ParquetBackend> given, const ParquetFooter* similar,
                             std::optional<GroupRange> part) {
  const std::optional<std::string> stored = read_footer_of(input);
  absolute = path == "-" ? path : std::filesystem::absolute(path);
  status = input.status();
  std::optional<FileMetadata> read = stored ? read_file_metadata(*stored) : std::nullopt;
  if (read && similar != nullptr && read->schema == similar->metadata.schema) {
    backend = similar->backend;
    const auto renamed = std::make_shared<ArrowTable>(*similar->table);
    renamed->name = input.name();
    table = renamed;
  } else {
    backend = backend_or_module(std::move(given), input.name());
    read_schema(InputFile(path), *this);  // `input` may have left its descriptor to a pool.
  }
  for (const ArrowType& type : table->columns) {
    first_leaves.push_back(first_leaves.back() + type.leaves());
  }
  if (!read || first_leaves.back() > std::ssize(read->leaves)) {
    table->fail(fmt::format("cannot read the Parquet footer: it is malformed. {}", save_again));
  }
  metadata = *std::move(read);
  const std::vector<RowGroup>& all = metadata.groups;
  const auto [first, count] = part.value_or(GroupRange{0, all.size()});
  if (first + count > all.size()) {
    table->fail(fmt::format("it has only {} row groups.", all.size()));
  }
  first_group = first;
  for (std::size_t index = 0; index < all.size(); ++index) {
    const std::int64_t rows = all[index].rows;
    if (rows < 0 || rows > max_parquet_rows - file_rows) {
      table->fail(fmt::format("the footer gives row group {} a length of {} rows. {}", index, rows,
                              save_again));
    }
    file_rows += rows;
    if (index < first) {
      first_row += rows;
    } else if (index < first + count) {
      groups.push_back(all[index]);
      starts.push_back(starts.back() + rows);
    }
  }
}

// A pipe may have taken its place, and would block.
InputFile ParquetFooter::reopen() const {
  InputFile input(absolute == "-" ? File::duplicate(STDIN_FILENO, table->name)
                                  : File::open(absolute, O_RDONLY | O_NONBLOCK, table->name));
  const auto identity = [](const struct stat& of) {
    return std::tuple(of.st_dev, of.st_ino, of.st_size, of.st_mtim.tv_sec, of.st_mtim.tv_nsec);
  };
  if (input.size() < status.st_size) {
    input.throw_cut_short(status.st_size, input.size());
  }
  if (identity(input.status()) != identity(status)) {
    throw_file_changed(input.name());
  }
  return input;
}

std::optional<bool> ParquetFooter::has_nulls(std::size_t column) const {
  std::optional<bool> answer = false;
  for (std::size_t group = 0; group < metadata.groups.size(); ++group) {
    const std::int64_t nulls = metadata.chunk(group, first_leaves[column]).nulls;
    if (nulls > 0) {
      return true;
    }
    if (nulls < 0) {
      answer.reset();
    }
  }
  return answer;
}

std::shared_ptr<const ParquetFooter> ParquetFooter::in_microseconds() const {
  const auto footer = std::make_shared<ParquetFooter>(*this);
  footer->int96_unit = Int96Unit::microseconds;
  read_schema(reopen(), *footer);
  return footer;
}

std::size_t ParquetFooter::row_bytes(std::span<const std::size_t> columns) const {
  std::size_t bytes = 0;
  for (const std::size_t column : columns) {
    const ArrowType& type = table->columns[column];
    const ArrowType& number = type.innermost();
    bytes += static_cast<std::size_t>(type.numbers) *
             std::max(size_of(number.dtype), static_cast<std::size_t>(number.width));
  }
  return bytes;
}

std::int64_t ParquetFooter::batch_rows(std::span<const std::size_t> columns,
                                       std::size_t bytes) const {
  std::size_t each = std::max<std::size_t>(row_bytes(columns), 1);
  const auto is_other = [this](std::size_t column) { return table->columns[column].numbers == 0; };
  if (std::ranges::any_of(columns, is_other)) {
    for (const RowGroup& group : groups) {
      if (group.rows > 0 && group.bytes > 0) {
        each = std::max(each, static_cast<std::size_t>(group.bytes / group.rows));
      }
    }
  }
  const std::size_t rows = std::max(bytes, columns.size() * min_batch_bytes_a_column) / each;
  return static_cast<std::int64_t>(std::clamp<std::size_t>(rows, 1, max_batch_rows));
}

ParquetFile::ParquetFile(std::shared_ptr<const ParquetFooter> footer, std::int64_t batch_rows)
    : footer_(std::move(footer)),
      max_batch_rows_(batch_rows),
      batch_rows_(batch_rows),
      input_(footer_->reopen()) {
  decode_from(input_, "the Parquet footer", [&] {
    reader_ = footer_->backend->open(input_.file().descriptor(), batch_rows, footer_->int96_unit);
  });
}

void ParquetFile::fit_batches_to(std::size_t group, std::span<const std::size_t> columns,
                                 std::size_t bytes) {
  const auto rows = static_cast<double>(std::max<std::int64_t>(footer_->groups[group].rows, 1));
  const auto index = static_cast<int>(footer_->first_group + group);
  const auto room = static_cast<double>(std::max(bytes, columns.size() * max_bytes_a_column));
  double row_bytes = 1;
  decode_from(input_, fmt::format("row group {}", index), [&] {
    for (const std::size_t column : columns) {
      const ArrowType& type = footer_->table->columns[column];
      if (type.numbers > 0 || !type.dictionary.empty()) {
        continue;
      }
      for (int leaf = footer_->first_leaves[column]; leaf < footer_->first_leaves[column + 1];
           ++leaf) {
        // No value is longer than its whole chunk, which spares a look into a small one.
        const ColumnChunk& chunk = footer_->metadata.chunk(footer_->first_group + group, leaf);
        const auto values = static_cast<double>(chunk.values);
        const bool is_small = values * static_cast<double>(chunk.bytes) <= max_bytes_a_column;
        row_bytes +=
            values / rows *
            static_cast<double>(is_small ? chunk.bytes : reader_->longest_repeat(index, leaf));
      }
    }
    batch_rows_ = static_cast<std::int64_t>(
        std::clamp(room / std::max(row_bytes, 1.0), 1.0, static_cast<double>(max_batch_rows_)));
    reader_->set_batch_rows(batch_rows_);
  });
}

GroupScan::GroupScan(std::shared_ptr<const ParquetFile> file, std::size_t group,
                     std::vector<std::size_t> columns)
    : file_(std::move(file)),
      group_(group),
      columns_(std::move(columns)),
      rows_left_(file_->footer_->groups[group].rows) {}

// Arrow does not say in which column it has failed, so each is then read alone.
Owned<ArrowArray> GroupScan::next() {
  try {
    return decode_next();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::data || columns_.size() == 1) {
      throw;
    }
    for (const std::size_t column : columns_) {
      GroupScan alone(file_, group_, {column});
      while (!alone.has_ended() && alone.rows_left_ >= rows_left_) {
        std::ignore = alone.decode_next();
      }
    }
    throw;
  }
}

Owned<ArrowArray> GroupScan::decode_next() {
  const ParquetFooter& footer = *file_->footer_;
  const std::vector<ArrowType>& types = footer.table->columns;
  const auto group = static_cast<int>(footer.first_group + group_);
  const std::string what = columns_.size() > 1 ? fmt::format("row group {}", group)
                                               : fmt::format("the column \"{}\" of row group {}",
                                                             types[columns_[0]].name, group);
  Owned<ArrowArray> array;
  decode_from(file_->input_, what, [&] {
    if (!batches_) {
      std::vector<int> leaves;
      for (const std::size_t column : columns_) {
        for (int leaf = footer.first_leaves[column]; leaf < footer.first_leaves[column + 1];
             ++leaf) {
          leaves.push_back(leaf);
        }
      }
      batches_ = file_->reader_->read(group, leaves);
    }
    const std::int64_t full = std::min(rows_left_, file_->batch_rows_);
    const bool are_numbers = std::ranges::all_of(
        columns_, [&](std::size_t column) { return types[column].numbers > 0; });
    if (!batches_->next(array.get()) || array->length > full ||
        array->length < (are_numbers ? full : 1)) {
      throw Error(ErrorKind::data, fmt::format("it does not have the {} rows that the footer says",
                                               footer.groups[group_].rows));
    }
  });
  rows_left_ -= array->length;
  return array;
}

std::shared_ptr<const RecordBatch> GroupScan::next_batch() {
  Owned<ArrowArray> array = next();
  const ArrowTable& table = *file_->footer_->table;
  auto batch = std::make_shared<RecordBatch>(table, array->length);
  batch->adopt(table, columns_, std::move(array));
  return batch;
}

}  // namespace gpuferry::detail
