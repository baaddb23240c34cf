#pragma once

#include <cstddef>
#include <cstdint>

#include "gpuferry/shape.hpp"
#include "kernels/common/fault.hpp"
#include "kernels/common/host_device.hpp"
#include "kernels/take_rows/permutation.hpp"

namespace gpuferry::detail {

/// So many blocks fill the link, and leave the rest of the GPU to other work.
inline constexpr std::int64_t blocks_for_link = 16;

/// One side of a copy of rows. The copy sees its rows one after another, each in row order, as one
/// run of bytes, and this says where each byte of that run lies.
struct RowSide {
  std::byte* data = nullptr;
  std::int64_t stride = 0;             ///< From one row to the next.
  const std::int64_t* rows = nullptr;  ///< The row at each position. Null: the position itself.

  /// For dense memory that holds only a part of the run: the bytes before that part.
  std::int64_t skipped = 0;

  /// A row is made of dense pieces of this size, along these axes, of which the first is fastest.
  std::int64_t piece_bytes = 0;
  int axes = 0;
  std::int64_t extents[max_dimensions]{};
  std::int64_t strides[max_dimensions]{};

  /// `column` is a byte of the row.
  [[nodiscard]] GPUFERRY_HOST_DEVICE std::byte* address_of(std::int64_t position,
                                                           std::int64_t column) const {
    std::int64_t offset = ((rows != nullptr ? rows[position] : position) * stride) - skipped;
    if (axes == 0) {
      return data + (offset + column);
    }
    offset += column % piece_bytes;
    std::int64_t piece = column / piece_bytes;
    for (int axis = 0; axis < axes; ++axis) {
      offset += piece % extents[axis] * strides[axis];
      piece /= extents[axis];
    }
    return data + offset;
  }
};

/// Some bytes of the run. The two sides do not overlap.
struct RowCopy {
  RowSide from;
  RowSide to;
  std::int64_t row_bytes = 0;
  std::int64_t first = 0;
  std::int64_t bytes = 0;

  /// If it is set, nothing is copied unless this word of the device's memory is `no_fault`.
  const std::uint64_t* fault = nullptr;
};

/// Both lists of a copy, put roughly in the order of one. A GPU knows the addresses of only so much
/// host memory at a time, and short rows from all over a larger table cross at half the rate.
struct RowSort {
  static constexpr int regions = 256;

  const std::int64_t* keys = nullptr;    ///< Rows of that table, which need not be in range.
  const std::int64_t* others = nullptr;  ///< Null: the position itself.
  std::int64_t count = 0;
  std::int64_t rows = 0;  ///< Of the table.
  std::int64_t* ordered_keys = nullptr;
  std::int64_t* ordered_others = nullptr;

  /// Where `keys` is null, they are this order's from `first_key` on.
  Permutation computed_keys{};
  std::int64_t first_key = 0;

  [[nodiscard]] GPUFERRY_HOST_DEVICE std::int64_t key_at(std::int64_t position) const {
    return keys != nullptr ? keys[position] : computed_keys(first_key + position);
  }

  [[nodiscard]] GPUFERRY_HOST_DEVICE int region_of(std::int64_t position) const {
    const std::uint64_t region = static_cast<std::uint64_t>(key_at(position)) /
                                 static_cast<std::uint64_t>((rows / regions) + 1);
    return region < regions ? static_cast<int>(region) : 0;
  }

  GPUFERRY_HOST_DEVICE void put(std::int64_t position, std::int64_t place) const {
    ordered_keys[place] = key_at(position);
    ordered_others[place] = others != nullptr ? others[position] : position;
  }
};

/// The test of a list of row indices, which also widens them.
struct RowCheck {
  const void* indices = nullptr;
  bool are_narrow = false;  ///< int32, and not int64.
  std::int64_t count = 0;
  std::int64_t rows = 0;

  /// Where no index may come twice: a bit for each row, all clear.
  std::uint32_t* seen = nullptr;
  std::int64_t* widened = nullptr;  ///< May be null.

  [[nodiscard]] static constexpr std::size_t seen_bytes(std::int64_t rows) noexcept {
    return (static_cast<std::size_t>(rows / 32) + 1) * sizeof(std::uint32_t);
  }

  /// On the host, one thread makes all the calls.
  [[nodiscard]] GPUFERRY_HOST_DEVICE bool accepts(std::int64_t position) const {
    const std::int64_t row = are_narrow ? static_cast<const std::int32_t*>(indices)[position]
                                        : static_cast<const std::int64_t*>(indices)[position];
    if (widened != nullptr) {
      widened[position] = row;
    }
    if (row < 0 || row >= rows || seen == nullptr) {
      return row >= 0 && row < rows;
    }
    const std::uint32_t bit = 1U << (row % 32);
#ifdef __CUDA_ARCH__
    const std::uint32_t before = atomicOr(&seen[row / 32], bit);
#else
    const std::uint32_t before = seen[row / 32];
    seen[row / 32] = before | bit;
#endif
    return (before & bit) == 0;
  }
};

}  // namespace gpuferry::detail
