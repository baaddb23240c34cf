#include "engine/io/parquet/page_decoder.hpp"

#include <algorithm>
#include <any>
#include <utility>

#include "engine/io/table/dataset_source.hpp"
#include "engine/pipeline/tuning.hpp"

namespace gpuferry::detail {
namespace {

/// A page is one block's work, so a large one keeps its stream busy while the GPU is nearly idle.
constexpr std::size_t max_page_streams = 4;

constexpr std::size_t max_page_batches = 16;

/// Twice the usual, since a slice of pages costs more to cut and to check.
constexpr std::size_t page_slice = 2 * tuning.slice;

struct WireSlice {
  PageBatch* batch;
  std::size_t offset;
};

}  // namespace

PageDecoder::ArrowRows::ArrowRows(PageDecoder& decoder, std::shared_ptr<SerialSource> source,
                                  RowRange rows)
    : records(std::move(source)),
      ring_writer(decoder.lane_.device, *records, decoder.arrow_ring_, decoder.slice_bytes_),
      next(static_cast<std::uint64_t>(rows.first) * decoder.record_bytes_),
      end(next + (static_cast<std::uint64_t>(rows.count) * decoder.record_bytes_)) {}

// The pinned memory holds the flags, then Arrow's ring, and then that of the pages.
PageDecoder::PageDecoder(const DecoderContext& context, PageState& state)
    : lane_(context.lane),
      streams_(context.streams),
      stream_(context.decoding),
      state_(state),
      has_lender_(context.lender != nullptr),
      record_bytes_(state.plan.rows->record.bytes),
      flags_(context.ring.first(max_page_batches * PageBatch::max_spans)),
      arrow_ring_(context.ring.subspan(flags_.size(), state.budget.ring_bytes / 4)),
      slice_bytes_(std::min(page_slice, state.budget.ring_bytes / 16)),
      device_ring_({context.memory, state.budget.device_bytes}),
      batcher_(state.plan, state.budget, state.kept_rows(), has_lender_),
      free_kept_(state.kept_batches.empty() ? state.kept.bytes : std::span<std::byte>()),
      kept_count_(state.kept_batches.size()),
      ring_writer_(lane_.device, *this, context.ring.subspan(flags_.size() + arrow_ring_.size()),
                   slice_bytes_, context.lender) {}

ArrayInfo PageDecoder::info() const { return {.dtype = DType::uint8, .shape = {unknown_length}}; }

bool PageDecoder::try_place_batch() {
  const std::scoped_lock lock(mutex_);
  if (batches_.size() == max_page_batches) {
    return false;
  }
  const std::size_t column_bytes = unplaced_->column_bytes();
  const bool is_kept = !free_kept_.empty() && column_bytes <= free_kept_.size();
  const std::size_t passing_bytes = unplaced_->wire_bytes() + unplaced_->scratch_bytes();
  std::byte* wire = device_ring_.take(passing_bytes + (is_kept ? 0 : column_bytes));
  if (wire == nullptr) {
    return false;
  }
  cutting_ = unplaced_->wire_bytes() != 0 ? unplaced_.get() : nullptr;
  cut_ = 0;
  const std::uint64_t start = std::exchange(placed_bytes_, placed_bytes_ + unplaced_->wire_bytes());
  batches_.push_back({.pages = std::move(unplaced_),
                      .start = start,
                      .wire = wire,
                      .columns = is_kept ? free_kept_.data() : wire + passing_bytes,
                      .flags = &flags_[placed_++ % max_page_batches * PageBatch::max_spans],
                      .room = device_ring_.head(),
                      .is_kept = is_kept});
  free_kept_ = is_kept ? free_kept_.subspan(column_bytes) : std::span<std::byte>();
  return true;
}

std::optional<Piece> PageDecoder::next(std::size_t target_bytes) {
  while (cutting_ == nullptr) {
    if (!unplaced_ && batcher_.has_ended()) {
      return std::nullopt;
    }
    unplaced_ = unplaced_ ? std::move(unplaced_) : batcher_.next();
    if (!unplaced_ || !try_place_batch()) {
      return Piece{};
    }
  }
  const WireSlice slice{cutting_, cut_};
  cut_ = cutting_->piece_end(cut_ + target_bytes);
  cutting_ = cut_ < cutting_->wire_bytes() ? cutting_ : nullptr;
  return Piece{cut_ - slice.offset, slice};
}

Filled PageDecoder::fill(const Piece& piece, std::span<std::byte> target) {
  const auto& slice = std::any_cast<const WireSlice&>(piece.token);
  slice.batch->read(slice.offset, target);
  return {std::ssize(target), target.size()};
}

bool PageDecoder::fill() {
  if (has_arrow_.load(std::memory_order_relaxed)) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<ArrowRows> arrow = arrow_;
    lock.unlock();
    if (arrow && arrow->ring_writer.fill_one()) {
      return true;
    }
  }
  return ring_writer_.fill_one() || batcher_.work();
}

// Only the latest batch can have bytes that are yet to be cut.
FileRun PageDecoder::file_run(std::uint64_t first) {
  const std::scoped_lock lock(mutex_);
  if (batches_.empty() || !batches_.back().pages) {
    return {0};
  }
  const Batch& batch = batches_.back();
  return first < batch.start ? FileRun{batch.start - first}
                             : batch.pages->file_run(first - batch.start);
}

PageDecoder::Batch* PageDecoder::batch_to_send() {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(batches_, [](const Batch& batch) {
    return batch.pages && batch.sent < batch.pages->wire_bytes();
  });
  return found != batches_.end() ? &*found : nullptr;
}

void PageDecoder::launch(Batch& batch, const Event& landed) {
  if (page_streams_.size() < max_page_streams) {
    page_streams_.emplace_back(lane_, streams_);
  }
  PageStream& on = page_streams_[launched_++ % max_page_streams];
  lane_.events.wait(on.stream, landed);
  on.timer.time("decode", batch.sent, [&] {
    batch.pages->decode(lane_.device, on.stream, batch.wire, batch.columns, batch.flags);
  });
  batch.ready = lane_.events.record(on.stream);
}

// It leaves room in the queue of copies, since no piece is asked for while that is full. With a
// lender there is no such limit, and all is queued before the driving thread is away again.
bool PageDecoder::send_ahead(CopyQueue& copies) {
  bool moved = false;
  for (; !retired_.empty() && lane_.events.is_done(retired_.front().first); retired_.pop_front()) {
    device_ring_.release(retired_.front().second);
    moved = true;
  }
  while (has_lender_ || copies.count() + 1 < tuning.max_copies_in_flight) {
    Batch* batch = batch_to_send();
    if (batch == nullptr) {
      break;
    }
    const std::size_t rest = batch->pages->wire_bytes() - batch->sent;
    const std::size_t limit = has_lender_ ? rest : std::min(rest, ring_writer_.largest_copy());
    const std::span<const std::byte> ready = ring_writer_.ready(limit);
    if (ready.empty() || (!has_lender_ && copies.count() > 1 && ready.size() < limit)) {
      break;
    }
    ring_writer_.consume(ready.size());
    const Event landed = copies.send(batch->wire + batch->sent, ready.data(), ready.size(), {}, 0);
    copies_.emplace_back(&ring_writer_, ring_writer_.consumed_room());
    batch->sent += ready.size();
    sent_ += ready.size();
    if (ready.size() == rest) {
      launch(*batch, landed);
    }
    moved = true;
  }
  return moved;
}

void PageDecoder::record_landing(std::size_t in_flight) {
  for (; copies_.size() > in_flight; copies_.pop_front()) {
    const auto [ring_writer, room] = copies_.front();
    ring_writer->release(room);
    if (ring_writer != &ring_writer_) {
      --arrow_->copies;
    }
  }
}

/// Null until it is decoded. The batches before it are given up.
const DecodedBatch* PageDecoder::batch_at(std::int64_t position) {
  for (; kept_done_ < kept_count_; ++kept_done_) {
    if (position < state_.kept_batches[kept_done_].spans.back().end()) {
      return &state_.kept_batches[kept_done_];
    }
  }
  for (std::unique_lock lock(mutex_); !batches_.empty(); batches_.pop_front()) {
    Batch& batch = batches_.front();
    if (batch.pages) {
      lock.unlock();
      if (batch.sent < batch.pages->wire_bytes() || !lane_.events.is_done(batch.ready)) {
        return nullptr;
      }
      lane_.device.declare({batch.flags, batch.pages->spans()}, HostAccess::read);
      batch.decoded = batch.pages->finish(batch.flags);
      for (const RowSpan& span : batch.decoded.spans) {
        std::atomic<std::size_t>& count = state_.arrow_chunks[span.run];
        for (std::size_t seen = count; seen < span.arrow_chunks;) {
          count.compare_exchange_weak(seen, span.arrow_chunks);
        }
      }
      lane_.events.wait(stream_, batch.ready);
      if (batch.is_kept) {
        state_.kept_batches.push_back(batch.decoded);
      }
      lock.lock();
      batch.pages.reset();
    }
    if (position < batch.decoded.spans.back().end()) {
      return &batch.decoded;
    }
    retired_.emplace_back(made_, batch.room);
  }
  return nullptr;
}

// Arrow reads a row group from its start, so it goes on to the end of the last span's run. Where
// flags keep coming, it takes ever more runs unseen, which it can decode side by side.
void PageDecoder::start_arrow(const DecodedBatch& batch, std::int64_t position) {
  const PagePlan& plan = state_.plan;
  const auto first = batch.span_at(position);
  const auto last = std::ranges::find(first, batch.spans.end(), false, &RowSpan::is_arrows) - 1;
  extra_runs_ = position == arrow_end_ ? (2 * extra_runs_) + 1 : 0;
  const std::size_t last_run = std::min(last->run + extra_runs_, plan.runs.size() - 1);
  arrow_end_ = plan.runs[last_run].end();
  std::vector<RowRange> ranges;
  for (std::size_t index = first->run; index <= last_run; ++index) {
    const GroupRun& run = plan.runs[index];
    const std::int64_t skipped = std::max<std::int64_t>(position - run.position, 0);
    ranges.push_back({run.rows.first + skipped, run.rows.count - skipped});
    state_.arrow_chunks[index] = plan.columns_of(run).size();
  }
  // Its largest piece is then no more than its ring.
  const std::size_t memory = std::min(state_.budget.arrow_bytes, 32 * arrow_ring_.size());
  const ArrayInfo info{.dtype = DType::uint8,
                       .shape = {unknown_length, static_cast<std::int64_t>(record_bytes_)}};
  auto arrow = std::make_shared<ArrowRows>(
      *this, records_as(parquet_records(plan.rows, ranges, memory), info, ""),
      RowRange{position, arrow_end_ - position});
  const std::scoped_lock lock(mutex_);
  arrow_ = std::move(arrow);
  has_arrow_ = true;
}

/// Unset once those rows are behind it, and their ring is free.
std::optional<EncodedPiece> PageDecoder::next_from_arrow(std::uint64_t first,
                                                         std::size_t max_bytes) {
  ArrowRows& arrow = *arrow_;
  RingWriter& ring = arrow.ring_writer;
  std::size_t bytes = 0;
  while (arrow.next < arrow.end) {
    const bool is_wanted = arrow.next == first;
    const std::size_t limit =
        is_wanted ? std::min(max_bytes, ring.largest_copy()) : first - arrow.next;
    bytes = ring.ready(limit).size();
    if (is_wanted || bytes == 0) {
      break;
    }
    ring.consume(bytes);
    arrow.next += std::exchange(bytes, 0);
  }
  if (arrow.copies == 0) {
    ring.release(ring.consumed_room());  // Pieces that were empty or skipped had no copy.
  }
  if (arrow.next < arrow.end || arrow.copies != 0) {
    return EncodedPiece{bytes, bytes};
  }
  std::shared_ptr<ArrowRows> ended;
  const std::scoped_lock lock(mutex_);
  ended.swap(arrow_);
  has_arrow_ = false;
  return std::nullopt;
}

EncodedPiece PageDecoder::next_piece(std::uint64_t first, std::size_t max_bytes) {
  current_ = nullptr;
  if (std::optional<EncodedPiece> piece =
          arrow_ ? next_from_arrow(first, max_bytes) : std::nullopt) {
    return *std::move(piece);
  }
  const auto position = static_cast<std::int64_t>(first / record_bytes_);
  const DecodedBatch* batch = batch_at(position);
  if (batch == nullptr) {
    return {};
  }
  const auto span = batch->span_at(position);
  if (span->is_arrows) {
    start_arrow(*batch, position);
    return {};
  }
  current_ = batch;
  const std::int64_t end =
      std::ranges::find(span, batch->spans.end(), true, &RowSpan::is_arrows)[-1].end();
  return {std::min(max_bytes, (static_cast<std::size_t>(end) * record_bytes_) - first)};
}

Event PageDecoder::decode(const EncodedPiece& /*piece*/, const CopyRange& range,
                          CopyQueue& copies) {
  emptied_ = range.emptied ? range.emptied : emptied_;
  lane_.events.wait(stream_, range.emptied);
  if (current_ != nullptr) {
    timer_.time("make records", range.bytes, [&] {
      current_->make_records(lane_.device, stream_, static_cast<std::int64_t>(range.first),
                             {range.target, range.bytes});
    });
  } else {
    RingWriter& ring = arrow_->ring_writer;
    const std::byte* records = ring.ready(range.bytes).data();
    ring.consume(range.bytes);
    lane_.events.wait(stream_, copies.send(range.target, records, range.bytes, emptied_, 0));
    copies_.emplace_back(&ring, ring.consumed_room());
    ++arrow_->copies;
    arrow_->next += range.bytes;
  }
  return made_ = lane_.events.record(stream_);
}

// The streams of pages overlap, so the busiest stands for them.
double PageDecoder::gpu_seconds() {
  double seconds = 0;
  for (PageStream& on : page_streams_) {
    lane_.device.synchronize(on.stream);
    seconds = std::max(seconds, on.timer.total_seconds().value_or(0));
  }
  return seconds + timer_.total_seconds().value_or(0);
}

}  // namespace gpuferry::detail
