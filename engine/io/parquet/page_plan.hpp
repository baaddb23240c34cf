#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/io/parquet/parquet_file.hpp"
#include "engine/io/parquet/parquet_records.hpp"
#include "kernels/decode_pages/kernel.hpp"
#include "kernels/make_records/kernel.hpp"

namespace gpuferry::detail {

/// A column of a file that is read. One whose cells have several types is read for each.
struct ColumnRead {
  std::size_t column;
  std::size_t first_field;  ///< The file's, of the column.
  LeafRule rule;            ///< If kernels do not know it, only the width and the cells' type.
  bool is_known;

  [[nodiscard]] std::size_t cell_bytes_in(std::int64_t count) const {
    return static_cast<std::size_t>(count) * rule.width * rule.cell_bytes;
  }
};

/// Consecutive rows that are read of one row group.
struct GroupRun {
  std::size_t group = 0;      ///< Among `ParquetRows::groups`.
  RowRange rows{};            ///< Among those of all files.
  std::int64_t position = 0;  ///< Of its first row, among those that are read.

  // As far as the footer tells: the chunks that the kernels decode, and their bytes.
  std::size_t kernel_chunks = 0;
  std::size_t stored_bytes = 0;

  [[nodiscard]] std::int64_t end() const { return position + rows.count; }
};

/// What the footers say about how a GPU gets some rows of Parquet files.
struct PagePlan {
  /// With no ranges, all rows are read. A run is all Arrow's if the chunks that the kernels do not
  /// know have more than `max_cell_bytes` of cells.
  PagePlan(std::shared_ptr<const ParquetRows> files,
           const std::optional<std::vector<RowRange>>& ranges, std::size_t max_cell_bytes);

  /// In its row group.
  [[nodiscard]] std::int64_t first_row_of(const GroupRun& run) const {
    return run.rows.first - rows->starts[run.group];
  }

  /// As far as the footer tells.
  [[nodiscard]] bool suits_kernels(const GroupRun& run, const ColumnRead& read) const;

  [[nodiscard]] const ParquetFooter& footer_of(const GroupRun& run) const {
    return *rows->parts[rows->groups[run.group].part].footer;
  }

  [[nodiscard]] const std::vector<ColumnRead>& columns_of(const GroupRun& run) const {
    return columns[rows->groups[run.group].part];
  }

  [[nodiscard]] const ColumnChunk& chunk_of(const GroupRun& run, const ColumnRead& read) const {
    return footer_of(run).chunk(rows->groups[run.group].group, read.column);
  }

  std::shared_ptr<const ParquetRows> rows;
  std::vector<GroupRun> runs;
  std::vector<CellPlace> cells;                  ///< A cell's column is an index into the next.
  std::vector<std::vector<ColumnRead>> columns;  ///< For each file.
};

}  // namespace gpuferry::detail
