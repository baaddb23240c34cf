#include "engine/io/subset/row_subset.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/io/arrow/batch_records.hpp"
#include "gpuferry/error.hpp"
#include "kernels/select_rows/kernel.hpp"

namespace gpuferry::detail {
namespace {

constexpr std::int64_t tile_rows = FilterTile::max_rows;

std::int64_t count_kept(const RowFilter& filter, std::int64_t first, std::int64_t end) {
  std::int64_t count = 0;
  for (std::int64_t row = first; row < end; ++row) {
    count += filter.keeps(row) ? 1 : 0;
  }
  return count;
}

}  // namespace

RowSubset RowSubset::slice(std::int64_t start, std::optional<std::int64_t> stop) const {
  const auto clipped = [this](std::int64_t index) {
    return std::clamp<std::int64_t>(index < 0 ? index + rows_ : index, 0, rows_);
  };
  const std::int64_t first = clipped(start);
  RowSubset part = *this;
  part.rows_ = std::max<std::int64_t>(clipped(stop.value_or(rows_)) - first, 0);
  part.is_shifted_ = is_shifted_ || (!is_range() && first != 0);
  part.stored_ = span_of({first, part.rows_});
  part.kept_before_start_ = is_range() ? 0 : kept_before(part.stored_.first);
  return part;
}

RowSubset RowSubset::split(double fraction, std::uint64_t seed, bool keeps_first) const {
  if (filter_.count == RowFilter::max_splits) {
    throw Error(ErrorKind::argument,
                fmt::format("a source can be split {} times over. Write this part to a file first.",
                            RowFilter::max_splits));
  }
  // The hash knows no positions within a part, so two such slices would not split alike.
  if (is_shifted_) {
    throw Error(ErrorKind::argument,
                "a slice that leaves out the first rows of a split's part cannot be split again. "
                "Slice the source before its first split.");
  }
  RowSubset part = *this;
  part.filter_.origin = is_range() ? stored_.first : filter_.origin;
  // With the depth in its key, a part can be split again by the same seed.
  part.filter_.splits[part.filter_.count++] = {
      Permutation::derive(seed, -1 - filter_.count),
      static_cast<std::uint64_t>(std::ldexp(fraction, RowFilter::hash_bits)), keeps_first};
  part.first_tile_ = stored_.first / tile_rows;
  const std::int64_t end = stored_.first + stored_.count;
  auto counts = std::make_shared<std::vector<std::int64_t>>(1);
  for (std::int64_t row = part.first_tile_ * tile_rows; row + tile_rows <= end; row += tile_rows) {
    counts->push_back(counts->back() + count_kept(part.filter_, row, row + tile_rows));
  }
  part.counts_ = std::move(counts);
  part.kept_before_start_ = part.kept_before(stored_.first);
  part.rows_ = part.rows_before(end);
  return part;
}

std::int64_t RowSubset::kept_before(std::int64_t stored) const {
  const std::int64_t tile = stored / tile_rows;
  return (*counts_)[static_cast<std::size_t>(tile - first_tile_)] +
         count_kept(filter_, tile * tile_rows, stored);
}

std::int64_t RowSubset::rows_before(std::int64_t stored) const {
  stored = std::clamp(stored, stored_.first, stored_.first + stored_.count);
  return is_range() ? stored - stored_.first : kept_before(stored) - kept_before_start_;
}

std::int64_t RowSubset::stored_row(std::int64_t position) const {
  if (is_range()) {
    return stored_.first + position;
  }
  const std::int64_t wanted = kept_before_start_ + position;
  const std::size_t tile = block_of_row(*counts_, wanted);
  std::int64_t row = (first_tile_ + static_cast<std::int64_t>(tile)) * tile_rows;
  for (std::int64_t kept = (*counts_)[tile]; kept <= wanted; ++row) {
    kept += filter_.keeps(row) ? 1 : 0;
  }
  return row - 1;
}

RowRange RowSubset::span_of(RowRange positions) const {
  if (positions.count == 0) {
    return {stored_.first, 0};
  }
  const std::int64_t first = stored_row(positions.first);
  return {first, stored_row(positions.first + positions.count - 1) + 1 - first};
}

std::vector<RowRange> RowSubset::spans_of(
    const std::optional<std::vector<RowRange>>& positions) const {
  std::vector<RowRange> spans;
  RangeCursor cursor(positions, rows_);
  while (const std::optional<std::int64_t> first = cursor.row()) {
    spans.push_back(span_of({*first, cursor.take_until(rows_)}));
  }
  return spans;
}

RowRange RowSubset::first_run(RowRange span) const {
  if (is_range()) {
    return span;
  }
  const std::int64_t end = span.first + span.count;
  std::int64_t first = span.first;
  while (first < end && !filter_.keeps(first)) {
    ++first;
  }
  std::int64_t last = std::min(first + 1, end);
  while (last < end && filter_.keeps(last)) {
    ++last;
  }
  return {first, last - first};
}

std::byte* RowSubset::copy_kept(RowRange span, std::size_t row_bytes, const std::byte* from,
                                std::byte* to) const {
  const std::int64_t end = span.first + span.count;
  for (std::int64_t row = span.first; row < end;) {
    const RowRange run = first_run({row, end - row});
    const std::size_t bytes = static_cast<std::size_t>(run.count) * row_bytes;
    std::memcpy(to, from + (static_cast<std::size_t>(run.first - span.first) * row_bytes), bytes);
    to += bytes;
    row = run.first + run.count;
  }
  return to;
}

}  // namespace gpuferry::detail
