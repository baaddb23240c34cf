#include "engine/codec/pinned_view.hpp"

#include <algorithm>
#include <cstdlib>

#include "engine/pipeline/load_balancer.hpp"
#include "engine/pipeline/tuning.hpp"
#include "kernels/copy_rows/kernel.hpp"
#include "kernels/strided/kernel.hpp"

namespace gpuferry::detail {
namespace {

/// A write of less than a cache line costs the host a read as well.
constexpr std::int64_t min_written_run = 64;

/// More threads than these copy runs that are not aligned faster than a kernel does.
constexpr int few_threads = 4;

/// The least that a kernel's access moves over the link.
constexpr std::int64_t sector_bytes = 32;

/// Each chosen column of the column layout takes a launch, which a shorter one does not repay.
constexpr std::size_t min_launched_column = 64 * kib;

RowSide rows_in(const MutableDeviceView& view) {
  return rows_of(static_cast<std::byte*>(view.data), view.dtype, view.shape, view.strides);
}

std::int64_t bytes_in_row(const MutableDeviceView& view) {
  return static_cast<std::int64_t>(byte_count(view.shape, view.dtype)) / view.shape.front();
}

/// Whether each access is in a sector of its own, which a much later one fetches again. The host
/// goes through such a view in blocks, and has a cache.
bool revisits_sectors(const RowSide& rows) {
  if (rows.axes == 0 || rows.piece_bytes >= sector_bytes) {
    return false;
  }
  const std::int64_t step = std::abs(rows.strides[0]);
  const auto is_shorter = [step](std::int64_t stride) {
    return stride != 0 && std::abs(stride) < step;
  };
  return step > sector_bytes &&
         (is_shorter(rows.stride) || std::ranges::any_of(rows.strides, is_shorter));
}

}  // namespace

bool PinnedView::Part::is_dense() const {
  return columns.empty() && gpuferry::is_dense(view.shape, view.strides, view.dtype, Layout::rows);
}

// Only a dense array, or one of two dimensions, is cut into tiles that are not contiguous.
PinnedView::Part PinnedView::part_of(const Matrix& matrix, const Tile& tile) const {
  Part part{view_, columns_};
  if (matrix.is_contiguous(tile)) {
    part.start = matrix.bytes(matrix.start_of(tile));
    return part;
  }
  MutableDeviceView& view = part.view;
  if (view.shape.size() != 2) {
    view.strides = dense_strides({1, matrix.line_length()}, view.dtype);
  }
  const Tile corner{.rows = tile.first_row, .columns = columns_.empty() ? tile.first_column : 0};
  view.data = static_cast<std::byte*>(view.data) + (matrix.lines_of(corner) * view.strides[0]) +
              (matrix.length_of(corner) * view.strides[1]);
  Tile extent = tile;
  if (!columns_.empty()) {
    part.columns = part.columns.subspan(static_cast<std::size_t>(tile.first_column),
                                        static_cast<std::size_t>(tile.columns));
    extent.columns = matrix.by_rows() ? view.shape.back() : view.shape.front();
  }
  view.shape = {matrix.lines_of(extent), matrix.length_of(extent)};
  return part;
}

bool PinnedView::suits(const Part& part, Direction direction, int threads) const {
  if (part.is_dense()) {
    return true;
  }
  const RowSide rows = rows_in(part.view);
  if (!columns_.empty() && layout_ == Layout::columns) {
    const auto column = static_cast<std::size_t>(bytes_in_row(part.view));
    return rows.axes == 0 && column >= min_launched_column;
  }
  auto bits = reinterpret_cast<std::intptr_t>(rows.data) | rows.piece_bytes | rows.stride;
  for (const std::int64_t stride : rows.strides) {
    bits |= stride;
  }
  const bool reads = direction == Direction::upload;
  return (reads ? !revisits_sectors(rows) : rows.piece_bytes >= min_written_run) &&
         (bits % (reads ? 4 : 16) == 0 || threads <= few_threads);
}

void PinnedView::gather(Device& device, Stream stream, const Matrix& matrix, const Tile& tile,
                        std::size_t offset, std::span<std::byte> dense) const {
  const Part part = part_of(matrix, tile);
  const MutableDeviceView& view = part.view;
  const std::size_t first = part.start + offset;
  if (part.is_dense()) {
    device.copy(dense.data(), static_cast<const std::byte*>(view.data) + first, dense.size(),
                Direction::upload, stream);
  } else if (!columns_.empty()) {
    pick(device, stream, view, layout_, {part.columns.begin(), part.columns.end()},
         matrix.elements(first), matrix.elements(dense.size()), dense.data());
  } else {
    copy_rows(device, stream, to_dense(rows_in(view), bytes_in_row(view), first, dense),
              {span_, {dense.data(), dense.size()}, true});
  }
}

void PinnedView::scatter(Device& device, Stream stream, const Matrix& matrix, const Tile& tile,
                         std::size_t offset, std::span<const std::byte> dense) const {
  const Part part = part_of(matrix, tile);
  const MutableDeviceView& view = part.view;
  const std::size_t first = part.start + offset;
  if (part.is_dense()) {
    device.copy(static_cast<std::byte*>(view.data) + first, dense.data(), dense.size(),
                Direction::download, stream);
  } else {
    copy_rows(device, stream, from_dense(rows_in(view), bytes_in_row(view), first, dense),
              {{dense.data(), dense.size()}, span_, true});
  }
}

EncodedPiece PinnedGather::next_piece(std::uint64_t first, std::size_t max_bytes) {
  std::size_t bytes = std::min(max_bytes, tuning.pinned_copy);
  if (!tiling_.is_contiguous()) {
    bytes = std::min<std::size_t>(bytes, chunk_at(tiling_, nullptr, first).end - first);
  }
  return {bytes, bytes};
}

// Where the tiles are contiguous, a range may go on past the end of its first.
Event PinnedGather::decode(const EncodedPiece& /*piece*/, const CopyRange& range,
                           CopyQueue& copies) {
  const QueuedChunk chunk = chunk_at(tiling_, nullptr, range.first);
  const auto gather = [&](Stream stream) {
    view_.gather(device_, stream, tiling_.matrix(), tiling_.tile(chunk.index),
                 range.first - chunk.start, {range.target, range.bytes});
  };
  return copies.send_by("gather", gather, range.bytes, range.emptied, range.mark);
}

}  // namespace gpuferry::detail
