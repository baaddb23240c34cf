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

/// A column of a file that kernels decode. One whose cells have several types is read for each.
struct ColumnRead {
  std::size_t column;
  LeafRule rule;
};

/// Consecutive rows that are read of one row group.
struct GroupRun {
  std::size_t group = 0;         ///< Among `ParquetRows::groups`.
  RowRange rows{};               ///< Among those of all files.
  std::int64_t position = 0;     ///< Of its first row, among those that are read.
  bool suits_kernels = false;    ///< As far as the footer tells.
  std::size_t stored_bytes = 0;  ///< Of the chunks that kernels are to decode.

  [[nodiscard]] std::int64_t end() const { return position + rows.count; }
};

/// What the footers say about how a GPU gets some rows of Parquet files.
struct PagePlan {
  /// With no ranges, all rows are read.
  PagePlan(std::shared_ptr<const ParquetRows> files,
           const std::optional<std::vector<RowRange>>& ranges);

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
  std::vector<std::vector<ColumnRead>> columns;  ///< For each file. None if it is left to Arrow.
};

}  // namespace gpuferry::detail
