#include "engine/ops/batches/pinned_rows.hpp"

#include <algorithm>

#include "engine/codec/pinned_view.hpp"
#include "engine/pipeline/ring_writer.hpp"

namespace gpuferry::detail {
namespace {

/// A longer list takes the few blocks that sort it too long.
constexpr std::int64_t max_chunk_rows = std::int64_t{1} << 17U;

}  // namespace

// The job's own view counts, as a pin may have ended since the loader was made.
std::optional<PinnedRows> PinnedRows::of(Job& job, const EpochOrder& order) {
  const std::optional<MemoryView>& memory = job.input().memory;
  if (!memory || !memory->can_be_mapped() || !job.device().device->info().reads_pinned ||
      order.order.computed() == nullptr ||
      (order.order.is_stored_order() && memory->is_plain(Layout::rows))) {
    return std::nullopt;
  }
  const RowSide table =
      rows_of(memory->data(), memory->dtype(), memory->shape(), memory->strides());
  const PinnedView view(memory->device_view(Layout::rows), Layout::rows, memory->span());
  return table.axes == 0 || view.suits(job.devices().threads())
             ? std::optional(PinnedRows(job, order, table))
             : std::nullopt;
}

PinnedRows::PinnedRows(Job& job, const EpochOrder& order, const RowSide& table)
    : job_(job),
      order_(order),
      table_(table),
      row_bytes_(static_cast<std::int64_t>(row_bytes_of(job.input().info))) {}

MemoryNeed PinnedRows::lay_out(std::int64_t chunk_rows) {
  chunk_rows_ = std::min(chunk_rows, max_chunk_rows);
  AreaLayout areas;
  chunk_ = areas.add(1, byte_count({chunk_rows_, row_bytes()}, DType::uint8));
  lists_ = areas.add(1, byte_count({2, chunk_rows_}, DType::int64));
  return {.device = &job_.device(), .device_bytes = areas.bytes()};
}

std::span<const std::byte> PinnedRows::gather(std::int64_t first, const LaneMemory& memory,
                                              Stream stream, StreamTimer& timer) const {
  Device& device = *job_.device().device;
  const MemoryView& table = job_.input().memory.value();
  const std::int64_t count = std::min(chunk_rows_, order_.read.count - first);
  const std::span chunk(memory.at(chunk_), static_cast<std::size_t>(count * row_bytes()));
  auto* const lists = reinterpret_cast<std::int64_t*>(memory.at(lists_));
  const RowSort sort{.count = count,
                     .rows = table.shape().front(),
                     .ordered_keys = lists,
                     .ordered_others = lists + count,
                     .computed_keys = *order_.order.computed(),
                     .first_key = order_.read.first + first};
  RowCopy copy = to_dense(table_, row_bytes(), 0, chunk);
  copy.from.rows = sort.ordered_keys;
  copy.to.rows = sort.ordered_others;
  timer.time("gather rows", chunk.size(), [&] {
    sort_rows(device, stream, sort);
    copy_rows(device, stream, copy, {table.span(), {chunk.data(), chunk.size()}, true});
  });
  return chunk;
}

}  // namespace gpuferry::detail
