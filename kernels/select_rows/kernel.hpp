#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/device/device.hpp"
#include "kernels/select_rows/rule.hpp"

namespace gpuferry::detail {

/// Rows of the input that have consecutive stored numbers. They end where the next tile starts.
struct FilterTile {
  static constexpr std::int64_t max_rows = 1024;

  std::int64_t stored_row;
  std::uint32_t in_row;   ///< Where they lie in the input.
  std::uint32_t out_row;  ///< How many rows the tiles before it keep.
};

/// Dense rows, and a range of the bytes that are left of them once a filter has dropped some.
struct RowSelecting {
  RowFilter filter;
  std::span<const std::byte> in;  ///< Less than 2 GiB.
  std::uint32_t row_bytes;
  std::uint32_t first_byte;
  std::span<std::byte> out;
};

/// `tiles` are in host memory, and the last only ends the one before it.
void select_rows(Device& device, Stream stream, const RowSelecting& work,
                 std::span<const FilterTile> tiles);

namespace cuda {

/// They travel in a launch's parameters, so no copy comes before it.
struct FilterTiles {
  static constexpr std::size_t max_count = 128;

  std::uint32_t count;
  FilterTile tiles[max_count + 1];
};

void select_rows(Stream stream, const RowSelecting& work, const FilterTiles& tiles);

}  // namespace cuda
}  // namespace gpuferry::detail
