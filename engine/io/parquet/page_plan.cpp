#include "engine/io/parquet/page_plan.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <map>
#include <utility>

#include "engine/io/arrow/decimal.hpp"
#include "engine/io/table/dataset_source.hpp"
#include "kernels/common/element.hpp"

namespace gpuferry::detail {
namespace {

/// How Parquet stores Arrow's type.
PhysicalType physical_type_of(DType dtype) {
  switch (dtype) {
    case DType::float16:
      return PhysicalType::fixed_bytes;
    case DType::float32:
      return PhysicalType::float32;
    case DType::float64:
      return PhysicalType::float64;
    default:
      return size_of(dtype) == 8 ? PhysicalType::int64 : PhysicalType::int32;
  }
}

/// Above 255 for what is no number.
std::int64_t plain_bytes_of(const ParquetLeaf& leaf) {
  switch (leaf.type) {
    case PhysicalType::boolean:
      return 0;
    case PhysicalType::int32:
    case PhysicalType::float32:
      return 4;
    case PhysicalType::int64:
    case PhysicalType::float64:
      return 8;
    case PhysicalType::fixed_bytes:
      return leaf.length > 0 ? leaf.length : std::numeric_limits<std::int64_t>::max();
    default:
      return std::numeric_limits<std::int64_t>::max();
  }
}

/// Fills in what the stored values are. False if kernels do not know them.
bool describe_values(const ArrowType& number, const ParquetLeaf& leaf, LeafRule& rule) {
  const std::int64_t bytes = plain_bytes_of(leaf);
  rule.stored_bytes = static_cast<std::uint8_t>(bytes);
  rule.from = number.dtype;
  if (number.storage == Storage::decimal) {
    rule.from = leaf.type == PhysicalType::int32 ? DType::int32 : DType::int64;
    rule.is_big_endian = leaf.type == PhysicalType::fixed_bytes;
    rule.divisor = exact_divisor(number.scale).value_or(0);
    return rule.divisor != 0 && bytes <= number.width &&
           (rule.is_big_endian || leaf.type == physical_type_of(rule.from));
  }
  if (number.storage == Storage::bits) {
    return leaf.type == PhysicalType::boolean;
  }
  return number.storage == Storage::plain && leaf.type == physical_type_of(number.dtype) &&
         (number.dtype != DType::float16 || bytes == 2);
}

std::uint64_t missing_cell(DType dtype) {
  return visit_dtype(dtype, []<class T>(std::type_identity<T>) {
    std::uint64_t bits = 0;
    if constexpr (is_float_element<T>) {
      const T cell = rounded_to<T>(std::numeric_limits<double>::quiet_NaN());
      std::memcpy(&bits, &cell, sizeof cell);
    }
    return bits;
  });
}

/// The kernels know numbers and one list of them, in most forms.
ColumnRead column_read(const ParquetFooter& footer, std::size_t field, DType dtype) {
  const auto [column, element] = footer.table->places[field];
  const ArrowType& type = footer.table->columns[column];
  const ParquetLeaf& leaf =
      footer.metadata.leaves[static_cast<std::size_t>(footer.first_leaves[column])];
  const bool is_list = type.storage == Storage::fixed_list;
  const ArrowType& number = is_list ? type.children[0] : type;
  LeafRule rule{.missing = missing_cell(dtype),
                .width = static_cast<std::uint32_t>(type.numbers),
                .to = dtype,
                .cell_bytes = static_cast<std::uint8_t>(size_of(dtype)),
                .is_list = is_list,
                .max_definition = static_cast<std::uint8_t>(leaf.max_definition),
                .min_definition =
                    static_cast<std::uint8_t>(leaf.max_definition - (leaf.is_optional ? 1 : 0))};
  const bool is_known = leaf.max_repetition == (is_list ? 1 : 0) &&
                        leaf.max_definition <= (is_list ? 3 : 1) &&
                        common_dtype(number.dtype, dtype) == dtype && dtype != DType::bfloat16 &&
                        describe_values(number, leaf, rule);
  return {column, field - static_cast<std::size_t>(element), rule, is_known};
}

std::vector<ColumnRead> column_reads(const ParquetPart& part, const Record& record,
                                     std::vector<CellPlace>& cells) {
  std::vector<ColumnRead> reads;
  std::map<std::pair<std::size_t, DType>, std::size_t> known;
  for (std::size_t index = 0; index < record.cells.size(); ++index) {
    const Cell& cell = record.cells[index];
    const FieldPlace place = part.footer->table->places[part.fields[index]];
    const auto [entry, is_new] = known.try_emplace({place.column, cell.dtype}, reads.size());
    if (is_new) {
      reads.push_back(column_read(*part.footer, part.fields[index], cell.dtype));
    }
    cells.push_back(
        {static_cast<std::uint32_t>(entry->second), static_cast<std::uint32_t>(place.element),
         static_cast<std::uint32_t>(cell.offset), reads[entry->second].rule.cell_bytes});
  }
  return reads;
}

}  // namespace

// A list that is null has one value in place of its width, so the count tells.
bool PagePlan::suits_kernels(const GroupRun& run, const ColumnRead& read) const {
  const ColumnChunk& chunk = chunk_of(run, read);
  const std::int64_t length = rows->starts[run.group + 1] - rows->starts[run.group];
  const bool knows_codec = chunk.codec == Codec::none || chunk.codec == Codec::snappy ||
                           chunk.codec == Codec::gzip || chunk.codec == Codec::zstd;
  return read.is_known && knows_codec && chunk.values == length * read.rule.width &&
         chunk.offset >= 0 && chunk.stored_bytes >= 0 &&
         chunk.offset <= footer_of(run).status.st_size - chunk.stored_bytes;
}

PagePlan::PagePlan(std::shared_ptr<const ParquetRows> files,
                   const std::optional<std::vector<RowRange>>& ranges, std::size_t max_cell_bytes)
    : rows(std::move(files)) {
  const ParquetPart* previous = nullptr;
  for (const ParquetPart& part : rows->parts) {
    if (const ParquetPart* other = std::exchange(previous, &part);
        other != nullptr && other->fields == part.fields &&
        other->footer->metadata.schema == part.footer->metadata.schema) {
      columns.push_back(columns.back());
      continue;
    }
    std::vector<CellPlace> own;
    std::vector<ColumnRead>& reads = columns.emplace_back(column_reads(part, rows->record, own));
    if (cells.empty() && std::ranges::any_of(reads, &ColumnRead::is_known)) {
      cells = std::move(own);
    } else if (own != cells) {
      for (ColumnRead& read : reads) {
        read.is_known = false;
      }
    }
  }
  RangeCursor cursor(ranges, rows->starts.back());
  while (const std::optional<std::int64_t> row = cursor.row()) {
    const std::size_t group = block_of_row(rows->starts, *row);
    GroupRun run{group,
                 {*row, cursor.take_until(rows->starts[group + 1])},
                 runs.empty() ? 0 : runs.back().end()};
    std::size_t cell_bytes = 0;
    for (const ColumnRead& read : columns_of(run)) {
      if (suits_kernels(run, read)) {
        ++run.kernel_chunks;
        run.stored_bytes += static_cast<std::size_t>(chunk_of(run, read).stored_bytes);
      } else if (cell_bytes <= max_cell_bytes) {
        cell_bytes += read.cell_bytes_in(run.rows.count);
      }
    }
    if (cell_bytes > max_cell_bytes) {
      run.kernel_chunks = run.stored_bytes = 0;
    }
    runs.push_back(run);
  }
}

}  // namespace gpuferry::detail
