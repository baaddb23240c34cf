#include "engine/io/csv/text_scan.hpp"

#include <algorithm>
#include <utility>

#include "engine/memory/sizes.hpp"

namespace gpuferry::detail::csv {

std::shared_ptr<TextScan> TextScan::of(std::vector<TextPart> parts,
                                       std::span<const std::size_t> fields, Record record) {
  auto scan = std::make_shared<TextScan>();
  scan->record_ = std::move(record);
  for (std::size_t place = 0; place < fields.size(); ++place) {
    scan->places_.emplace(fields[place], place);
  }
  for (TextPart& part : parts) {
    TextState state = part.table->state();
    const std::optional<TableRule> rule = table_rule_of(*state.form);
    if (!rule) {
      return nullptr;
    }
    scan->add_table(std::move(part), std::move(state), *rule);
  }
  scan->columns_.resize(scan->rules_.columns());
  return scan;
}

void TextScan::add_table(TextPart part, TextState state, const TableRule& rule) {
  const std::span<ColumnRule> columns = rules_.add_table(rule);
  for (const std::size_t field : part.fields) {
    columns[field].known = class_of(state.columns[field]);
  }
  for (const Cell& cell : record_.cells) {
    ColumnRule& column = columns[part.fields[places_.at(cell.field)]];
    column.offset = static_cast<std::uint32_t>(cell.offset);
    column.stores_integer = cell.dtype != DType::float64;
  }
  const std::int64_t stretches = divide_up(state.data_bytes(), state.stretch_bytes);
  numbers_.emplace(part.table, tables_.size());
  tables_.push_back({std::move(part), std::move(state), rule, stretches_.size(), stretches});
  stretches_.resize(stretches_.size() + static_cast<std::size_t>(stretches) + 2);
}

std::optional<std::size_t> TextScan::place_of(std::size_t field) const {
  const auto found = places_.find(field);
  return found == places_.end() ? std::nullopt : std::optional(found->second);
}

std::int64_t TextScan::likely_rows() const {
  std::int64_t rows = 0;
  for (const Table& table : tables_) {
    const TextState& state = table.state;
    rows += state.index ? state.index->rows()
                        : static_cast<std::int64_t>(static_cast<double>(state.data_bytes()) /
                                                    state.form->usual_row_bytes) +
                              1;
  }
  return rows;
}

std::size_t TextScan::findings_bytes() const {
  return round_up(std::span(stretches_).size_bytes() + std::span(columns_).size_bytes(),
                  device_alignment);
}

std::size_t TextScan::memory_bytes(std::size_t max_piece) const {
  return findings_bytes() + rules_.memory_bytes(max_piece);
}

StretchFindings* TextScan::device_stretches() const {
  return reinterpret_cast<StretchFindings*>(memory_);
}

ColumnFindings* TextScan::device_columns() const {
  return reinterpret_cast<ColumnFindings*>(device_stretches() + stretches_.size());
}

void TextScan::begin(Device& device, std::byte* memory, std::span<std::byte> records,
                     Stream stream) {
  memory_ = memory;
  records_ = records;
  device.copy(device_stretches(), stretches_.data(), std::span(stretches_).size_bytes(),
              Direction::upload, stream);
  device.copy(device_columns(), columns_.data(), std::span(columns_).size_bytes(),
              Direction::upload, stream);
  rules_.upload(device, memory + findings_bytes(), stream);
}

void TextScan::parse(Device& device, std::size_t table, std::int64_t offset,
                     std::span<const std::byte> text, Stream stream) {
  const Table& own = tables_[table];
  TextParse piece = rules_.parse_of(table, text, memory_ + findings_bytes());
  piece.offset = offset;
  piece.ends_table = offset + piece.size == own.state.data_bytes();
  piece.starts_rows = !std::exchange(has_parsed_, true);
  piece.record_bytes = static_cast<std::int64_t>(record_.bytes);
  piece.out_bytes = std::ssize(records_);
  piece.out = records_.data();
  piece.stretches = device_stretches() + own.first_stretch;
  piece.stretch_count = own.stretches;
  piece.stretch_bytes = own.state.stretch_bytes;
  piece.column_findings = device_columns() + rules_.first_column(table);
  parse_text(device, stream, piece);
}

void TextScan::end(Device& device, Stream stream) {
  device.copy(stretches_.data(), device_stretches(), std::span(stretches_).size_bytes(),
              Direction::download, stream);
  device.copy(columns_.data(), device_columns(), std::span(columns_).size_bytes(),
              Direction::download, stream);
}

TableFindings TextScan::findings(std::size_t table) const {
  const Table& own = tables_[table];
  return {
      own.state.form->data.offset,
      std::span(stretches_).subspan(own.first_stretch, static_cast<std::size_t>(own.stretches) + 1),
      std::span(columns_).subspan(rules_.first_column(table), own.rule.columns),
      stretches_[own.first_stretch + static_cast<std::size_t>(own.stretches) + 1]};
}

std::optional<TableFindings> TextScan::findings(const TextTable& table) const {
  const auto found = numbers_.find(&table);
  return found == numbers_.end() ? std::nullopt : std::optional(findings(found->second));
}

}  // namespace gpuferry::detail::csv
