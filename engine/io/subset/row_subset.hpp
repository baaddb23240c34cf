#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/io/table/dataset.hpp"
#include "kernels/select_rows/rule.hpp"

namespace gpuferry::detail {

/// What any chain of slices and splits leaves of a source's *stored* rows: those of one range that
/// a filter keeps. A *position* counts the rows that are left. A *span* is the stored rows from the
/// first of some positions to the last, so a reader decodes spans whole, and then drops rows.
///
///     const RowSubset train = RowSubset(rows).split(0.9, seed, true);
///     const RowRange span = train.span_of({0, 4096});  // About 4,550 rows.
///
/// Its only index is a count for each `FilterTile` of stored rows, which its slices share.
class RowSubset {
 public:
  /// All of them.
  explicit RowSubset(std::int64_t rows) : stored_{0, rows}, rows_(rows) {}

  /// As `gpuferry::slice`, and one part of `gpuferry::split`. The latter hashes every stored row.
  [[nodiscard]] RowSubset slice(std::int64_t start, std::optional<std::int64_t> stop) const;
  [[nodiscard]] RowSubset split(double fraction, std::uint64_t seed, bool keeps_first) const;

  [[nodiscard]] std::int64_t rows() const noexcept { return rows_; }
  [[nodiscard]] const RowFilter& filter() const noexcept { return filter_; }

  /// Whether it drops no row of a span.
  [[nodiscard]] bool is_range() const noexcept { return filter_.count == 0; }

  [[nodiscard]] std::int64_t stored_row(std::int64_t position) const;

  /// How many of its rows come before a stored row, or are among some.
  [[nodiscard]] std::int64_t rows_before(std::int64_t stored) const;
  [[nodiscard]] std::int64_t rows_among(RowRange stored) const {
    return rows_before(stored.first + stored.count) - rows_before(stored.first);
  }

  [[nodiscard]] RowRange span_of(RowRange positions) const;

  /// None is empty. With no ranges, all positions are meant. Throws for others than its own.
  [[nodiscard]] std::vector<RowRange> spans_of(
      const std::optional<std::vector<RowRange>>& positions) const;

  /// The first consecutive stored rows that it keeps, among those of a span. May be empty.
  [[nodiscard]] RowRange first_run(RowRange span) const;

  /// Copies those that it keeps of a span's rows, which are dense at `from`. Returns the end.
  std::byte* copy_kept(RowRange span, std::size_t row_bytes, const std::byte* from,
                       std::byte* to) const;

 private:
  /// How many rows the filter keeps from the first tile's start up to a stored row.
  [[nodiscard]] std::int64_t kept_before(std::int64_t stored) const;

  RowRange stored_;
  std::int64_t rows_;
  RowFilter filter_;

  // Of a filter that drops rows.
  std::int64_t first_tile_ = 0;
  std::shared_ptr<const std::vector<std::int64_t>> counts_;  ///< `kept_before` each tile.
  std::int64_t kept_before_start_ = 0;
  bool is_shifted_ = false;  ///< A slice has dropped the filter's first rows.
};

}  // namespace gpuferry::detail
