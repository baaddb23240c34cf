#include "engine/io/csv/encoded_text.hpp"

#include <algorithm>
#include <utility>

namespace gpuferry::detail::csv {
namespace {

/// A block of a table's index.
struct TextBlock {
  std::int64_t first_row = 0;  ///< In the dataset.
  std::int64_t rows = 0;
  std::size_t table = 0;
  std::optional<SureRows> sure{};  ///< Unset: it is the host's.
};

/// Some rows of one block.
struct BlockRows {
  const TextBlock* block;
  RowRange rows;

  [[nodiscard]] std::int64_t skipped() const { return rows.first - block->first_row; }
  [[nodiscard]] bool ends_block() const { return skipped() + rows.count == block->rows; }
};

/// Whether a column's sure cells have the values in this type that the host would give them.
bool can_store(const Column& scanned, const Column& surveyed, DType dtype) {
  if (dtype == DType::uint64) {
    return class_of(scanned) == ColumnClass::naturals &&
           surveyed.holds == ColumnKind::unsigned_whole;
  }
  return dtype == DType::float64 || (dtype == DType::int64 && surveyed.holds == ColumnKind::whole);
}

class EncodedText final : public GroupedSource {
 public:
  EncodedText(ScannedText scanned, Record record,
              const std::optional<std::vector<RowRange>>& ranges, std::size_t memory)
      : scanned_(std::move(scanned)),
        record_(std::move(record)),
        record_bytes_(static_cast<std::int64_t>(record_.bytes)),
        memory_(memory),
        is_whole_(!ranges) {
    if (record_ != scanned_.scan->record()) {
      scanned_.records = {};
    }
    for (std::size_t table = 0; table < scanned_.scan->tables().size(); ++table) {
      add_table(table);
    }
    std::int64_t position = 0;
    for (const RowRange& range : ranges.value_or(std::vector<RowRange>{{0, rows_}})) {
      if (range.count > 0) {
        ranges_.push_back({std::exchange(position, position + range.count), range});
      }
    }
    is_resident_ = is_whole_ && std::ranges::all_of(blocks_, [this](const TextBlock& block) {
                     return is_kept(block) && block.sure->first_row == block.first_row;
                   });
  }

  [[nodiscard]] BlockCounts blocks() const override {
    std::vector<bool> is_read(blocks_.size(), is_whole_);
    for (const PlacedRange& range : ranges_) {
      const auto after = [this](std::int64_t row) {
        return std::ranges::upper_bound(blocks_, row, {}, &TextBlock::first_row) - blocks_.begin();
      };
      std::fill(is_read.begin() + after(range.rows.first) - 1,
                is_read.begin() + after(range.rows.first + range.rows.count - 1), true);
    }
    BlockCounts counts;
    for (std::size_t block = 0; block < blocks_.size(); ++block) {
      (blocks_[block].sure ? counts.on_gpu : counts.on_host) += is_read[block] ? 1 : 0;
    }
    return counts;
  }

  [[nodiscard]] std::size_t max_wire_bytes() const override { return scanned_.max_wire_bytes; }

  [[nodiscard]] std::size_t memory_bytes() const override {
    return rules_.memory_bytes(scanned_.max_wire_bytes);
  }

  void begin(Device& device, std::byte* memory, Stream stream) const override {
    rules_.upload(device, memory, stream);
  }

  [[nodiscard]] EncodedGroup group_at(std::uint64_t first, std::size_t max_bytes) const override {
    const auto position = static_cast<std::int64_t>(first / record_.bytes);
    const std::size_t skipped = first % record_.bytes;
    const auto wanted = static_cast<std::int64_t>(divide_up(skipped + max_bytes, record_.bytes));
    const std::vector<BlockRows> parts = parts_from(position, wanted);
    std::int64_t rows = 0;
    for (const BlockRows& part : parts) {
      rows += part.rows.count;
    }
    const std::size_t bytes =
        std::min(max_bytes, (static_cast<std::size_t>(rows) * record_.bytes) - skipped);
    const TextBlock& block = *parts.front().block;
    if (!block.sure) {
      return on_host(parts, skipped, bytes);
    }
    const std::int64_t inside =
        (parts.front().skipped() * record_bytes_) + static_cast<std::int64_t>(skipped);
    return is_kept(block) ? from_kept((block.sure->first_row * record_bytes_) + inside, bytes)
                          : from_text(parts, inside, bytes);
  }

  [[nodiscard]] std::byte* resident() const override {
    return is_resident_ ? scanned_.records.bytes.data() : nullptr;
  }

  [[nodiscard]] bool keeps_blocks() const override {
    return scanned_.records.owner || scanned_.text.owner;
  }

  void drop_kept() override { scanned_.records = scanned_.text = {}; }

 private:
  struct PlacedRange {
    std::int64_t position;  ///< Among the rows that are read.
    RowRange rows;
  };

  void add_table(std::size_t table) {
    const TextScan& scan = *scanned_.scan;
    const TextScan::Table& scanned = scan.tables()[table];
    const TextState now = scanned.part.table->state();
    const std::span<ColumnRule> columns = rules_.add_table(scanned.rule);
    bool is_served = true;
    bool has_integers_as_floats = false;
    for (const Cell& cell : record_.cells) {
      const std::size_t field = scanned.part.fields[scan.place_of(cell.field).value()];
      is_served = is_served && columns[field].known == ColumnClass::skipped &&
                  can_store(scanned.state.columns[field], now.columns[field], cell.dtype);
      const bool is_float = cell.dtype == DType::float64;
      has_integers_as_floats |= is_float && now.columns[field].holds < ColumnKind::real;
      columns[field] = {static_cast<std::uint32_t>(cell.offset), ColumnClass::reals, !is_float};
    }

    const TableFindings findings = scan.findings(table);
    const std::vector<BlockIndex::Block>& index = now.index->blocks;
    if (table == 0) {
      blocks_.reserve(index.size());
    }
    for (std::size_t block = 0; block + 1 < index.size(); ++block) {
      const std::int64_t begin = index[block].place.offset;
      const std::int64_t end = index[block + 1].place.offset;
      const std::int64_t rows = index[block + 1].first_row - index[block].first_row;
      const std::optional<SureRows> sure =
          findings.sure_rows((begin - findings.data_offset) / now.stretch_bytes);
      const bool holds = is_served && sure && sure->begin == begin && sure->end == end &&
                         sure->rows == rows && !(sure->rounds_integer && has_integers_as_floats) &&
                         std::cmp_less_equal(end - begin, scanned_.max_wire_bytes);
      blocks_.push_back({rows_, rows, table, holds ? sure : std::nullopt});
      rows_ += rows;
    }
  }

  [[nodiscard]] bool is_kept(const TextBlock& block) const {
    return block.sure && (block.sure->first_row + block.rows) * record_bytes_ <=
                             std::ssize(scanned_.records.bytes);
  }

  /// The rows that are read from `position` on, to the end of their block or range.
  [[nodiscard]] BlockRows part_at(std::int64_t position, std::int64_t max_rows) const {
    const PlacedRange& range =
        std::ranges::upper_bound(ranges_, position, {}, &PlacedRange::position)[-1];
    const std::int64_t first = range.rows.first + (position - range.position);
    const TextBlock& block =
        std::ranges::upper_bound(blocks_, first, {}, &TextBlock::first_row)[-1];
    const std::int64_t end =
        std::min(range.rows.first + range.rows.count, block.first_row + block.rows);
    return {&block, {first, std::min(max_rows, end - first)}};
  }

  /// Whether two parts in a row can share a copy, or the launches that parse their text.
  [[nodiscard]] bool can_follow(const BlockRows& last, const BlockRows& next) const {
    const TextBlock& one = *last.block;
    const TextBlock& other = *next.block;
    if (!one.sure || !other.sure) {
      // The host's parser orders its faults within one table.
      return !one.sure && !other.sure && one.table == other.table;
    }
    if (is_kept(one) != is_kept(other) || !last.ends_block() || next.skipped() != 0) {
      return false;
    }
    // A table's last row may have no line break.
    return is_kept(one) ? one.sure->first_row + one.rows == other.sure->first_row
                        : one.table == other.table && one.sure->end != state_of(one).text.size;
  }

  /// As many of the `wanted` rows as make one group.
  [[nodiscard]] std::vector<BlockRows> parts_from(std::int64_t position,
                                                  std::int64_t wanted) const {
    std::vector<BlockRows> parts;
    auto room = static_cast<std::int64_t>(scanned_.max_wire_bytes);
    for (const std::int64_t end = position + wanted; position < end;) {
      BlockRows part = part_at(position, end - position);
      const TextBlock& block = *part.block;
      if (!block.sure) {
        part.rows.count = std::min(part.rows.count, room / record_bytes_);
        room -= part.rows.count * record_bytes_;
      } else if (!is_kept(block)) {
        room -= block.sure->end - block.sure->begin;
      }
      if (!parts.empty() && (room < 0 || part.rows.count == 0 || !can_follow(parts.back(), part))) {
        break;
      }
      position += parts.emplace_back(part).rows.count;
    }
    return parts;
  }

  [[nodiscard]] const TextState& state_of(const TextBlock& block) const {
    return scanned_.scan->tables()[block.table].state;
  }

  [[nodiscard]] EncodedGroup on_host(std::span<const BlockRows> parts, std::size_t skipped,
                                     std::size_t bytes) const {
    std::vector<RowRange> ranges(parts.size());
    std::ranges::transform(parts, ranges.begin(), &BlockRows::rows);
    return {.decoded_bytes = bytes,
            .wire_bytes = bytes,
            .records = scanned_.dataset->read(record_, ranges, memory_ / 2),
            .skipped_bytes = skipped};
  }

  [[nodiscard]] EncodedGroup from_kept(std::int64_t first, std::size_t bytes) const {
    return {.decoded_bytes = bytes,
            .decode = [kept = scanned_.records.bytes.data() + first, bytes](const GroupTarget& on) {
              on.device.copy(on.decoded, kept, bytes, Direction::on_device, on.stream);
            }};
  }

  /// Whole blocks end to end are a table's text, wherever they are from.
  [[nodiscard]] EncodedGroup from_text(std::span<const BlockRows> parts, std::int64_t first,
                                       std::size_t bytes) const {
    SegmentList list;
    std::vector<std::int64_t> offsets;
    for (const BlockRows& part : parts) {
      list.add(static_cast<std::size_t>(part.block->sure->end - part.block->sure->begin));
      offsets.push_back(part.block->sure->begin);
    }
    const TextBlock& block = *parts.front().block;
    const auto parse = [this, table = block.table, size = list.bytes(), first,
                        bytes](const GroupTarget& on) {
      TextParse piece = rules_.parse_of(table, {on.landed, size}, on.memory);
      piece.ends_table = true;
      piece.starts_rows = true;
      piece.record_bytes = record_bytes_;
      piece.first_byte = first;
      piece.out_bytes = static_cast<std::int64_t>(bytes);
      piece.out = on.decoded;
      parse_text(on.device, on.stream, piece);
    };
    if (scanned_.text.owner && is_whole_) {
      // The copy aligns it.
      const std::byte* kept = scanned_.text.bytes.data() + scanned_.places[block.table].start +
                              (block.sure->begin - state_of(block).form->data.offset);
      return {.decoded_bytes = bytes, .decode = [=, size = list.bytes()](const GroupTarget& on) {
                on.device.copy(on.landed, kept, size, Direction::on_device, on.stream);
                parse(on);
              }};
    }
    const auto read = [&text = state_of(block).text, list, offsets](std::size_t offset,
                                                                    std::span<std::byte> target) {
      list.for_each(offset, target.size(), [&](const SegmentList::Overlap& part) {
        text.read(offsets[part.index] + static_cast<std::int64_t>(part.in_segment),
                  {reinterpret_cast<char*>(&target[part.in_range]), part.bytes});
      });
    };
    return {bytes, list.bytes(), read, parse};
  }

  ScannedText scanned_;
  Record record_;
  std::int64_t record_bytes_;
  std::size_t memory_;
  bool is_whole_;  ///< All rows are read, in order.
  KernelRules rules_;
  std::vector<TextBlock> blocks_;
  std::int64_t rows_ = 0;
  std::vector<PlacedRange> ranges_;
  bool is_resident_ = false;
};

}  // namespace

std::shared_ptr<EncodedSource> encoded_text(ScannedText scanned, const Record& record,
                                            const std::optional<std::vector<RowRange>>& ranges,
                                            std::size_t memory) {
  return std::make_shared<EncodedText>(std::move(scanned), record, ranges, memory);
}

}  // namespace gpuferry::detail::csv
