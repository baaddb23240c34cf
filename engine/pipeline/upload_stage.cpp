#include "engine/pipeline/upload_stage.hpp"

#include "engine/pipeline/tuning.hpp"

namespace gpuferry::detail {

UploadStage::UploadStage(const Lane& lane, const UploadSpec& upload, bool knows_last)
    : spec_(upload),
      matrix_(upload.tiling.matrix()),
      total_(matrix_.bytes(upload.tiling.size())),
      knows_last_(knows_last),
      slots_(upload.placement, upload.tiling.count()),
      copies_(lane, Direction::upload),
      sends_ahead_(upload.lender != nullptr) {
  if (upload.source != nullptr) {
    ring_writer_.emplace(lane.device, *upload.source, upload.ring, upload.tiling, slots_,
                         upload.slice_bytes, upload.lender);
  } else if (upload.straight == nullptr && upload.decoder == nullptr &&
             upload.chunk_queue == nullptr) {
    marks_.push_back({total_, nullptr, true});
    sent_ = total_;
    ended_ = true;
    settled_ = true;
  }
}

bool UploadStage::fill() {
  return ring_writer_ ? ring_writer_->fill_one()
                      : spec_.decoder != nullptr && spec_.decoder->fill();
}

bool UploadStage::has_sent_all() const noexcept {
  if (ring_writer_) {
    return ring_writer_->exhausted();
  }
  if (!matrix_.knows_length()) {
    return spec_.decoder->has_ended();
  }
  return spec_.chunk_queue != nullptr ? spec_.chunk_queue->ends_at(sent_) : sent_ == total_;
}

bool UploadStage::pump() {
  if (settled_.load(std::memory_order_relaxed)) {
    return false;
  }
  const TryLock::Guard guard(sender_);
  if (!guard) {
    return false;
  }
  const std::optional<std::uint64_t> landed = copies_.land();
  if (ring_writer_ && landed) {
    ring_writer_->release(*landed);
  }
  if (spec_.decoder != nullptr && landed) {
    spec_.decoder->record_landing(copies_.count());
  }
  bool sent = !ended_ && spec_.decoder != nullptr && spec_.decoder->send_ahead(copies_);
  while (!ended_ && send_next()) {
    sent = true;
  }
  if (!ended_ && has_sent_all()) {
    check_length();
    ended_ = true;
  }
  if (copies_.count() == 0) {
    if (ring_writer_) {
      ring_writer_->release(ring_writer_->consumed_room());  // Pieces that were empty had no copy.
    }
    settled_ = ended_.load();
  }
  return sent || landed;
}

bool UploadStage::send_next() {
  const std::uint64_t sent = sent_;
  if ((copies_.count() >= tuning.max_copies_in_flight && !sends_ahead_) ||
      (spec_.chunk_queue != nullptr && sent == spec_.chunk_queue->bytes())) {
    return false;
  }
  if (sent == total_) {
    if (ring_writer_ && !ring_writer_->ready(1).empty()) {
      throw_long_source(*spec_.source, total_);
    }
    return false;
  }
  const QueuedChunk queued = chunk_at(spec_.tiling, spec_.chunk_queue, sent);
  const std::uint64_t inside = sent - queued.start;
  const std::uint64_t end = spec_.placement.is_whole() ? total_ : queued.end;

  // A decoder bounds its own ranges.
  std::size_t limit = spec_.decoder != nullptr ? total_ : tuning.pinned_copy;
  if (ring_writer_) {
    limit = ring_writer_->largest_copy();
  }
  limit = std::min(limit, end - sent);
  CopyRange range{.first = queued.tiling_start + inside, .bytes = limit};
  if (ring_writer_) {
    const std::span<const std::byte> ready = ring_writer_->ready(limit);
    range.source = ready.data();
    range.bytes = ready.size();
  } else if (spec_.straight != nullptr) {
    range.source = spec_.straight + range.first;
  }
  if (range.bytes == 0 || !worth_sending(range.bytes, limit) || !slots_.is_free(queued.turn)) {
    return false;
  }
  EncodedPiece piece;
  if (spec_.decoder != nullptr) {
    piece = spec_.decoder->next_piece(range.first, range.bytes);
    range.bytes = piece.decoded_bytes;
    if (range.bytes == 0) {
      return false;
    }
  }
  if (ring_writer_) {
    ring_writer_->consume(range.bytes);
    range.mark = ring_writer_->consumed_room();
  }
  range.target = spec_.placement.address(queued.turn, queued.start) + inside;
  range.emptied = inside == 0 ? slots_.emptied(queued.turn) : nullptr;
  Event landed = send(piece, range);
  const std::scoped_lock lock(marks_mutex_);
  // Only a copy that ends a chunk is waited for, but any copy may turn out to end the last.
  if (!marks_.empty() && !marks_.back().ends_chunk) {
    marks_.pop_back();
  }
  marks_.push_back({sent + range.bytes, std::move(landed), sent + range.bytes >= queued.end});
  sent_ = sent + range.bytes;
  return true;
}

Event UploadStage::send(const EncodedPiece& piece, const CopyRange& range) {
  if (spec_.decoder != nullptr) {
    return spec_.decoder->decode(piece, range, copies_);
  }
  if (range.target == range.source || range.source == nullptr) {
    return nullptr;
  }
  return copies_.send(range.target, range.source, range.bytes, range.emptied, range.mark);
}

// Two copies keep the link busy, and while they run the next one grows. One that cannot grow any
// more may as well join the queue. A lender's thread is soon away again, so it queues all that it
// can.
bool UploadStage::worth_sending(std::size_t bytes, std::size_t limit) const {
  return copies_.count() < 2 || bytes == limit || spec_.lender != nullptr;
}

void UploadStage::check_length() const {
  if (matrix_.knows_length() && sent_ != total_ && spec_.chunk_queue == nullptr) {
    throw_short_source(*spec_.source, sent_, total_);
  }
  if (!matrix_.knows_length() && ring_writer_ && sent_ % row_bytes_of(spec_.source->info()) != 0) {
    throw_bad_source(*spec_.source, "ended inside a row");
  }
}

std::optional<InputChunk> UploadStage::take() {
  const bool ended = ended_;
  const std::uint64_t sent = sent_;
  if (taken_ == sent) {
    return std::nullopt;
  }
  const QueuedChunk queued = chunk_at(spec_.tiling, spec_.chunk_queue, taken_);
  InputChunk input{.index = queued.index,
                   .turn = queued.turn,
                   .tile = spec_.tiling.tile(queued.index),
                   .landed = {}};
  std::uint64_t end = queued.end;
  if (ended && end > sent) {
    end = sent;
    input.tile.rows = matrix_.elements(end - taken_) / input.tile.columns;
  }
  input.last = end == (ended ? sent : total_);
  if (end > sent || (knows_last_ && end == sent && !input.last)) {
    return std::nullopt;
  }
  input.data = spec_.placement.address(queued.turn, taken_);
  const std::scoped_lock lock(marks_mutex_);
  while (marks_.front().end < end) {
    marks_.pop_front();
  }
  input.landed = marks_.front().landed;
  taken_ = end;
  return input;
}

bool UploadStage::exhausted() const noexcept { return ended_ && taken_ == sent_; }

Counters UploadStage::counters(int threads) {
  Counters counters = copies_.counters();
  if (ring_writer_) {
    counters.source_seconds = spec_.chunk_queue != nullptr ? ring_writer_->filling_seconds(threads)
                                                           : ring_writer_->busy_seconds(threads);
  }
  if (spec_.decoder != nullptr) {
    counters.gpu_seconds = spec_.decoder->gpu_seconds();
    counters.source_seconds += spec_.decoder->host_seconds(threads);
  }
  return counters;
}

}  // namespace gpuferry::detail
