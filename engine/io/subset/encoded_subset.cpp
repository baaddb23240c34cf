#include "engine/io/subset/encoded_subset.hpp"

#include <algorithm>
#include <utility>

#include "engine/io/arrow/batch_records.hpp"
#include "engine/io/subset/row_subset.hpp"
#include "engine/pipeline/tuning.hpp"
#include "kernels/select_rows/kernel.hpp"

namespace gpuferry::detail {
namespace {

/// It repays its launches, and stays in a large GPU's cache.
constexpr std::size_t max_stage_bytes = 16 * mib;

/// The spans that are decoded, end to end, and what is kept of them.
struct SpanRows {
  std::shared_ptr<const RowSubset> subset;
  RangeCursor spans;
  Tiling stages;  ///< Of bytes, with a row for each record.

  [[nodiscard]] std::size_t bytes_before(std::int64_t stage) const {
    return static_cast<std::size_t>(stages.offset_of(stage));
  }
  [[nodiscard]] std::size_t bytes_of(std::int64_t stage) const {
    return static_cast<std::size_t>(stages.tile(stage).size());
  }
  [[nodiscard]] std::size_t stage_room() const { return round_up(bytes_of(0), device_alignment); }
};

/// Has the whole's decoder fill one *stage* of device memory after another, as if those were a
/// pipeline's chunks, and makes its own pieces of the rows that each stage keeps. Both work on one
/// stream. A lane that takes only some of the chunks still decodes every stage before its last.
class FilterDecoder final : public Decoder {
 public:
  FilterDecoder(const DecoderContext& context, EncodedSource& whole, const SpanRows& rows)
      : lane_(context.lane),
        stream_(context.decoding),
        rows_(rows),
        spans_(rows.spans),
        record_bytes_(static_cast<std::size_t>(rows.stages.matrix().columns)),
        memory_(context.memory),
        whole_(
            whole.make_decoder({lane_, stream_, context.streams, rows.stages, nullptr, context.ring,
                                context.wire_slots, context.memory + rows.stage_room()})) {
    begin_next_stage();
  }

  bool send_ahead(CopyQueue& copies) override {
    bool moved = whole_->send_ahead(copies);
    while (filled_ < stage_bytes_ && copies.count() < tuning.max_copies_in_flight) {
      const std::uint64_t first = rows_.bytes_before(stage_) + filled_;
      const EncodedPiece piece = whole_->next_piece(first, stage_bytes_ - filled_);
      if (piece.decoded_bytes == 0) {
        break;
      }
      latest_ = whole_->decode(piece,
                               {.first = first,
                                .bytes = piece.decoded_bytes,
                                .target = memory_ + filled_,
                                .emptied = filled_ == 0 ? latest_ : nullptr},
                               copies);
      filled_ += piece.decoded_bytes;
      moved = true;
    }
    return moved;
  }

  EncodedPiece next_piece(std::uint64_t first, std::size_t max_bytes) override {
    if (filled_ < stage_bytes_) {
      return {};
    }
    if (first >= kept_end_) {
      begin_next_stage();
      return {};
    }
    return {std::min<std::size_t>(max_bytes, kept_end_ - first)};
  }

  Event decode(const EncodedPiece& /*piece*/, const CopyRange& range,
               CopyQueue& /*copies*/) override {
    lane_.events.wait(stream_, latest_);
    lane_.events.wait(stream_, range.emptied);
    const RowSelecting work{.filter = rows_.subset->filter(),
                            .in = {memory_, stage_bytes_},
                            .row_bytes = static_cast<std::uint32_t>(record_bytes_),
                            .first_byte = static_cast<std::uint32_t>(range.first - kept_start_),
                            .out = {range.target, range.bytes}};
    timer_.time("select rows", range.bytes,
                [&] { select_rows(lane_.device, stream_, work, tiles_); });
    latest_ = lane_.events.record(stream_);
    if (range.first + range.bytes == kept_end_ && stage_ + 1 < rows_.stages.count()) {
      begin_next_stage();
    }
    return latest_;
  }

  [[nodiscard]] bool needs_workers() const override { return whole_->needs_workers(); }
  bool fill() override { return whole_->fill(); }
  void record_landing(std::size_t in_flight) override { whole_->record_landing(in_flight); }
  [[nodiscard]] double gpu_seconds() override {
    return whole_->gpu_seconds() + timer_.total_seconds().value_or(0);
  }
  [[nodiscard]] double host_seconds(int threads) const override {
    return whole_->host_seconds(threads);
  }

 private:
  // A tile that ends where the subset has a count needs no hashing here.
  void begin_next_stage() {
    stage_bytes_ = rows_.bytes_of(++stage_);
    filled_ = 0;
    tiles_.assign(1, {});
    for (std::int64_t left = rows_.stages.tile(stage_).rows; left > 0;) {
      const std::int64_t tile_room =
          FilterTile::max_rows - (spans_.row().value() % FilterTile::max_rows);
      const RowRange span = spans_.take(std::min(left, tile_room));
      left -= span.count;
      FilterTile& tile = tiles_.back();
      tile.stored_row = span.first;
      tiles_.push_back({0, tile.in_row + static_cast<std::uint32_t>(span.count),
                        tile.out_row + static_cast<std::uint32_t>(rows_.subset->rows_among(span))});
    }
    kept_start_ = kept_end_;
    kept_end_ += tiles_.back().out_row * record_bytes_;
  }

  const Lane& lane_;
  Stream stream_;
  StreamTimer timer_{lane_.timing, Track::unpack, stream_};
  const SpanRows& rows_;
  RangeCursor spans_;
  std::size_t record_bytes_;
  std::byte* memory_;  ///< Of a stage.
  std::unique_ptr<Decoder> whole_;

  std::int64_t stage_ = -1;
  std::size_t stage_bytes_ = 0;
  std::size_t filled_ = 0;  ///< As far as work has been queued.
  std::vector<FilterTile> tiles_;
  std::uint64_t kept_start_ = 0;  ///< Of the stage's rows, in bytes of the pass's input.
  std::uint64_t kept_end_ = 0;
  Event latest_;  ///< Follows all work so far that reads or writes the stage.
};

class EncodedSubset final : public EncodedSource {
 public:
  EncodedSubset(std::shared_ptr<EncodedSource> whole, SpanRows rows)
      : whole_(std::move(whole)), rows_(std::move(rows)) {}

  [[nodiscard]] BlockCounts blocks() const override { return whole_->blocks(); }
  [[nodiscard]] std::size_t max_wire_bytes() const override { return whole_->max_wire_bytes(); }
  [[nodiscard]] std::size_t memory_bytes() const override {
    return rows_.stage_room() + whole_->memory_bytes();
  }
  [[nodiscard]] std::size_t min_ring_bytes() const override { return whole_->min_ring_bytes(); }

  [[nodiscard]] std::unique_ptr<Decoder> make_decoder(const DecoderContext& context) override {
    return std::make_unique<FilterDecoder>(context, *whole_, rows_);
  }

  [[nodiscard]] std::size_t bytes_to_keep() const override { return whole_->bytes_to_keep(); }
  void keep_in(const KeptMemory& memory) override { whole_->keep_in(memory); }
  [[nodiscard]] bool keeps_blocks() const override { return whole_->keeps_blocks(); }
  void drop_kept() override { whole_->drop_kept(); }

 private:
  std::shared_ptr<EncodedSource> whole_;
  SpanRows rows_;
};

}  // namespace

std::shared_ptr<EncodedSource> encoded_rows(const Dataset& table, const Record& record,
                                            const std::optional<std::vector<RowRange>>& ranges,
                                            std::size_t device_limit, const EncodeRows& encode) {
  const std::shared_ptr<const RowSubset> subset = table.subset();
  if (!subset) {
    return encode(table, ranges, 0);
  }
  const Dataset& whole = *table.whole();
  const std::optional spans = subset->spans_of(ranges);
  if (subset->is_range()) {
    return encode(whole, spans, 0);
  }
  Matrix records{.columns = static_cast<std::int64_t>(record.bytes)};
  for (const RowRange& span : *spans) {
    records.rows += span.count;
  }
  const std::size_t room = std::min(max_stage_bytes, device_limit / 64);
  if (records.rows == 0 || record.bytes > room) {
    return nullptr;
  }
  const auto stage_rows = std::min(static_cast<std::int64_t>(room / record.bytes), records.rows);
  SpanRows rows{subset, {spans, whole.rows()}, {records, stage_rows, records.columns}};
  std::shared_ptr<EncodedSource> encoded = encode(whole, spans, rows.stage_room());
  return encoded ? std::make_shared<EncodedSubset>(std::move(encoded), std::move(rows)) : nullptr;
}

}  // namespace gpuferry::detail
