#include "engine/io/csv/streamed_text.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <exception>
#include <utility>
#include <vector>

#include "engine/io/csv/kernel_rules.hpp"
#include "engine/io/csv/text_records.hpp"
#include "engine/pipeline/waiting.hpp"
#include "engine/trace/nvtx.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail::csv {
namespace {

constexpr std::size_t min_slots = 4;
constexpr std::size_t max_slots = 16;

/// A block is one stretch. The findings are that one's, the end's and the last rows'.
using Verdict = std::array<StretchFindings, 3>;

/// The memory of the blocks that are on their way. A slot has a block's verdict and then its text.
/// The host's parser writes records over that text, and on the GPU they follow it.
struct SlotLayout {
  static constexpr std::size_t verdict_bytes = device_alignment;
  static_assert(sizeof(Verdict) <= verdict_bytes);

  std::size_t slots = 0;
  std::size_t block_bytes = 0;  ///< The most text, and the most records.

  [[nodiscard]] std::size_t host_stride() const { return verdict_bytes + block_bytes; }
  [[nodiscard]] std::size_t device_stride() const { return host_stride() + block_bytes; }
};

class StreamedText final : public EncodedSource {
 public:
  StreamedText(std::shared_ptr<Dataset> dataset, const SlotLayout& layout, std::size_t memory)
      : dataset_(std::move(dataset)), layout_(layout), memory_(memory) {}

  /// `part` has a field for each cell. Returns false unless kernels can read it.
  bool try_add_table(const TextPart& part, Record record) {
    const TextState state = part.table->state();
    const std::optional<TableRule> rule = table_rule_of(*state.form);
    if (!rule || !part.table->streams({part.fields, true})) {
      return false;
    }
    const std::span<ColumnRule> columns = rules_.add_table(*rule);
    for (std::size_t index = 0; index < record.cells.size(); ++index) {
      Cell& cell = record.cells[index];
      cell.field = part.fields[index];
      if (cell.dtype != DType::float64 || columns[cell.field].known != ColumnClass::skipped) {
        return false;
      }
      columns[cell.field] = {static_cast<std::uint32_t>(cell.offset),
                             class_of(state.columns[cell.field])};
    }
    // A leading zero is an error there, which only the host reports.
    for (const std::size_t field : state.unsettled) {
      ColumnClass& known = columns[field].known;
      known = known == ColumnClass::codes ? ColumnClass::integers : known;
    }
    max_columns_ = std::max(max_columns_, columns.size());
    tables_.push_back({part.table, std::move(record)});
    return true;
  }

  [[nodiscard]] BlockCounts blocks() const override { return blocks_; }

  [[nodiscard]] std::size_t memory_bytes() const override {
    return slots_offset() + (layout_.slots * layout_.device_stride());
  }

  [[nodiscard]] std::size_t min_ring_bytes() const override {
    return layout_.slots * layout_.host_stride();
  }

  [[nodiscard]] std::unique_ptr<Decoder> make_decoder(const DecoderContext& context) override;

 private:
  friend class StreamDecoder;

  struct Table {
    TextTable* text;
    Record record;  ///< With the table's own fields.
  };

  // The GPU's memory has the rules, findings for the columns that nothing reads, and the slots.
  [[nodiscard]] std::size_t findings_offset() const {
    return rules_.memory_bytes(layout_.block_bytes);
  }
  [[nodiscard]] std::size_t slots_offset() const {
    return findings_offset() + round_up(max_columns_ * sizeof(ColumnFindings), device_alignment);
  }

  std::shared_ptr<Dataset> dataset_;  ///< It owns the tables.
  SlotLayout layout_;
  std::size_t memory_;
  std::vector<Table> tables_;
  KernelRules rules_;
  std::size_t max_columns_ = 0;
  BlockCounts blocks_;  ///< Those that have been sent.
};

/// Blocks take the slots in turn, and leave them in order, so of several faults it throws the
/// first. Unlike a survey's, the kernels' verdict comes after the block has been parsed. Its
/// records therefore wait in the slot until the host has seen that.
class StreamDecoder final : public Decoder {
 public:
  StreamDecoder(const DecoderContext& context, StreamedText& source)
      : lane_(context.lane),
        stream_(context.decoding),
        source_(source),
        memory_(context.memory),
        blocks_(layout_.slots) {
    for (std::size_t slot = 0; slot < blocks_.size(); ++slot) {
      blocks_[slot].on_host = &context.ring[slot * layout_.host_stride()];
      blocks_[slot].on_gpu = memory_ + source.slots_offset() + (slot * layout_.device_stride());
    }
    source.rules_.upload(lane_.device, memory_, stream_);
    lane_.device.fill(memory_ + source.findings_offset(), 0,
                      source.slots_offset() - source.findings_offset(), stream_);
  }

  [[nodiscard]] bool needs_workers() const override { return true; }

  // Reading comes first, as only one thread at a time can do it.
  bool fill() override { return try_read() || try_parse_on_host(); }

  bool send_ahead(CopyQueue& copies) override {
    bool moved = false;
    for (std::uint64_t index = sent_; index < cut_; ++index) {
      if (Block& block = block_at(index); block.state == State::for_kernels) {
        launch(block, copies);
        moved = true;
      }
    }
    for (std::uint64_t index = sent_; index < cut_; ++index) {
      if (Block& block = block_at(index); block.state == State::with_kernels) {
        if (!lane_.events.is_done(block.slot_used)) {
          break;
        }
        take_verdict(block);
        moved = true;
      }
    }
    for (; freed_ < sent_ && lane_.events.is_done(block_at(freed_).slot_used); ++freed_) {
      moved = true;
    }
    return moved;
  }

  [[nodiscard]] EncodedPiece next_piece(std::uint64_t /*first*/, std::size_t max_bytes) override {
    const Block& block = block_at(sent_);
    if (sent_ == cut_ || block.state < State::parsed_by_kernels) {
      return {};
    }
    if (block.fault) {
      std::rethrow_exception(block.fault);
    }
    const std::size_t bytes = std::min(max_bytes, block.piece.max_bytes - sent_of_block_);
    return {bytes, block.state == State::parsed_by_host ? bytes : 0};
  }

  [[nodiscard]] Event decode(const EncodedPiece& /*piece*/, const CopyRange& range,
                             CopyQueue& copies) override {
    Block& block = block_at(sent_);
    const bool is_hosts = block.state == State::parsed_by_host;
    emptied_ = range.emptied ? range.emptied : emptied_;
    lane_.events.wait(stream_, range.emptied);
    if (is_hosts) {
      block.slot_used = copies.send(range.target, body_of(block.on_host) + sent_of_block_,
                                    range.bytes, emptied_, 0);
      lane_.events.wait(stream_, block.slot_used);
    } else {
      lane_.device.copy(range.target, records_of(block) + sent_of_block_, range.bytes,
                        Direction::on_device, stream_);
    }
    if (sent_of_block_ += range.bytes; sent_of_block_ == block.piece.max_bytes) {
      ++(is_hosts ? source_.blocks_.on_host : source_.blocks_.on_gpu);
      sent_of_block_ = 0;
      ++sent_;
    }
    return lane_.events.record(stream_);
  }

  [[nodiscard]] bool has_ended() const override { return has_read_all_ && sent_ == cut_; }
  [[nodiscard]] double gpu_seconds() override { return timer_.total_seconds().value_or(0); }
  [[nodiscard]] double host_seconds(int threads) const override {
    const double reading = to_seconds(reading_time_);
    return std::max(reading, (reading + to_seconds(Clock::duration(parsing_ticks_))) / threads);
  }

 private:
  enum class State : std::uint8_t {
    being_staged,
    for_kernels,
    with_kernels,
    for_host,
    with_host,
    parsed_by_kernels,
    parsed_by_host,  ///< Or it has a fault.
  };

  /// A slot, and the block that it holds. Its state says which thread may touch the rest.
  struct Block {
    std::byte* on_host = nullptr;
    std::byte* on_gpu = nullptr;
    std::atomic<State> state = State::being_staged;
    std::size_t table = 0;
    std::shared_ptr<TextRecords> reader;
    Piece piece;
    std::int64_t text_bytes = 0;
    std::exception_ptr fault;
    Event slot_used;  ///< The last copy to or from its pinned memory.
  };

  Block& block_at(std::uint64_t index) { return blocks_[index % blocks_.size()]; }
  static std::byte* body_of(std::byte* slot) { return slot + SlotLayout::verdict_bytes; }
  [[nodiscard]] std::byte* records_of(const Block& block) const {
    return body_of(block.on_gpu) + layout_.block_bytes;
  }

  bool try_read() {
    Block* const block = try_cut();
    if (block != nullptr) {
      block->state = block->fault ? State::parsed_by_host : stage(*block);
    }
    return block != nullptr;
  }

  /// Null if another thread is reading, no slot is free, or nothing has arrived.
  Block* try_cut() {
    const TryLock::Guard guard(cutter_);
    if (!guard || has_read_all_ || cut_ - freed_ == blocks_.size()) {
      return nullptr;
    }
    const Clock::time_point start = Clock::now();
    Block& block = block_at(cut_);
    std::optional<Piece> piece;
    try {
      piece = read_piece();
    } catch (const Error&) {
      block.fault = std::current_exception();
    }
    reading_time_ += Clock::now() - start;
    const bool has_block = block.fault || (piece && piece->max_bytes != 0);
    if (has_block) {
      block.state = State::being_staged;
      block.table = table_;
      block.reader = reader_;
      block.piece = piece.value_or(Piece{});
      ++cut_;
    }
    has_read_all_ = !piece;
    return has_block ? &block : nullptr;
  }

  std::optional<Piece> read_piece() {
    const TraceRange range("read");
    const std::size_t count = source_.tables_.size();
    for (; table_ < count; ++table_, reader_.reset()) {
      if (const StreamedText::Table& table = source_.tables_[table_]; !reader_) {
        // The end of one table is parsed while the next begins.
        reader_ = table.text->stream(
            table.record, source_.memory_ / std::min<std::size_t>(count, 2), layout_.block_bytes);
      }
      if (std::optional<Piece> piece = reader_->next(layout_.block_bytes)) {
        return piece;
      }
    }
    return std::nullopt;
  }

  /// Copies a block's text to its slot, if kernels are to have it.
  State stage(Block& block) {
    const std::shared_ptr<const TextChunk> chunk = block.reader->chunk_of(block.piece);
    const std::string& text = chunk->text;
    const TextSizes& sizes = source_.tables_[block.table].text->sizes();
    block.text_bytes = std::ssize(text);
    if (chunk->empty_rows != 0 || text.size() > layout_.block_bytes ||
        block.text_bytes < sizes.min_for_gpu / tuning.tables_for_a_pass) {
      return State::for_host;
    }
    lane_.device.declare({body_of(block.on_host), text.size()}, HostAccess::write);
    std::memcpy(body_of(block.on_host), text.data(), text.size());
    return State::for_kernels;
  }

  void launch(Block& block, CopyQueue& copies) {
    Device& device = lane_.device;
    const std::span text(body_of(block.on_gpu), static_cast<std::size_t>(block.text_bytes));
    TextParse parse = source_.rules_.parse_of(block.table, text, memory_);
    parse.ends_table = true;
    parse.starts_rows = true;
    parse.record_bytes = record_bytes_;
    parse.out_bytes = static_cast<std::int64_t>(block.piece.max_bytes);
    parse.out = records_of(block);
    parse.stretches = reinterpret_cast<StretchFindings*>(block.on_gpu);
    parse.stretch_count = 1;
    parse.stretch_bytes = block.text_bytes + 1;
    parse.column_findings = reinterpret_cast<ColumnFindings*>(memory_ + source_.findings_offset());
    device.fill(block.on_gpu, 0, sizeof(Verdict), stream_);
    lane_.events.wait(stream_,
                      copies.send(text.data(), body_of(block.on_host), text.size(), {}, 0));
    timer_.time("decode", block.piece.max_bytes, [&] { parse_text(device, stream_, parse); });
    device.copy(block.on_host, block.on_gpu, sizeof(Verdict), Direction::download, stream_);
    block.slot_used = lane_.events.record(stream_);
    block.state = State::with_kernels;
  }

  void take_verdict(Block& block) const {
    using Flag = StretchFindings::Flag;
    Verdict verdict;
    lane_.device.declare({block.on_host, sizeof verdict}, HostAccess::read);
    std::memcpy(&verdict, block.on_host, sizeof verdict);
    const StretchFindings& end = verdict[1];
    const bool is_sure = (verdict[0].flags & (Flag::unsure | Flag::rounds_integer)) == 0 &&
                         end.offset == block.text_bytes &&
                         std::cmp_equal(end.row * record_bytes_, block.piece.max_bytes);
    if (is_sure) {
      std::exchange(block.reader, nullptr)->finish(block.piece);
    }
    block.slot_used = nullptr;
    block.state = is_sure ? State::parsed_by_kernels : State::for_host;
  }

  bool try_parse_on_host() {
    for (std::uint64_t index = sent_; index < cut_; ++index) {
      Block& block = block_at(index);
      if (State waiting = State::for_host;
          block.state == waiting &&
          block.state.compare_exchange_strong(waiting, State::with_host)) {
        parse_on_host(block);
        return true;
      }
    }
    return false;
  }

  void parse_on_host(Block& block) {
    const std::span records(body_of(block.on_host), block.piece.max_bytes);
    const TraceRange range("fill", std::ssize(records));
    const Clock::time_point start = Clock::now();
    lane_.device.declare({records.data(), records.size()}, HostAccess::write);
    try {
      std::exchange(block.reader, nullptr)->fill(block.piece, records);
    } catch (const Error&) {
      block.fault = std::current_exception();
    }
    parsing_ticks_ += (Clock::now() - start).count();
    block.state = State::parsed_by_host;
  }

  const Lane& lane_;
  Stream stream_;
  StreamTimer timer_{lane_.timing, Track::unpack, stream_};
  StreamedText& source_;
  const SlotLayout& layout_ = source_.layout_;
  std::int64_t record_bytes_ = static_cast<std::int64_t>(source_.tables_.front().record.bytes);
  std::byte* memory_;
  std::vector<Block> blocks_;

  // Counts of the blocks that have been read, that have been queued, and whose slots are free.
  std::atomic<std::uint64_t> cut_ = 0;
  std::atomic<std::uint64_t> sent_ = 0;
  std::atomic<std::uint64_t> freed_ = 0;
  std::atomic<bool> has_read_all_ = false;
  std::atomic<Clock::rep> parsing_ticks_ = 0;

  // For the thread that reads.
  TryLock cutter_;
  std::size_t table_ = 0;
  std::shared_ptr<TextRecords> reader_;
  Clock::duration reading_time_{};

  // For the thread that sends.
  std::size_t sent_of_block_ = 0;
  Event emptied_;  ///< A write to the current chunk has to follow it.
};

std::unique_ptr<Decoder> StreamedText::make_decoder(const DecoderContext& context) {
  return std::make_unique<StreamDecoder>(context, *this);
}

}  // namespace

std::shared_ptr<EncodedSource> streamed_text(std::shared_ptr<Dataset> dataset, const Record& record,
                                             std::size_t room, std::size_t memory) {
  std::vector<std::size_t> fields(record.cells.size());
  std::ranges::transform(record.cells, fields.begin(), &Cell::field);
  const std::vector<TextPart> parts = dataset->text_parts(fields);
  if (parts.empty()) {
    return nullptr;
  }
  // What one read of a stream gives is a little more than a stored block.
  const auto usual = 2 * static_cast<std::size_t>(parts.front().table->sizes().block);
  const std::size_t block_bytes = round_up(std::max(usual, record.bytes), device_alignment);
  const SlotLayout layout{std::min(room / block_bytes, max_slots), block_bytes};
  if (layout.slots < min_slots) {
    return nullptr;
  }
  auto text = std::make_shared<StreamedText>(std::move(dataset), layout, memory);
  const auto is_added = [&](const TextPart& part) { return text->try_add_table(part, record); };
  return std::ranges::all_of(parts, is_added) ? text : nullptr;
}

}  // namespace gpuferry::detail::csv
