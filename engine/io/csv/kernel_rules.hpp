#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/io/csv/block_index.hpp"
#include "engine/io/csv/text.hpp"
#include "kernels/parse_text/kernel.hpp"

namespace gpuferry::detail::csv {

class TextRecords;

/// What a text table knows at one moment.
struct TextState {
  std::shared_ptr<const TextForm> form;
  std::vector<Column> columns;
  StoredText text;  ///< Empty until `store`.
  std::int64_t stretch_bytes = 0;
  std::shared_ptr<const BlockIndex> index{};  ///< Once it has been surveyed.
  std::vector<std::size_t> unsettled{};       ///< Streamed as numbers, though they may hold codes.

  /// Of the text below the header.
  [[nodiscard]] std::int64_t data_bytes() const { return text.size - form->data.offset; }
};

/// A dataset that is one text, as kernels need it.
class TextTable {
 public:
  virtual ~TextTable() = default;

  [[nodiscard]] virtual const TextSizes& sizes() const = 0;

  /// Zero until `store`, unless the file's own bytes are the text.
  [[nodiscard]] virtual std::int64_t stored_bytes() const = 0;

  /// Whether it is to be parsed as it arrives, with no survey.
  [[nodiscard]] virtual bool streams(const Demand& demand) const = 0;

  /// Makes the text readable at any offset, as a survey would.
  virtual void store(IoExecutor& executor) = 0;

  [[nodiscard]] virtual TextState state() const = 0;

  /// Of a table that `streams`: what `Dataset::read` gives, in chunks of about `max_text` at most.
  [[nodiscard]] virtual std::shared_ptr<TextRecords> stream(const Record& record,
                                                            std::size_t memory,
                                                            std::size_t max_text) = 0;
};

/// Nothing if the table has more spellings of a missing value than a kernel takes.
[[nodiscard]] std::optional<TableRule> table_rule_of(const TextForm& form);

[[nodiscard]] ColumnClass class_of(const Column& column);

/// The rules by which kernels parse some tables, and a GPU's memory for them: the powers of five,
/// the rules for all columns, and then the scratch.
class KernelRules {
 public:
  /// Returns the new table's columns, which are all skipped, for the caller to fill in.
  std::span<ColumnRule> add_table(const TableRule& table);

  /// The place of a table's first column among those of all.
  [[nodiscard]] std::size_t first_column(std::size_t table) const { return first_columns_[table]; }
  [[nodiscard]] std::size_t columns() const noexcept { return columns_.size(); }

  /// For pieces of up to so many bytes. It is a multiple of 256.
  [[nodiscard]] std::size_t memory_bytes(std::size_t max_piece) const;
  void upload(Device& device, std::byte* memory, Stream stream) const;

  /// With no output and no findings yet.
  [[nodiscard]] TextParse parse_of(std::size_t table, std::span<const std::byte> text,
                                   std::byte* memory) const;

 private:
  [[nodiscard]] std::size_t scratch_offset() const;

  std::vector<TableRule> tables_;
  std::vector<std::size_t> first_columns_;
  std::vector<ColumnRule> columns_;
};

}  // namespace gpuferry::detail::csv
