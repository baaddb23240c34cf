#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "engine/io/arrow/arrow_dataset.hpp"
#include "engine/io/arrow/field_view.hpp"
#include "engine/io/parquet/parquet.hpp"
#include "engine/io/parquet/parquet_file.hpp"
#include "engine/io/parquet/parquet_records.hpp"
#include "engine/memory/sizes.hpp"

namespace gpuferry::detail {
namespace {

/// Of a batch that is passed through: on average, and if each value were its column's longest.
constexpr std::size_t passthrough_batch_bytes = 4 * mib;
constexpr std::size_t max_passthrough_batch_bytes = 16 * mib;

/// Decodes some columns of the whole file on the calling thread.
class FileScan {
 public:
  FileScan(std::shared_ptr<const ParquetFooter> footer, std::vector<std::size_t> columns)
      : footer_(std::move(footer)), columns_(std::move(columns)) {}

  std::shared_ptr<const RecordBatch> next() {
    while (!scan_ || scan_->has_ended()) {
      if (group_ == footer_->groups.size()) {
        return nullptr;
      }
      if (!file_) {
        file_ = std::make_shared<ParquetFile>(
            footer_, footer_->batch_rows(columns_, passthrough_batch_bytes));
      }
      scan_.reset();
      file_->fit_batches_to(group_, columns_, max_passthrough_batch_bytes);
      scan_.emplace(file_, group_++, columns_);
    }
    return scan_->next_batch();
  }

 private:
  std::shared_ptr<const ParquetFooter> footer_;
  std::vector<std::size_t> columns_;
  std::shared_ptr<ParquetFile> file_;
  std::size_t group_ = 0;
  std::optional<GroupScan> scan_;
};

bool has_nanoseconds(const ArrowType& type) {
  return type.format.starts_with("tsn") || std::ranges::any_of(type.children, has_nanoseconds);
}

/// Compares the two readings of INT96 timestamps, neither of which holds them all: nanoseconds wrap
/// around outside the years 1677 to 2262, and microseconds drop digits.
struct Int96Check {
  void add(const ArrowType& type, const ArrowArray& nanos, const ArrowType& other_type,
           const ArrowArray& micros) {
    for (std::size_t child = 0; child < type.children.size(); ++child) {
      add(type.children[child], *nanos.children[child], other_type.children[child],
          *micros.children[child]);
    }
    const void* validity = validity_of(nanos);
    for (std::int64_t row = 0; row < nanos.length && type.format != other_type.format; ++row) {
      if (validity == nullptr || bit_at(validity, nanos.offset + row)) {
        const auto micro = element_at<std::int64_t>(micros.buffers[1], micros.offset + row);
        wraps = wraps || micro >= INT64_MAX / 1000 || micro < INT64_MIN / 1000;
        drops_digits =
            drops_digits || static_cast<std::uint64_t>(micro) * 1000 !=
                                element_at<std::uint64_t>(nanos.buffers[1], nanos.offset + row);
      }
    }
  }

  bool wraps = false;
  bool drops_digits = false;
};

/// The footer under which the file's INT96 timestamps keep their values. Only their values tell.
std::shared_ptr<const ParquetFooter> with_exact_int96(std::shared_ptr<const ParquetFooter> nanos) {
  const std::vector<ArrowType>& types = nanos->table->columns;
  if (std::ranges::none_of(types, has_nanoseconds)) {
    return nanos;
  }
  std::shared_ptr<const ParquetFooter> micros = nanos->in_microseconds();
  const std::vector<ArrowType>& other_types = micros->table->columns;
  Int96Check check;
  for (std::size_t column = 0; column < types.size(); ++column) {
    if (are_laid_out_alike(types[column], other_types[column])) {
      continue;
    }
    FileScan first(nanos, {column});
    FileScan second(micros, {column});
    while (const std::shared_ptr<const RecordBatch> batch = first.next()) {
      check.add(types[column], *(*batch)[column].array, other_types[column],
                *(*second.next())[column].array);
    }
    if (check.wraps && check.drops_digits) {
      nanos->table->fail(fmt::format(
          "the INT96 timestamps, as in \"{}\", have both nanoseconds and years outside 1677 to "
          "2262, which no output can hold together. Write an npy file for the numbers alone.",
          types[column].name));
    }
  }
  return check.wraps ? micros : nanos;
}

class ParquetDataset final : public ArrowDataset {
 public:
  explicit ParquetDataset(std::shared_ptr<const ParquetFooter> footer)
      : ArrowDataset(footer->table), footer_(std::move(footer)) {}

  void survey(IoExecutor& executor, const Demand& demand) override {
    std::vector<std::size_t> open = unsettled(demand.fields);
    std::erase_if(open,
                  [&](std::size_t field) { return !table()->type_of(field).may_have_nulls(); });
    std::vector<std::size_t> uncounted;
    for (const std::size_t field : open) {
      if (const std::optional<bool> has_nulls = footer_->has_nulls(table()->places[field].column)) {
        settle(field, *has_nulls);
      } else {
        uncounted.push_back(field);
      }
    }
    if (!uncounted.empty()) {
      search_for_nulls(executor, uncounted);
    }
  }

  [[nodiscard]] std::int64_t rows() const override { return footer_->starts.back(); }

  [[nodiscard]] std::vector<std::int64_t> block_starts() const override {
    std::vector<std::int64_t> starts{0};
    for (const std::int64_t start : footer_->starts) {
      if (start > starts.back() && start < rows()) {
        starts.push_back(start);
      }
    }
    return starts;
  }

  [[nodiscard]] std::shared_ptr<SerialSource> read(
      const Record& record, const std::optional<std::vector<RowRange>>& ranges,
      std::size_t memory) override {
    return parquet_records(
        std::make_shared<const ParquetRows>(parquet_parts(fields_of_record(record)), record),
        ranges, memory);
  }

  [[nodiscard]] std::vector<ParquetPart> parquet_parts(
      std::span<const std::size_t> fields) const override {
    return {{footer_, {fields.begin(), fields.end()}}};
  }

 private:
  const std::shared_ptr<const ParquetFooter>& scanned_footer() {
    const std::scoped_lock lock(scanned_mutex_);
    if (!scanned_footer_) {
      scanned_footer_ = with_exact_int96(footer_);
    }
    return scanned_footer_;
  }

  std::shared_ptr<const ArrowTable> scanned_table() override { return scanned_footer()->table; }

  [[nodiscard]] std::pair<RowRange, std::int64_t> place_in_whole() const override {
    return {{footer_->first_row, rows()}, footer_->file_rows};
  }

  NextBatch scan(std::vector<std::size_t> columns) override {
    return [scan = std::make_shared<FileScan>(scanned_footer(), std::move(columns))] {
      return scan->next();
    };
  }

  void search_for_nulls(IoExecutor& executor, const std::vector<std::size_t>& fields) {
    const std::size_t share = executor.memory() / static_cast<std::size_t>(executor.threads());
    const auto file = std::make_shared<const ParquetFile>(
        footer_, footer_->batch_rows(table()->columns_of(fields), share));
    std::vector<std::atomic<bool>> has_nulls(fields.size());
    executor.for_each(std::ssize(fields) * std::ssize(footer_->groups), [&](std::int64_t task) {
      const std::size_t index = static_cast<std::size_t>(task) % fields.size();
      const std::size_t group = static_cast<std::size_t>(task) / fields.size();
      GroupScan scan(file, group, {table()->places[fields[index]].column});
      while (!scan.has_ended() && !has_nulls[index]) {
        executor.check();
        if (column_has_nulls(*table(), *scan.next_batch(), fields[index])) {
          has_nulls[index] = true;
        }
      }
    });
    for (std::size_t index = 0; index < fields.size(); ++index) {
      settle(fields[index], has_nulls[index]);
    }
  }

  std::shared_ptr<const ParquetFooter> footer_;
  std::mutex scanned_mutex_;
  std::shared_ptr<const ParquetFooter> scanned_footer_;
};

}  // namespace

std::shared_ptr<Dataset> parquet_dataset(const InputFile& input, const std::filesystem::path& path,
                                         std::shared_ptr<ParquetBackend> backend,
                                         const Dataset* similar, std::optional<GroupRange> part) {
  const auto others = similar != nullptr ? similar->parquet_parts({}) : std::vector<ParquetPart>();
  return std::make_shared<ParquetDataset>(std::make_shared<const ParquetFooter>(
      input, path, std::move(backend), others.empty() ? nullptr : others[0].footer.get(), part));
}

}  // namespace gpuferry::detail
