#pragma once

#include <cstdint>

#include "kernels/common/search.hpp"
#include "kernels/common/threads.hpp"
#include "kernels/common/unaligned.hpp"
#include "kernels/make_records/kernel.hpp"

namespace gpuferry::detail::cuda {

/// Each warp reads runs of one column into a tile, and the block then writes the tile row by row,
/// so both sides are coalesced.
struct MakeRecordsBody {
  static constexpr int min_resident = 5;
  static constexpr std::uint32_t warp = 32;
  static constexpr std::uint32_t depth = RecordTiling::min_rows / warp;

  /// A `DecodedColumn` as one cell of a tile sees it.
  struct alignas(16) CellSource {
    std::uint32_t dictionary, codes, cells, code_bytes, coded;
    std::uint32_t first;  ///< The index of the value in the tile's first row.
    std::uint32_t width;
    std::uint32_t bytes;
  };

  struct Shared {
    // NOLINTBEGIN(modernize-avoid-c-arrays)
    std::uint64_t tile[RecordTiling::min_rows * (RecordTiling::max_cells + 1)];
    CellSource sources[RecordTiling::max_cells];
    std::uint32_t offsets[RecordTiling::max_cells];
    // NOLINTEND(modernize-avoid-c-arrays)
  };

  struct Tile {
    DecodedRows part;
    std::uint32_t first_row;  ///< In the part.
    std::uint32_t rows;
    std::uint32_t first_cell;
    std::uint32_t cells;
  };

  const std::uint8_t* area;
  const CellPlace* cells;
  const DecodedRows* parts;
  const DecodedColumn* columns;
  std::uint32_t cell_count;
  std::uint32_t part_count;
  std::uint32_t first_tile;
  std::uint32_t tiles_across;
  RecordTiling tiling;
  std::int64_t record_bytes;
  std::int64_t first_byte;
  std::uint8_t* out;
  std::uint64_t out_bytes;

  template <class T>
  [[nodiscard]] GPUFERRY_HOST_DEVICE T entry(std::uint32_t array, std::uint32_t index,
                                             T /*type*/) const {
    return load_aligned<T>(area + (array + (index * std::uint32_t{sizeof(T)})));
  }

  [[nodiscard]] GPUFERRY_HOST_DEVICE Tile tile_of(std::uint32_t block) const {
    const std::uint32_t index = first_tile + (block / tiles_across);
    const auto end_of = [this](std::uint32_t part) { return parts[part + 1].first_tile; };
    const DecodedRows part = parts[first_above(end_of, index, 0, part_count)];
    const std::uint32_t first_row = (index - part.first_tile) * tiling.rows;
    const std::uint32_t first_cell = block % tiles_across * tiling.cells;
    return {part, first_row, lesser(tiling.rows, part.rows - first_row), first_cell,
            lesser(tiling.cells, cell_count - first_cell)};
  }

  GPUFERRY_HOST_DEVICE void look_up(const Tile& tile, std::uint32_t cell, Shared& shared) const {
    const CellPlace place = cells[tile.first_cell + cell];
    const DecodedColumn column = columns[tile.part.first_column + place.column];
    shared.sources[cell] = {
        column.dictionary, column.codes,
        column.cells,      column.code_bytes,
        column.coded,      column.skipped + (tile.first_row * column.width) + place.element,
        column.width,      place.bytes};
    shared.offsets[cell] = place.offset;
  }

  GPUFERRY_HOST_DEVICE void read_run(const Tile& tile, std::uint32_t cell, std::uint32_t first,
                                     Shared& shared) const {
    const CellSource source = shared.sources[cell];
    // NOLINTBEGIN(modernize-avoid-c-arrays)
    std::uint32_t indices[depth];
    std::uint32_t arrays[depth];
    std::uint64_t values[depth];
    // NOLINTEND(modernize-avoid-c-arrays)
    visit_sized(source.code_bytes, [&](auto code) {
      GPUFERRY_UNROLL
      for (std::uint32_t turn = 0; turn < depth; ++turn) {
        const std::uint32_t index =
            source.first + (lesser(first + (turn * warp), tile.rows - 1) * source.width);
        const bool is_coded = index < source.coded;
        arrays[turn] = is_coded ? source.dictionary : source.cells;
        indices[turn] = is_coded ? static_cast<std::uint32_t>(entry(source.codes, index, code))
                                 : index - source.coded;
      }
    });
    visit_sized(source.bytes, [&](auto value) {
      GPUFERRY_UNROLL
      for (std::uint32_t turn = 0; turn < depth; ++turn) {
        values[turn] = entry(arrays[turn], indices[turn], value);
      }
    });
    GPUFERRY_UNROLL
    for (std::uint32_t turn = 0; turn < depth; ++turn) {
      shared.tile[((first + (turn * warp)) * (tiling.cells | 1U)) + cell] = values[turn];
    }
  }

  /// A thread stays with one cell, and the block takes as many whole rows at a time as it can.
  GPUFERRY_HOST_DEVICE void write(const Tile& tile, std::uint32_t thread,
                                  const Shared& shared) const {
    const std::uint32_t step = block_threads / tile.cells;
    const std::uint32_t cell = thread % tile.cells;
    std::uint32_t row = thread / tile.cells;
    auto place =
        static_cast<std::uint64_t>(((tile.part.first_row + tile.first_row + row) * record_bytes) +
                                   shared.offsets[cell] - first_byte);
    visit_sized(shared.sources[cell].bytes, [&](auto value) {
      for (const std::uint32_t end = row < step ? tile.rows : 0; row < end; row += step) {
        if (place < out_bytes) {
          store_aligned(out + place, static_cast<decltype(value)>(
                                         shared.tile[(row * (tiling.cells | 1U)) + cell]));
        }
        place += static_cast<std::uint64_t>(step * record_bytes);
      }
    });
  }

  template <class Group>
  GPUFERRY_HOST_DEVICE void operator()(const Group& group, std::uint32_t block,
                                       Shared& shared) const {
    const Tile tile = tile_of(block);
    group.start([&](int thread) {
      if (const auto cell = static_cast<std::uint32_t>(thread); cell < tile.cells) {
        look_up(tile, cell, shared);
      }
    });
    group.then([&](int thread) {
      const auto own = static_cast<std::uint32_t>(thread);
      const std::uint32_t runs = (tile.rows + RecordTiling::min_rows - 1) / RecordTiling::min_rows;
      for (std::uint32_t run = own / warp; run < runs * tile.cells; run += block_threads / warp) {
        read_run(tile, run % tile.cells, (run / tile.cells * RecordTiling::min_rows) + (own % warp),
                 shared);
      }
    });
    group.then([&](int thread) { write(tile, static_cast<std::uint32_t>(thread), shared); });
  }
};

template <class Grid>
void run_make_records(const Grid& grid, const RecordMaking& work) {
  const RecordTiling tiling(work.cells.size());
  const std::int64_t across = divide_up(std::ssize(work.cells), tiling.cells);
  grid.run(MakeRecordsBody{work.area.data(), work.cells.data(), work.parts.data(), work.columns,
                           static_cast<std::uint32_t>(work.cells.size()),
                           static_cast<std::uint32_t>(work.parts.size()), work.first_tile,
                           static_cast<std::uint32_t>(across), tiling, work.record_bytes,
                           work.first_byte, reinterpret_cast<std::uint8_t*>(work.out.data()),
                           work.out.size()},
           across * work.tiles);
}

}  // namespace gpuferry::detail::cuda
