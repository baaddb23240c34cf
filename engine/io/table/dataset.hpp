#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/io/table/io_executor.hpp"
#include "engine/io/table/passthrough.hpp"
#include "gpuferry/source.hpp"

namespace gpuferry::detail {

class PassthroughArrow;
class RowSubset;
struct ParquetFooter;

namespace csv {
class TextScan;
class TextTable;
}  // namespace csv

/// A table's column. A fixed-length list of numbers is several, and a pandas index is none.
struct Field {
  std::string name;

  /// Unset for text, dates and the like. It holds every value, so an integer column with missing
  /// values has a float type. Until the field has been surveyed it may yet widen.
  std::optional<DType> dtype{};

  /// False where a float type is only how text, decimals or integers with gaps are held.
  bool stored_as_float = false;

  /// The fixed-length list that it is an element of, as "x[2]" is of "x".
  std::optional<std::string> list{};

  /// It has no value at all, so among other tables it does not make a column numeric.
  bool is_blank = false;

  /// As `dtype` it would lose something, such as a code's leading zeros or a decimal's last digits.
  /// Where it cannot be passed through in a type of its own, it is therefore passed as text.
  bool needs_spelling = false;

  /// It has a `dtype`, but counts as text unless it is chosen: a postal code, a partition key.
  bool only_if_chosen = false;

  bool is_partition_key = false;  ///< Its name and its value are from a folder's name.

  /// For a field that counts as text and may have been meant as numbers: a sentence that names the
  /// file and the column, and what would settle it. A job that chooses no columns reports it, even
  /// if it passes the field through.
  Message note{};

  /// Whether a job that chooses no columns takes it.
  [[nodiscard]] bool is_numeric() const noexcept { return dtype && !only_if_chosen; }
};

/// Where a field's value goes in a row that is read, and as what.
struct Cell {
  std::size_t field = 0;
  DType dtype = DType::float64;  ///< The field's type, or its common type with other fields.
  std::size_t offset = 0;        ///< In bytes, a multiple of the type's size.

  bool operator==(const Cell&) const = default;
};

/// The form of the rows that are read. A field may have several cells.
struct Record {
  std::vector<Cell> cells{};
  std::size_t bytes = 0;  ///< From one row to the next, a multiple of every cell's size.

  bool operator==(const Record&) const = default;
};

struct RowRange {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

using MemoryTest = std::function<bool(std::span<const std::byte>)>;

/// What a job is going to ask of a dataset.
struct Demand {
  std::vector<std::size_t> fields{};  ///< The numeric ones that it reads.
  bool reads_once = false;            ///< Front to back, and without needing the length.
  bool is_chosen = true;              ///< False if the fields are taken because they are numeric.

  const csv::TextScan* scan = nullptr;  ///< What kernels have found in those fields, if any ran.
};

/// One of the text tables that a dataset consists of, and its own numbers for some fields.
struct TextPart {
  csv::TextTable* table;
  std::vector<std::size_t> fields;
};

/// The same for a Parquet file.
struct ParquetPart {
  std::shared_ptr<const ParquetFooter> footer;
  std::vector<std::size_t> fields;
};

/// A table with named columns of their own types: text, Arrow, Parquet, or several of those in a
/// row. Its calls may come from several jobs at once.
class Dataset {
 public:
  virtual ~Dataset() = default;

  /// What errors call it.
  [[nodiscard]] virtual std::string name() const = 0;

  [[nodiscard]] virtual std::vector<Field> fields() const = 0;

  /// False if the names are only positions: "0", "1", ...
  [[nodiscard]] virtual bool has_names() const { return true; }

  /// Settles the demanded fields' types and, unless the demand reads once, the length. It may take
  /// a pass over the data, and keeps what it learns. Only a stream that can be read once may leave
  /// the length unknown.
  virtual void survey(IoExecutor& executor, const Demand& demand) = 0;

  /// May be `unknown_length`.
  [[nodiscard]] virtual std::int64_t rows() const = 0;

  /// Whether it may have rows, or stands in for a table that has.
  [[nodiscard]] virtual bool may_have_rows() const { return rows() != 0; }

  /// Once it has been surveyed for its length.
  [[nodiscard]] virtual bool can_be_read_twice() const { return true; }

  /// The rows at which a read can start without going over others first, from 0 upwards. Needs a
  /// known length.
  [[nodiscard]] virtual std::vector<std::int64_t> block_starts() const = 0;

  /// The rows of `ranges`, one range after another, or with none all rows. Its pieces are whole
  /// records, its `info` is not used, and it can rewind if the length is known. It holds about
  /// `memory` bytes at most, and keeps the dataset alive. A missing value is NaN, and an integer
  /// that its cell would round is an error.
  [[nodiscard]] virtual std::shared_ptr<SerialSource> read(
      const Record& record, const std::optional<std::vector<RowRange>>& ranges,
      std::size_t memory) = 0;

  /// The same values in the column layout, from a dataset whose columns lie in memory. Else null.
  [[nodiscard]] virtual std::shared_ptr<IndexedSource> read_columns(
      std::span<const std::size_t> /*fields*/, DType /*dtype*/) {
    return nullptr;
  }

  /// The tables whose rows are its rows, in order, if they are all text and have these numeric
  /// fields in their text. Else none.
  [[nodiscard]] virtual std::vector<TextPart> text_parts(std::span<const std::size_t> /*fields*/) {
    return {};
  }

  /// The same for tables that are all Parquet.
  [[nodiscard]] virtual std::vector<ParquetPart> parquet_parts(
      std::span<const std::size_t> /*fields*/) const {
    return {};
  }

  /// Of a dataset that is some of the rows of another: that one, which kernels can decode, and once
  /// its length is known which rows they are. Else null.
  [[nodiscard]] virtual std::shared_ptr<Dataset> whole() const { return nullptr; }
  [[nodiscard]] virtual std::shared_ptr<const RowSubset> subset() const { return nullptr; }

  /// Any fields from the first row on, for an output that passes them through. Needs a known
  /// length.
  [[nodiscard]] virtual std::unique_ptr<PassthroughText> passthrough_text(
      std::span<const std::size_t> fields) = 0;

  /// The same in their own Arrow types; an element of a list stands for the whole list. Null if
  /// they have none. It costs little until it is read.
  [[nodiscard]] virtual std::shared_ptr<PassthroughArrow> passthrough_arrow(
      std::span<const std::size_t> /*fields*/) {
    return nullptr;
  }

  /// Whether it is held in memory, with some of its numbers in a buffer that passes the test.
  [[nodiscard]] virtual bool has_numbers_in(const MemoryTest& /*test*/) const { return false; }

  /// For a stream, whose memory is not known in advance: a batch is refused when it arrives if the
  /// test finds some of its numbers in the job's output.
  virtual void keep_apart(const MemoryTest& /*is_output*/) {}

  /// The columns of a pandas index, which are no fields. Null if it has none.
  [[nodiscard]] virtual std::shared_ptr<PassthroughArrow> passthrough_index() { return nullptr; }

  /// What it has left out or assumed so far, in a survey or a read. See `Notes`.
  [[nodiscard]] virtual std::vector<Message> notes() const { return {}; }

  /// Of a dataset that is text.
  [[nodiscard]] virtual std::optional<Dialect> dialect() const { return std::nullopt; }

  /// Of such a dataset, for an output that replaces it. Else null.
  [[nodiscard]] virtual std::unique_ptr<OtherLines> other_lines() { return nullptr; }

  /// Tells text the decimal mark that the tables which it is joined with show, before it is read.
  /// Where they disagree, `doubt` says so, and a number such as 2.000 is an error.
  virtual void follow_decimal(char /*mark*/, const Message& /*doubt*/) {}

  /// `TextOptions::verbatim`, for a text output.
  bool is_verbatim = false;
};

}  // namespace gpuferry::detail
