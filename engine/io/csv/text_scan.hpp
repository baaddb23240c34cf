#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/io/csv/kernel_rules.hpp"
#include "engine/io/csv/table_findings.hpp"

namespace gpuferry::detail::csv {

/// The survey of a dataset's text by kernels. Each table's text goes through `parse`, in order and
/// in pieces of any size. The findings then spare the dataset's own survey every stretch that the
/// kernels are sure of, and tell `encoded_text` which blocks kernels can decode.
///
///     const auto scan = TextScan::of(parts, demand.fields, record);
///     scan->begin(device, memory, records, stream);
///     scan->parse(device, table, offset, text, stream);   // for each piece
///     scan->end(device, stream);                          // and once the stream is idle:
///     demand.scan = scan.get();
///     dataset.survey(executor, demand);
class TextScan {
 public:
  struct Table {
    TextPart part;
    TextState state;  ///< Before the scan.
    TableRule rule;
    std::size_t first_stretch = 0;
    std::int64_t stretches = 0;
  };

  /// `parts` are the dataset's for `fields`, and have been stored. `record` is the form in which
  /// the scan stores the rows, if it is given room. Null unless kernels can read every table.
  [[nodiscard]] static std::shared_ptr<TextScan> of(std::vector<TextPart> parts,
                                                    std::span<const std::size_t> fields,
                                                    Record record);

  [[nodiscard]] std::span<const Table> tables() const noexcept { return tables_; }
  [[nodiscard]] const Record& record() const noexcept { return record_; }

  /// Where a field of the dataset is among those that are scanned, if it is.
  [[nodiscard]] std::optional<std::size_t> place_of(std::size_t field) const;

  /// Going by the rows at the start of each table.
  [[nodiscard]] std::int64_t likely_rows() const;

  /// For pieces of up to so many bytes.
  [[nodiscard]] std::size_t memory_bytes(std::size_t max_piece) const;

  /// `records` gets as many rows as it has room for, and may be empty.
  void begin(Device& device, std::byte* memory, std::span<std::byte> records, Stream stream);
  /// `offset` counts from below the table's header. `text` is aligned to 16 bytes.
  void parse(Device& device, std::size_t table, std::int64_t offset,
             std::span<const std::byte> text, Stream stream);
  void end(Device& device, Stream stream);

  [[nodiscard]] TableFindings findings(std::size_t table) const;
  [[nodiscard]] std::optional<TableFindings> findings(const TextTable& table) const;

 private:
  void add_table(TextPart part, TextState state, const TableRule& rule);
  [[nodiscard]] std::size_t findings_bytes() const;
  [[nodiscard]] StretchFindings* device_stretches() const;
  [[nodiscard]] ColumnFindings* device_columns() const;

  Record record_;
  std::unordered_map<std::size_t, std::size_t> places_;
  std::vector<Table> tables_;
  std::unordered_map<const TextTable*, std::size_t> numbers_;
  KernelRules rules_;
  std::vector<StretchFindings> stretches_;
  std::vector<ColumnFindings> columns_;

  std::byte* memory_ = nullptr;  ///< The findings, and then what the rules need.
  std::span<std::byte> records_;
  bool has_parsed_ = false;
};

}  // namespace gpuferry::detail::csv
