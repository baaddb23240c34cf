#pragma once

#include <cstdint>
#include <span>

#include "engine/device/device.hpp"

namespace gpuferry::detail {

/// A column's values for some rows: first those that are codes into a dictionary of cells, and then
/// those that are cells. The offsets are into `RecordMaking::area`.
struct DecodedColumn {
  std::uint32_t dictionary = 0;
  std::uint32_t codes = 0;
  std::uint32_t cells = 0;
  std::uint32_t code_bytes = 0;
  std::uint32_t coded = 0;    ///< The number of codes.
  std::uint32_t skipped = 0;  ///< The values before those of the first row.
  std::uint32_t width = 1;    ///< The values in a row.
};

/// Where a record's cell comes from, and where it goes.
struct CellPlace {
  std::uint32_t column = 0;
  std::uint32_t element = 0;  ///< Among that column's values in the row.
  std::uint32_t offset = 0;
  std::uint32_t bytes = 0;

  bool operator==(const CellPlace&) const = default;
};

/// Consecutive rows that share their columns.
struct DecodedRows {
  std::int64_t first_row = 0;
  std::uint32_t rows = 0;
  std::uint32_t first_tile = 0;    ///< Among the tiles of `RecordTiling::rows` of all of them.
  std::uint32_t first_column = 0;  ///< In `RecordMaking::columns`.
};

/// What one block of threads makes.
struct RecordTiling {
  static constexpr std::uint32_t max_cells = 32;
  static constexpr std::uint32_t min_rows = 128;

  explicit RecordTiling(std::size_t record_cells)
      : cells(record_cells < max_cells ? static_cast<std::uint32_t>(record_cells) : max_cells),
        rows((max_cells + 1) / (cells | 1U) * min_rows) {}

  std::uint32_t cells;
  std::uint32_t rows;
};

/// All is the device's memory, and the three tables lie in `area`.
struct RecordMaking {
  std::span<const std::uint8_t> area;
  std::span<const CellPlace> cells;
  std::span<const DecodedRows> parts;  ///< In the order of their rows.
  const DecodedColumn* columns = nullptr;
  std::uint32_t first_tile = 0;  ///< Those that have the wanted rows.
  std::uint32_t tiles = 0;

  /// `out` gets the records' bytes from `first_byte` on. It starts and ends between cells.
  std::int64_t record_bytes = 0;
  std::int64_t first_byte = 0;
  std::span<std::byte> out;
};

/// Turns what `decode_pages` has made of pages without a flag into rows.
void make_records(Device& device, Stream stream, const RecordMaking& work);

namespace cuda {

void make_records(Stream stream, const RecordMaking& work);

}  // namespace cuda
}  // namespace gpuferry::detail
