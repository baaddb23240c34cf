#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/common/block_scan.hpp"
#include "kernels/common/element.hpp"
#include "kernels/common/threads.hpp"
#include "kernels/common/vec.hpp"
#include "kernels/select_rows/kernel.hpp"

namespace gpuferry::detail::cuda {

/// A thread block lists the rows that a tile keeps, and copies `block_units` of them, in units of
/// `T`. A tile of long rows has several blocks.
template <class T>
struct SelectRowsBody {
  struct Shared {
    std::uint16_t kept[FilterTile::max_rows];
  };
  static constexpr int min_resident = 4;
  static constexpr std::uint32_t thread_rows = FilterTile::max_rows / block_threads;
  static constexpr std::uint32_t block_units = 16 * block_threads;

  RowFilter filter;
  FilterTiles list;
  const T* in;
  T* out;
  std::uint32_t in_rows;
  std::uint32_t width;  ///< In units, as are the next two.
  std::uint32_t first;
  std::uint32_t end;
  std::uint32_t tile_blocks;

  template <class Group>
  GPUFERRY_HOST_DEVICE void operator()(const Group& group, std::uint32_t block,
                                       Shared& shared) const {
    const FilterTile tile = list.tiles[block / tile_blocks];
    const std::uint32_t end_row = lesser(list.tiles[(block / tile_blocks) + 1].in_row, in_rows);
    typename Group::template PerThread<std::uint32_t> masks;
    typename Group::template PerThread<std::uint32_t> places;
    group.start([&](int thread) {
      masks[thread] = places[thread] = 0;
      for (std::uint32_t step = 0; step < thread_rows; ++step) {
        const std::uint32_t row = (static_cast<std::uint32_t>(thread) * thread_rows) + step;
        if (tile.in_row + row < end_row && filter.keeps(tile.stored_row + row)) {
          masks[thread] |= 1U << step;
          ++places[thread];
        }
      }
    });
    const std::uint32_t kept = block_scan<Add>(places, std::uint32_t{0});
    group.start([&](int thread) {
      for (std::uint32_t step = 0; step < thread_rows; ++step) {
        if ((masks[thread] >> step & 1U) != 0) {
          shared.kept[places[thread]++] =
              static_cast<std::uint16_t>((static_cast<std::uint32_t>(thread) * thread_rows) + step);
        }
      }
    });
    const std::uint32_t tile_start = tile.out_row * width;
    const std::uint32_t start = tile_start + (block % tile_blocks * block_units);
    const std::uint32_t stop =
        lesser(lesser(start + block_units, tile_start + (kept * width)), end);
    group.then([&](int thread) {
      for (std::uint32_t unit = greater(start, first) + static_cast<std::uint32_t>(thread);
           unit < stop; unit += block_threads) {
        const std::uint32_t row = (unit - tile_start) / width;
        const std::uint32_t column = unit - tile_start - (row * width);
        out[unit - first] = in[((tile.in_row + shared.kept[row]) * width) + column];
      }
    });
  }
};

template <class Grid>
void run_select_rows(const Grid& grid, const RowSelecting& work, const FilterTiles& list) {
  const auto run = [&]<class T>(std::type_identity<T>) {
    using Body = SelectRowsBody<T>;
    const auto units = [](std::size_t bytes) {
      return static_cast<std::uint32_t>(bytes / sizeof(T));
    };
    std::uint32_t max_kept = 1;
    for (std::uint32_t tile = 0; tile < list.count; ++tile) {
      max_kept = std::max(max_kept, list.tiles[tile + 1].out_row - list.tiles[tile].out_row);
    }
    const Body body{.filter = work.filter,
                    .list = list,
                    .in = reinterpret_cast<const T*>(work.in.data()),
                    .out = reinterpret_cast<T*>(work.out.data()),
                    .in_rows = static_cast<std::uint32_t>(work.in.size() / work.row_bytes),
                    .width = units(work.row_bytes),
                    .first = units(work.first_byte),
                    .end = units(work.first_byte + work.out.size()),
                    .tile_blocks = static_cast<std::uint32_t>(divide_up(
                        std::int64_t{max_kept} * units(work.row_bytes), Body::block_units))};
    grid.run(body, std::int64_t{list.count} * body.tile_blocks);
  };
  using Widest = Vec<std::uint32_t, 4>;
  const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(work.in.data()) |
                              reinterpret_cast<std::uintptr_t>(work.out.data()) | work.row_bytes |
                              work.first_byte | work.out.size();
  if (const std::size_t unit = bits & (~bits + 1); unit < sizeof(Widest)) {
    visit_size(unit, run);
  } else {
    run(std::type_identity<Widest>{});
  }
}

}  // namespace gpuferry::detail::cuda
