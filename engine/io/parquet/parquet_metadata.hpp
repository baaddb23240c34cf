#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What the engine reads for itself of parquet.thrift. The enums have Parquet's numbers.

namespace gpuferry::detail {

enum class PhysicalType : std::uint8_t {
  boolean = 0,
  int32 = 1,
  int64 = 2,
  float32 = 4,
  float64 = 5,
  fixed_bytes = 7,
  other = 255
};

enum class Codec : std::uint8_t { none = 0, snappy = 1, gzip = 2, zstd = 6, other = 255 };

/// A column as Parquet counts them: a nested field has one for each of its innermost types.
struct ParquetLeaf {
  PhysicalType type = PhysicalType::other;
  std::int64_t length = 0;  ///< Of `fixed_bytes`.
  int max_definition = 0;
  int max_repetition = 0;
  bool is_optional = false;  ///< The leaf itself, apart from what it lies in.
};

struct RowGroup {
  std::int64_t rows = 0;
  std::int64_t bytes = 0;  ///< Of all its columns, encoded and not compressed.
};

/// One leaf of one row group.
struct ColumnChunk {
  std::int64_t offset = 0;  ///< Of its first page's header.
  std::int64_t stored_bytes = 0;
  std::int64_t bytes = 0;   ///< Encoded and not compressed.
  std::int64_t values = 0;  ///< With nulls.
  std::int64_t nulls = -1;  ///< Negative if the footer does not say.
  Codec codec = Codec::other;

  /// Old versions of parquet-cpp compressed pages of version 2 whose headers say otherwise.
  bool may_hide_compression = false;
};

/// A footer's claims, none of which has been checked against the file.
struct FileMetadata {
  std::vector<ParquetLeaf> leaves;
  std::vector<RowGroup> groups;
  std::vector<ColumnChunk> chunks;  ///< For each row group, one for each leaf.

  /// The bytes that Arrow's schema follows from, so files with equal ones have the same.
  std::string schema;

  [[nodiscard]] const ColumnChunk& chunk(std::size_t group, int leaf) const {
    return chunks[(group * leaves.size()) + static_cast<std::size_t>(leaf)];
  }
};

/// Unset if the bytes are malformed.
[[nodiscard]] std::optional<FileMetadata> read_file_metadata(std::string_view footer);

}  // namespace gpuferry::detail
