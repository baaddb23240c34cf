#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "engine/device/device.hpp"
#include "engine/memory/copy_loop.hpp"
#include "gpuferry/view.hpp"
#include "kernels/copy_rows/rule.hpp"

namespace gpuferry::detail {

/// The rows of an array, along its first axis. `strides` are explicit.
[[nodiscard]] RowSide rows_of(std::byte* data, DType dtype, const Shape& shape,
                              const Strides& strides);

/// Dense memory that holds the run from its byte `first` on.
[[nodiscard]] RowSide dense_rows(const std::byte* data, std::int64_t row_bytes,
                                 std::int64_t first = 0);

/// The copies between one side and `dense`, which holds the run from its byte `offset` on.
[[nodiscard]] RowCopy to_dense(const RowSide& from, std::int64_t row_bytes, std::size_t offset,
                               std::span<std::byte> dense);
[[nodiscard]] RowCopy from_dense(const RowSide& to, std::int64_t row_bytes, std::size_t offset,
                                 std::span<const std::byte> dense);

/// Where the rows of a copy lie.
struct RowBounds {
  ByteRange from;
  ByteRange to;

  /// One side is pinned host memory. A few blocks then do, and leave the GPU to other work.
  bool crosses_link = false;
};

/// The lists of rows are in the device's memory. `copy.bytes` is not zero.
void copy_rows(Device& device, Stream stream, const RowCopy& copy, const RowBounds& bounds);

/// Reports an index that it does not accept. Of two equal ones that may be either.
void check_rows(Device& device, Stream stream, const RowCheck& check, FaultSlot fault);

/// Writes the ordered lists. Rows of one region come in any order.
void sort_rows(Device& device, Stream stream, const RowSort& order);

namespace cpu {

/// On the calling thread. A copy out of a ring gives its loop.
void copy_rows(const RowCopy& copy, std::optional<CopyLoop> loop = std::nullopt);

/// Fills a part of a ring with the run from its byte `offset` on.
void gather_rows(const RowSide& from, std::int64_t row_bytes, std::size_t offset,
                 std::span<std::byte> ring, CopyLoop loop);

void copy_rows(Executor& executor, const RowCopy& copy);

}  // namespace cpu

namespace cuda {

void copy_rows(Stream stream, const RowCopy& copy, std::int64_t max_blocks);
void sort_rows(Stream stream, const RowSort& order);
void check_rows(Stream stream, const RowCheck& check, FaultSlot fault);

}  // namespace cuda
}  // namespace gpuferry::detail
