#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/io/arrow/batch_records.hpp"
#include "engine/io/table/dataset.hpp"

namespace gpuferry::detail {

/// The row groups of some Parquet files in a row, and the records that are to be made of them.
struct ParquetRows {
  struct Group {
    std::size_t part;
    std::size_t group;  ///< Among its footer's.
  };

  /// There is at least one file, and each has a field for each cell.
  ParquetRows(std::vector<ParquetPart> files, Record form);

  /// The record, with one file's own numbers for the fields.
  [[nodiscard]] Record record_in(std::size_t part) const;

  std::vector<ParquetPart> parts;
  Record record;
  std::vector<Group> groups;            ///< Those that have rows.
  std::vector<std::int64_t> starts{0};  ///< Of each of them, and then the length.
};

/// What `Dataset::read` returns, decoded by Arrow. A file is open only while it is being decoded.
[[nodiscard]] std::shared_ptr<SerialSource> parquet_records(
    std::shared_ptr<const ParquetRows> rows, const std::optional<std::vector<RowRange>>& ranges,
    std::size_t memory);

}  // namespace gpuferry::detail
