#include "kernels/copy_rows/kernel.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <span>

#include "kernels/common/tasks.hpp"

namespace gpuferry::detail::cpu {

void copy_rows(const RowCopy& copy, std::optional<CopyLoop> loop) {
  constexpr std::int64_t rows_ahead = 8;  // So that a core's cache misses overlap.
  const auto ahead_bytes =
      std::min<std::int64_t>({copy.from.piece_bytes, copy.to.piece_bytes, 512});
  const std::int64_t end = copy.first + copy.bytes;
  const std::int64_t last = (end - 1) / copy.row_bytes;
  std::int64_t position = copy.first / copy.row_bytes;
  std::int64_t column = copy.first % copy.row_bytes;
  const auto left_in_piece = [&column](const RowSide& side) {
    return side.piece_bytes - (side.axes == 0 ? column : column % side.piece_bytes);
  };
  for (std::int64_t at = copy.first; at < end;) {
    if (column == 0 && position + rows_ahead <= last) {
      for (const RowSide* side : {&copy.from, &copy.to}) {
        const std::byte* row = side->address_of(position + rows_ahead, 0);
        for (std::int64_t byte = 0; side->rows != nullptr && byte < ahead_bytes; byte += 64) {
          prefetch(row, byte);
        }
      }
    }
    const std::int64_t bytes =
        std::min({end - at, left_in_piece(copy.from), left_in_piece(copy.to)});
    std::byte* to = copy.to.address_of(position, column);
    const std::byte* from = copy.from.address_of(position, column);
    if (loop) {
      copy_by(*loop, to, from, static_cast<std::size_t>(bytes));
    } else {
      std::memcpy(to, from, static_cast<std::size_t>(bytes));
    }
    at += bytes;
    column += bytes;
    if (column == copy.row_bytes) {
      column = 0;
      ++position;
    }
  }
}

// Rows are too short for the loops that write a ring well, so they meet in the core's cache first.
void gather_rows(const RowSide& from, std::int64_t row_bytes, std::size_t offset,
                 std::span<std::byte> ring, CopyLoop loop) {
  alignas(64) std::array<std::byte, std::size_t{32} << 10U> window;
  for (std::size_t done = 0; done < ring.size(); done += window.size()) {
    const std::size_t bytes = std::min(window.size(), ring.size() - done);
    copy_rows(to_dense(from, row_bytes, offset + done, {window.data(), bytes}));
    copy_by(loop, ring.data() + done, window.data(), bytes);
  }
}

void copy_rows(Executor& executor, const RowCopy& copy) {
  if (copy.fault != nullptr && *copy.fault != no_fault) {
    return;
  }
  for_each_piece(executor, copy.bytes, task_bytes, [&copy](std::int64_t first, std::int64_t bytes) {
    copy_rows({copy.from, copy.to, copy.row_bytes, copy.first + first, bytes});
  });
}

}  // namespace gpuferry::detail::cpu

namespace gpuferry::detail {

RowSide rows_of(std::byte* data, DType dtype, const Shape& shape, const Strides& strides) {
  RowSide side{.data = data,
               .stride = strides.front(),
               .piece_bytes = static_cast<std::int64_t>(size_of(dtype))};
  for (std::size_t axis = shape.size() - 1; axis > 0; --axis) {
    if (side.axes == 0 && strides[axis] == side.piece_bytes) {
      side.piece_bytes *= shape[axis];
    } else if (shape[axis] != 1) {
      side.extents[side.axes] = shape[axis];
      side.strides[side.axes++] = strides[axis];
    }
  }
  return side;
}

RowSide dense_rows(const std::byte* data, std::int64_t row_bytes, std::int64_t first) {
  return {.data = const_cast<std::byte*>(data),
          .stride = row_bytes,
          .skipped = first,
          .piece_bytes = row_bytes};
}

RowCopy to_dense(const RowSide& from, std::int64_t row_bytes, std::size_t offset,
                 std::span<std::byte> dense) {
  const auto first = static_cast<std::int64_t>(offset);
  return {from, dense_rows(dense.data(), row_bytes, first), row_bytes, first, std::ssize(dense)};
}

RowCopy from_dense(const RowSide& to, std::int64_t row_bytes, std::size_t offset,
                   std::span<const std::byte> dense) {
  const auto first = static_cast<std::int64_t>(offset);
  return {dense_rows(dense.data(), row_bytes, first), to, row_bytes, first, std::ssize(dense)};
}

void copy_rows(Device& device, Stream stream, const RowCopy& copy, const RowBounds& bounds) {
  Launch launch{.name = "copy rows",
                .reads = {bounds.from},
                .writes = {bounds.to},
                .cpu = [copy](Executor& executor) { cpu::copy_rows(executor, copy); }};
  const auto positions =
      static_cast<std::size_t>(cpu::pieces_of(copy.first + copy.bytes, copy.row_bytes));
  for (const std::int64_t* rows : {copy.from.rows, copy.to.rows}) {
    if (rows != nullptr) {
      launch.reads.push_back({rows, positions * sizeof *rows});
    }
  }
  if (copy.fault != nullptr) {
    launch.reads.push_back({copy.fault, sizeof *copy.fault});
  }
#if GPUFERRY_WITH_CUDA
  const std::int64_t max_blocks =
      bounds.crosses_link ? blocks_for_link : 16 * device.info().multiprocessors;
  launch.cuda = [copy, max_blocks](Stream on) { cuda::copy_rows(on, copy, max_blocks); };
#endif
  device.launch(launch, stream);
}

void sort_rows(Device& device, Stream stream, const RowSort& order) {
  const auto count = static_cast<std::size_t>(order.count);
  const std::size_t bytes = count * sizeof(std::int64_t);
  Launch launch{.name = "sort rows",
                .writes = {{order.ordered_keys, bytes}, {order.ordered_others, bytes}},
                .cpu = [order, count](Executor& /*executor*/) {
                  const std::span positions(order.ordered_others, count);
                  std::iota(positions.begin(), positions.end(), 0);
                  std::ranges::sort(positions, {}, [&](std::int64_t position) {
                    return order.region_of(position);
                  });
                  for (std::size_t place = 0; place < count; ++place) {
                    order.put(positions[place], static_cast<std::int64_t>(place));
                  }
                }};
  for (const std::int64_t* list : {order.keys, order.others}) {
    if (list != nullptr) {
      launch.reads.push_back({list, bytes});
    }
  }
#if GPUFERRY_WITH_CUDA
  launch.cuda = [order](Stream on) { cuda::sort_rows(on, order); };
#endif
  device.launch(launch, stream);
}

void check_rows(Device& device, Stream stream, const RowCheck& check, FaultSlot fault) {
  const auto count = static_cast<std::size_t>(check.count);
  Launch launch{.name = "check rows",
                .reads = {{check.indices, count * (check.are_narrow ? 4 : 8)}},
                .writes = {{fault.first, sizeof *fault.first},
                           {check.widened, count * sizeof *check.widened}},
                .cpu = [check, fault](Executor& /*executor*/) {
                  for (std::int64_t position = 0; position < check.count; ++position) {
                    if (!check.accepts(position)) {
                      cpu::report_fault(fault, position);
                    }
                  }
                }};
  if (check.seen != nullptr) {
    launch.writes.push_back({check.seen, RowCheck::seen_bytes(check.rows)});
  }
#if GPUFERRY_WITH_CUDA
  launch.cuda = [check, fault](Stream on) { cuda::check_rows(on, check, fault); };
#endif
  device.launch(launch, stream);
}

}  // namespace gpuferry::detail
