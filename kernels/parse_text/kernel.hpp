#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/device/device.hpp"
#include "kernels/parse_text/rule.hpp"

namespace gpuferry::detail {

/// A piece of a table's text, which may start and end anywhere in a row. The pieces of a table are
/// parsed in order on one stream. Every pointer is to the device's memory.
struct TextParse {
  const char* text = nullptr;  ///< Aligned to 16 bytes.
  std::int64_t size = 0;       ///< Above zero.
  std::int64_t offset = 0;     ///< In the table. Zero starts one, with a row.
  bool ends_table = false;
  bool starts_rows = false;  ///< Its first row has the number 0. Else rows count on.

  csv::TableRule table{};
  const csv::ColumnRule* columns = nullptr;
  const std::uint64_t* powers = nullptr;  ///< A copy of `csv::powers_of_five()`.
  std::byte* scratch = nullptr;  ///< Of `text_scratch_bytes`. It carries state to the next piece.

  /// Rows make records of so many bytes, end to end. `out` gets the cells that lie in the
  /// `out_bytes` from `first_byte` on. One that the kernel is unsure of may hold anything.
  std::int64_t record_bytes = 0;
  std::int64_t first_byte = 0;
  std::int64_t out_bytes = 0;
  std::byte* out = nullptr;

  /// For a survey, and else null. There is an entry for each stretch of the table's text, then one
  /// for the table's end, which gets no offset if a quote is left open, and one for the first of
  /// its last rows, if that starts in its last piece.
  csv::StretchFindings* stretches = nullptr;
  std::int64_t stretch_count = 0;
  std::int64_t stretch_bytes = 1;
  csv::ColumnFindings* column_findings = nullptr;
};

/// For pieces of up to so many bytes.
[[nodiscard]] std::size_t text_scratch_bytes(std::size_t max_piece);

/// Finds the rows and cells of a piece, and reads the numbers of the columns that are not skipped.
/// No text makes it touch memory beyond what `TextParse` names.
void parse_text(Device& device, Stream stream, const TextParse& parse);

namespace cuda {

void parse_text(Stream stream, const TextParse& parse);

}  // namespace cuda
}  // namespace gpuferry::detail
