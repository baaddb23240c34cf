#include "engine/io/arrow/batch_records.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <any>
#include <utility>

#include "engine/io/arrow/copy_numbers.hpp"
#include "engine/memory/sizes.hpp"
#include "gpuferry/error.hpp"
#include "kernels/transpose/kernel.hpp"

namespace gpuferry::detail {
namespace {

/// Each column writes to every record of a band, which should therefore stay in the first cache.
constexpr std::size_t band_bytes = 16 * kib;

/// Fewer rows do not repay finding each column, nor use the whole of its cache lines.
constexpr std::size_t min_band_rows = 32;

/// Cells that one copy serves: a field, or several side by side in the record that need no change.
/// Those are elements of one list, or else columns.
struct CellRun {
  FieldView field;
  Cell cell;
  std::size_t count = 1;
  std::vector<const std::byte*> columns{};
};

const std::byte* address_of_row(const FieldView& field, DType dtype, std::int64_t row) {
  return static_cast<const std::byte*>(field.array().buffers[1]) +
         (static_cast<std::size_t>(field.walk().at(row)) * size_of(dtype));
}

std::vector<CellRun> runs_of_cells(const ArrowTable& table, const Record& record,
                                   const BatchRows& part) {
  std::vector<CellRun> runs;
  for (const Cell& cell : record.cells) {
    CellRun* const run = runs.empty() ? nullptr : &runs.back();
    const bool adjoins = run != nullptr && cell.dtype == run->cell.dtype &&
                         cell.offset == run->cell.offset + (run->count * size_of(cell.dtype)) &&
                         needs_no_change(run->field, cell.dtype);
    if (adjoins && run->columns.empty() && table.places[cell.field].element > 0 &&
        cell.field == run->cell.field + run->count) {
      ++run->count;
      continue;
    }
    const FieldView field(table, *part.batch, cell.field, part.batch_start);
    const bool is_column = field.walk().step == 1 && needs_no_change(field, cell.dtype);
    if (adjoins && is_column && !run->columns.empty()) {
      ++run->count;
    } else {
      runs.push_back({field, cell});
    }
    if (is_column) {
      runs.back().columns.push_back(address_of_row(field, cell.dtype, 0));
    }
  }
  return runs;
}

void copy_cell_run(const CellRun& run, RowRange rows, std::byte* records, std::size_t stride) {
  std::byte* to = records + run.cell.offset;
  const std::size_t size = size_of(run.cell.dtype);
  if (run.count == 1) {
    copy_numbers(run.field, rows, {to, run.cell.dtype, stride});
  } else if (!run.columns.empty()) {
    cpu::interleave(size, run.columns, static_cast<std::size_t>(rows.first),
                    static_cast<std::size_t>(rows.count), to, stride);
  } else {
    for (std::int64_t row = rows.first; row < rows.first + rows.count; ++row, to += stride) {
      std::memcpy(to, address_of_row(run.field, run.cell.dtype, row), run.count * size);
    }
  }
}

}  // namespace

BatchRecords::BatchRecords(std::shared_ptr<const ArrowTable> table, Record record,
                           std::size_t memory)
    : table_(std::move(table)),
      record_(std::move(record)),
      largest_piece_(
          whole_units(std::min(min_band_rows * record_.bytes, memory / 32), record_.bytes)) {}

Piece BatchRecords::cut(BatchRows& rest, std::size_t target_bytes) const {
  return cut_rows(rest, std::max(target_bytes, largest_piece_) / record_.bytes);
}

Piece BatchRecords::cut_rows(BatchRows& rest, std::size_t max_rows) const {
  BatchRows part = rest;
  part.rows.count = std::min(rest.rows.count, static_cast<std::int64_t>(max_rows));
  rest.rows = {rest.rows.first + part.rows.count, rest.rows.count - part.rows.count};
  return {static_cast<std::size_t>(part.rows.count) * record_.bytes, std::move(part)};
}

Filled BatchRecords::fill(const Piece& piece, std::span<std::byte> target) {
  return fill_records(*table_, record_, std::any_cast<const BatchRows&>(piece.token), target);
}

Filled fill_records(const ArrowTable& table, const Record& record, const BatchRows& part,
                    std::span<std::byte> target) {
  const std::vector<CellRun> runs = runs_of_cells(table, record, part);
  const auto band = static_cast<std::int64_t>(std::max(band_bytes / record.bytes, min_band_rows));
  for (std::int64_t done = 0; done < part.rows.count; done += band) {
    const RowRange rows{part.rows.first + done, std::min(band, part.rows.count - done)};
    std::byte* records = target.data() + (static_cast<std::size_t>(done) * record.bytes);
    for (const CellRun& run : runs) {
      copy_cell_run(run, rows, records, record.bytes);
    }
  }
  return {part.rows.count, static_cast<std::size_t>(part.rows.count) * record.bytes};
}

RangeCursor::RangeCursor(const std::optional<std::vector<RowRange>>& ranges, std::int64_t rows)
    : ranges_(ranges.value_or(std::vector<RowRange>{{0, rows}})) {
  for (const RowRange& range : ranges_) {
    if (range.first < 0 || range.count < 0 || range.first > rows - range.count) {
      throw Error(ErrorKind::argument, fmt::format("{} rows from row {} on are not among {}.",
                                                   range.count, range.first, rows));
    }
  }
  std::erase_if(ranges_, [](const RowRange& range) { return range.count == 0; });
}

std::optional<std::int64_t> RangeCursor::row() const {
  return index_ < ranges_.size() ? std::optional(ranges_[index_].first + done_) : std::nullopt;
}

std::int64_t RangeCursor::take_until(std::int64_t end) {
  const RowRange& range = ranges_[index_];
  const std::int64_t count = std::min(range.count, end - range.first) - done_;
  done_ += count;
  if (done_ == range.count) {
    ++index_;
    done_ = 0;
  }
  return count;
}

std::size_t block_of_row(std::span<const std::int64_t> starts, std::int64_t row) {
  return static_cast<std::size_t>(std::ranges::upper_bound(starts, row) - starts.begin()) - 1;
}

std::vector<std::size_t> fields_of_record(const Record& record) {
  std::vector<std::size_t> fields(record.cells.size());
  std::ranges::transform(record.cells, fields.begin(), &Cell::field);
  return fields;
}

}  // namespace gpuferry::detail
