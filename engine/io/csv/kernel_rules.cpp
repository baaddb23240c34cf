#include "engine/io/csv/kernel_rules.hpp"

#include <algorithm>

#include "engine/memory/sizes.hpp"

namespace gpuferry::detail::csv {

std::optional<TableRule> table_rule_of(const TextForm& form) {
  const Syntax& syntax = form.dialect.syntax;
  const NumberStyle& style = form.numbers;
  const auto is_long = [](const std::string& it) { return it.size() > MissingMarks::max_bytes; };
  if (style.missing.size() > MissingMarks::max_count ||
      std::ranges::any_of(style.missing, is_long)) {
    return std::nullopt;
  }
  TableRule rule{.delimiter = syntax.delimiter,
                 .has_quotes = syntax.has_quotes,
                 .escape = syntax.escape,
                 .decimal = style.decimal,
                 .refuses_ambiguous = style.is_guess || style.groups_by_column,
                 .columns = static_cast<std::uint32_t>(form.columns.size()),
                 .max_cells = max_columns};
  MissingMarks& marks = rule.missing;
  for (const std::string& text : style.missing) {
    MissingMarks::Spelling& spelling = marks.spellings[marks.spelling_count++];
    spelling.size = static_cast<std::uint8_t>(text.copy(spelling.text, text.size()));
  }
  for (const double value : style.missing_values) {
    marks.values[marks.value_count++] = value;
  }
  return rule;
}

ColumnClass class_of(const Column& column) {
  if (column.holds >= ColumnKind::real) {
    return ColumnClass::reals;
  }
  if (column.holds == ColumnKind::unsigned_whole && column.needs_spelling) {
    return ColumnClass::naturals;
  }
  return column.is_code ? ColumnClass::codes : ColumnClass::integers;
}

std::span<ColumnRule> KernelRules::add_table(const TableRule& table) {
  tables_.push_back(table);
  first_columns_.push_back(columns_.size());
  columns_.resize(columns_.size() + table.columns);
  return std::span(columns_).last(table.columns);
}

std::size_t KernelRules::scratch_offset() const {
  return round_up(powers_of_five().size_bytes() + std::span(columns_).size_bytes(),
                  device_alignment);
}

std::size_t KernelRules::memory_bytes(std::size_t max_piece) const {
  return scratch_offset() + round_up(text_scratch_bytes(max_piece), device_alignment);
}

void KernelRules::upload(Device& device, std::byte* memory, Stream stream) const {
  const std::span powers = powers_of_five();
  device.copy(memory, powers.data(), powers.size_bytes(), Direction::upload, stream);
  device.copy(memory + powers.size_bytes(), columns_.data(), std::span(columns_).size_bytes(),
              Direction::upload, stream);
}

TextParse KernelRules::parse_of(std::size_t table, std::span<const std::byte> text,
                                std::byte* memory) const {
  const auto* columns = reinterpret_cast<const ColumnRule*>(memory + powers_of_five().size_bytes());
  return {.text = reinterpret_cast<const char*>(text.data()),
          .size = std::ssize(text),
          .table = tables_[table],
          .columns = columns + first_columns_[table],
          .powers = reinterpret_cast<const std::uint64_t*>(memory),
          .scratch = memory + scratch_offset()};
}

}  // namespace gpuferry::detail::csv
