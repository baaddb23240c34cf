#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/io/arrow/record_batch.hpp"

namespace gpuferry::detail {

struct BatchRows {
  std::shared_ptr<const RecordBatch> batch{};
  std::int64_t batch_start = 0;  ///< The table's row at which the batch starts.
  RowRange rows{};               ///< Within the batch.
};

/// Writes these rows of the table as records.
Filled fill_records(const ArrowTable& table, const Record& record, const BatchRows& part,
                    std::span<std::byte> target);

/// What `Dataset::read` returns for Arrow data: it turns the columns of batches into records.
class BatchRecords : public SerialSource {
 public:
  /// `memory` is what the whole source may hold.
  BatchRecords(std::shared_ptr<const ArrowTable> table, Record record, std::size_t memory);

  [[nodiscard]] ArrayInfo info() const override { return {}; }
  [[nodiscard]] std::string name() const override { return table_->name; }
  [[nodiscard]] std::size_t largest_piece() const override { return largest_piece_; }
  Filled fill(const Piece& piece, std::span<std::byte> target) override;

 protected:
  /// Takes the piece's rows off the front of `rest`.
  [[nodiscard]] Piece cut(BatchRows& rest, std::size_t target_bytes) const;
  [[nodiscard]] Piece cut_rows(BatchRows& rest, std::size_t max_rows) const;

  [[nodiscard]] const Record& record() const noexcept { return record_; }

 private:
  std::shared_ptr<const ArrowTable> table_;
  Record record_;
  std::size_t largest_piece_;
};

/// Walks over ranges of rows in parts that each lie within one block.
class RangeCursor {
 public:
  /// Throws if a range leaves the table. With none, all rows are meant.
  RangeCursor(const std::optional<std::vector<RowRange>>& ranges, std::int64_t rows);

  /// The next row, if there is one.
  [[nodiscard]] std::optional<std::int64_t> row() const;

  /// Takes rows from `row()` on, up to the end of their range or the table's row `end`.
  std::int64_t take_until(std::int64_t end);

  /// Takes up to so many rows of one range. There have to be some.
  RowRange take(std::int64_t max_rows) {
    const std::int64_t first = row().value();
    return {first, take_until(first + max_rows)};
  }

  void rewind() {
    index_ = 0;
    done_ = 0;
  }

 private:
  std::vector<RowRange> ranges_;
  std::size_t index_ = 0;
  std::int64_t done_ = 0;
};

/// The last of these ascending starts that is not beyond the row.
[[nodiscard]] std::size_t block_of_row(std::span<const std::int64_t> starts, std::int64_t row);

[[nodiscard]] std::vector<std::size_t> fields_of_record(const Record& record);

}  // namespace gpuferry::detail
