#include "engine/io/subset/subset_array.hpp"

#include <algorithm>
#include <utility>

#include "engine/io/array/element_run.hpp"
#include "engine/memory/sizes.hpp"

namespace gpuferry::detail {
namespace {

/// A longer row repays a read of its own.
constexpr std::size_t max_gap_row_bytes = 8 * kib;

constexpr std::size_t span_buffer_bytes = 64 * kib;

}  // namespace

SubsetArray::SubsetArray(std::shared_ptr<IndexedSource> whole, RowSubset subset, std::string name)
    : whole_(std::move(whole)),
      subset_(std::move(subset)),
      name_(std::move(name)),
      info_(whole_->info()),
      stored_rows_(std::exchange(info_.shape.front(), subset_.rows())),
      unit_(info_.layout == Layout::rows
                ? element_count(Shape(info_.shape.begin() + 1, info_.shape.end()))
                : 1) {}

void SubsetArray::read(std::int64_t first, std::span<std::byte> target) const {
  check_run(first, target.size(), info_.dtype, element_count(info_.shape));
  const std::size_t size = size_of(info_.dtype);
  const bool has_short_rows = static_cast<std::size_t>(unit_) * size <= max_gap_row_bytes;
  while (!target.empty()) {
    const std::int64_t line = first / unit_ / subset_.rows();
    const std::int64_t position = first / unit_ % subset_.rows();
    const std::int64_t inside = first % unit_;
    std::int64_t count = std::min(static_cast<std::int64_t>(target.size() / size),
                                  ((subset_.rows() - position) * unit_) - inside);
    if (!subset_.is_range() && has_short_rows && inside == 0 && count >= unit_) {
      read_across_gaps(line, {position, count / unit_}, target.data());
      count -= count % unit_;
    } else {
      count = subset_.is_range() ? count : std::min(count, unit_ - inside);
      whole_->read((((line * stored_rows_) + subset_.stored_row(position)) * unit_) + inside,
                   target.first(static_cast<std::size_t>(count) * size));
    }
    first += count;
    target = target.subspan(static_cast<std::size_t>(count) * size);
  }
}

void SubsetArray::read_across_gaps(std::int64_t line, RowRange positions, std::byte* target) const {
  const std::size_t row_bytes = static_cast<std::size_t>(unit_) * size_of(info_.dtype);
  const RowRange span = subset_.span_of(positions);
  const std::int64_t max_rows =
      std::min(span.count, static_cast<std::int64_t>(span_buffer_bytes / row_bytes));
  std::vector<std::byte> buffer(static_cast<std::size_t>(max_rows) * row_bytes);
  for (std::int64_t done = 0; done < span.count; done += max_rows) {
    const RowRange part{span.first + done, std::min(max_rows, span.count - done)};
    whole_->read(((line * stored_rows_) + part.first) * unit_,
                 std::span(buffer).first(static_cast<std::size_t>(part.count) * row_bytes));
    target = subset_.copy_kept(part, row_bytes, buffer.data(), target);
  }
}

}  // namespace gpuferry::detail
