#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

struct ArrowArray;
struct ArrowSchema;

// The seam between the engine and the Parquet module or pyarrow. Data crosses as Arrow C structs,
// which the receiver takes over. A fault is an `Error` that gives the cause alone; the engine adds
// the file's name.

namespace gpuferry::detail {

/// What Parquet's INT96 timestamps are read as.
enum class Int96Unit : std::uint8_t { nanoseconds, microseconds };

/// Some columns of one row group. Any thread may call it, one at a time.
class ParquetBatches {
 public:
  virtual ~ParquetBatches() = default;

  /// Decodes a record batch on the calling thread. False at the end.
  virtual bool next(ArrowArray* batch) = 0;
};

/// An open file, for several threads at once. A leaf is a column as Parquet counts them: a nested
/// field has one for each of its innermost types.
class ParquetReader {
 public:
  virtual ~ParquetReader() = default;

  /// Its metadata is all of the file's.
  virtual void export_schema(ArrowSchema* schema) = 0;

  /// A leaf's logical type, as Parquet prints it: "None", "Enum", "BSON".
  [[nodiscard]] virtual std::string annotation(int leaf) = 0;

  /// The bytes of the longest value that a chunk can repeat at little cost in the file: one of a
  /// fixed size, one from its dictionary, or one that shares a prefix with the one before.
  [[nodiscard]] virtual std::int64_t longest_repeat(int group, int leaf) = 0;

  /// For reads from now on. None may be under way.
  virtual void set_batch_rows(std::int64_t rows) = 0;

  /// `leaves` ascend, and make up whole fields. The result must end before the reader does.
  [[nodiscard]] virtual std::unique_ptr<ParquetBatches> read(int group,
                                                             const std::vector<int>& leaves) = 0;
};

/// Any thread may call it, one at a time.
class ParquetWriter {
 public:
  using Emit = std::function<void(std::span<const std::byte>)>;

  virtual ~ParquetWriter() = default;

  /// Adds a record batch to the row group in the making, and returns the bytes that it holds.
  virtual std::size_t add(ArrowArray* batch) = 0;

  /// Encodes that row group, if it has rows, and after the last one the footer.
  virtual void flush(bool is_last, const Emit& emit) = 0;
};

class ParquetBackend {
 public:
  virtual ~ParquetBackend() = default;

  /// The descriptor stays the caller's, and open while the reader lives. Batches of numbers have
  /// `batch_rows` rows, but for the last of a row group.
  [[nodiscard]] virtual std::unique_ptr<ParquetReader> open(int descriptor, std::int64_t batch_rows,
                                                            Int96Unit unit) = 0;

  [[nodiscard]] virtual std::unique_ptr<ParquetWriter> create(ArrowSchema* schema) = 0;
};

}  // namespace gpuferry::detail
