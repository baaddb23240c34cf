#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/io/arrow/record_batch.hpp"
#include "engine/io/file/input_file.hpp"
#include "engine/io/parquet/parquet.hpp"
#include "engine/io/parquet/parquet_backend.hpp"
#include "engine/io/parquet/parquet_metadata.hpp"

namespace gpuferry::detail {

/// What a Parquet file's footer says, and how to open the file again.
struct ParquetFooter {
  /// `similar` may be null.
  ParquetFooter(const InputFile& input, const std::filesystem::path& path,
                std::shared_ptr<ParquetBackend> given, const ParquetFooter* similar,
                std::optional<GroupRange> part);

  /// Opens the file again. Throws if it is no longer the one that the footer came from.
  [[nodiscard]] InputFile reopen() const;

  /// Whether any row group of the file has a null in a column. Unset if the footer does not say.
  [[nodiscard]] std::optional<bool> has_nulls(std::size_t column) const;

  /// Of a column's first leaf.
  [[nodiscard]] const ColumnChunk& chunk(std::size_t group, std::size_t column) const {
    return metadata.chunk(first_group + group, first_leaves[column]);
  }

  /// The same, with INT96 timestamps read in microseconds.
  [[nodiscard]] std::shared_ptr<const ParquetFooter> in_microseconds() const;

  /// Of these columns once they are decoded, if they are numeric.
  [[nodiscard]] std::size_t row_bytes(std::span<const std::size_t> columns) const;

  /// As many rows as take about so many bytes, within what is efficient.
  [[nodiscard]] std::int64_t batch_rows(std::span<const std::size_t> columns,
                                        std::size_t bytes) const;

  std::filesystem::path absolute;  ///< Or "-".
  struct stat status{};
  std::shared_ptr<ParquetBackend> backend;
  FileMetadata metadata;
  std::shared_ptr<const ArrowTable> table;
  Int96Unit int96_unit = Int96Unit::nanoseconds;
  std::int64_t file_rows = 0;
  std::int64_t first_row = 0;   ///< In the file, of the part that is read.
  std::size_t first_group = 0;  ///< Likewise. All below counts within that part.
  std::vector<RowGroup> groups;
  std::vector<std::int64_t> starts{0};  ///< Of each row group, and then the length.
  std::vector<int> first_leaves{0};     ///< Of each column, and then their number.
};

/// A Parquet file while it is being read, by any number of threads.
class ParquetFile {
 public:
  /// Throws if the file is no longer the one that the footer came from.
  ParquetFile(std::shared_ptr<const ParquetFooter> footer, std::int64_t batch_rows);

  /// Shortens the batches as far as these columns need it in this row group, where text or lists
  /// may decode to far more than they take in the file. No scan may be under way.
  void fit_batches_to(std::size_t group, std::span<const std::size_t> columns, std::size_t bytes);

 private:
  friend class GroupScan;

  std::shared_ptr<const ParquetFooter> footer_;
  std::int64_t max_batch_rows_;
  std::int64_t batch_rows_;
  InputFile input_;
  std::unique_ptr<ParquetReader> reader_;
};

/// Decodes some columns of a row group, batch by batch.
class GroupScan {
 public:
  /// `columns` ascend.
  GroupScan(std::shared_ptr<const ParquetFile> file, std::size_t group,
            std::vector<std::size_t> columns);

  [[nodiscard]] std::span<const std::size_t> columns() const noexcept { return columns_; }
  [[nodiscard]] bool has_ended() const noexcept { return rows_left_ == 0; }

  /// A struct of the columns. Numbers come in full batches. An error names the column at fault.
  [[nodiscard]] Owned<ArrowArray> next();

  [[nodiscard]] std::shared_ptr<const RecordBatch> next_batch();

 private:
  [[nodiscard]] Owned<ArrowArray> decode_next();

  std::shared_ptr<const ParquetFile> file_;
  std::size_t group_;
  std::vector<std::size_t> columns_;
  std::int64_t rows_left_;
  std::unique_ptr<ParquetBatches> batches_;
};

}  // namespace gpuferry::detail
