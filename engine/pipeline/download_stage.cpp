#include "engine/pipeline/download_stage.hpp"

#include "engine/pipeline/tuning.hpp"

namespace gpuferry::detail {
namespace {

/// Straight copies are short enough for an encoder to take over soon, once that pays.
constexpr std::size_t max_copy_beside_encoder = 16 * mib;

}  // namespace

DownloadStage::DownloadStage(const Lane& lane, const DownloadSpec& download, std::int64_t chunks)
    : spec_(download),
      slots_(download.placement, chunks),
      ring_(download.ring),
      copies_(lane, Direction::download) {
  if (download.sink != nullptr) {
    ring_reader_.emplace(lane.device, *download.sink, download.encoder, download.matrix,
                         download.slice_bytes, download.written);
  }
}

void DownloadStage::push(OutputChunk output) {
  const std::scoped_lock lock(queue_mutex_);
  queue_.push_back(std::move(output));
  ++pushed_;
}

bool DownloadStage::pump() {
  if (settled()) {
    return false;
  }
  const TryLock::Guard guard(sender_);
  if (!guard) {
    return false;
  }
  bool moved = retire();
  while (send_next()) {
    moved = true;
  }
  if (copies_.count() == 0 && (!ring_reader_ || ring_reader_->empty())) {
    delivered_ = sent_chunks_;
  }
  return moved;
}

bool DownloadStage::retire() {
  const std::optional<std::uint64_t> landed = copies_.land();
  if (!ring_reader_) {
    return landed.has_value();
  }
  if (landed) {
    ring_reader_->open(*landed);
  }
  const std::optional<std::uint64_t> written = ring_reader_->retire();
  if (written && ring_.size() != 0) {
    ring_.release(*written);
  } else if (written) {
    for (; drained_chunks_ < *written; ++drained_chunks_) {
      slots_.release(nullptr);
    }
  }
  return landed || written;
}

bool DownloadStage::send_next() {
  if (sent_chunks_ == pushed_ || copies_.count() >= tuning.max_copies_in_flight) {
    return false;
  }
  if (!current_) {
    const std::scoped_lock lock(queue_mutex_);
    current_ = std::move(queue_.front());
    queue_.pop_front();
  }
  const Matrix& matrix = spec_.matrix;
  const std::size_t left = matrix.bytes(current_->tile.size()) - sent_of_current_;
  const OutputRange range = next_range(left);
  const std::size_t bytes = range.bytes;
  if (bytes == 0) {
    return false;
  }
  const bool ends_chunk = bytes == left;

  if (ring_reader_ && ring_.size() == 0) {
    const std::span data(current_->data + sent_of_current_, bytes);
    ring_reader_->open(ring_reader_->add(current_->tile, matrix.elements(sent_of_current_), data,
                                         sent_chunks_ + (ends_chunk ? 1 : 0)));
  } else {
    std::optional<Event> copied = send(range);
    if (!copied) {
      return false;
    }
    if (ends_chunk) {
      slots_.release(*std::move(copied));
    }
  }
  sent_ += bytes;
  sent_of_current_ += bytes;
  if (ends_chunk) {
    current_.reset();
    sent_of_current_ = 0;
    ++sent_chunks_;
  }
  return true;
}

std::optional<Event> DownloadStage::send(const OutputRange& range) {
  const Matrix& matrix = spec_.matrix;
  const Tile& tile = current_->tile;
  const std::size_t bytes = range.bytes;
  const std::byte* source = current_->data + sent_of_current_;
  const std::int64_t first = matrix.elements(sent_of_current_);
  const Event after = sent_of_current_ == 0 ? current_->produced : nullptr;
  Encoder* encoder = spec_.encoder;
  if (spec_.scatter) {
    return copies_.send_by(
        "scatter", [&](Stream on) { spec_.scatter(tile, sent_of_current_, {source, bytes}, on); },
        bytes, after, 0);
  }

  const bool is_staged = range.by_encoder || spec_.straight == nullptr;
  const std::size_t room = range.by_encoder ? encoder->room_for(bytes) : bytes;
  std::byte* target =
      is_staged ? ring_.take(room) : spec_.straight + matrix.bytes(matrix.start_of(tile) + first);
  if (target == nullptr) {
    return std::nullopt;
  }
  if (range.by_encoder) {
    const EncodedOutput piece{{target, room}, bytes};
    return copies_.send_by(
        "pack", [&](Stream stream) { encoder->fetch(piece, source, stream); }, bytes, after,
        ring_reader_->add(tile, first, piece, ring_.head()));
  }
  if (is_staged) {
    ring_reader_->add(tile, first, std::span(target, bytes), ring_.head());
  }
  if (encoder != nullptr) {
    encoder->record_copy(bytes);
  }
  return copies_.send(target, source, bytes, after, ring_reader_ ? ring_reader_->added() : 0);
}

DownloadStage::OutputRange DownloadStage::next_range(std::size_t left_in_chunk) const {
  Encoder* encoder = spec_.encoder;
  const Encoder::Wish wish = encoder != nullptr ? encoder->wish() : Encoder::Wish::none;
  if (wish != Encoder::Wish::none) {
    // An encoded range may need twice its plain size in the ring.
    const std::size_t max_bytes = wish == Encoder::Wish::all ? ring_.size() / 8 : 1;
    const std::size_t bytes = next_staged_bytes(left_in_chunk, max_bytes);
    if (bytes == 0 || encoder->room_for(bytes) <= ring_.size()) {
      return {bytes, true};
    }
  }
  if (spec_.straight != nullptr) {
    return {
        std::min(left_in_chunk, encoder != nullptr ? max_copy_beside_encoder : tuning.pinned_copy)};
  }
  return {next_staged_bytes(left_in_chunk, ring_.size() / 4)};
}

// `max_bytes` bounds what goes through a ring, down to one slice.
std::size_t DownloadStage::next_staged_bytes(std::size_t left_in_chunk,
                                             std::size_t max_bytes) const {
  std::size_t bytes = tuning.download_copy;
  if (ring_.size() != 0) {
    // Nothing is drained until the first copy is done, and nothing is copied while the last is
    // drained. So copies start small, grow, and end small.
    const Matrix& matrix = spec_.matrix;
    std::size_t from_ends = sent_;
    if (matrix.knows_length()) {
      from_ends = std::min(from_ends, (matrix.bytes(matrix.rows * matrix.columns) - sent_) / 2);
    }
    bytes = std::min({bytes, max_bytes, std::max(from_ends, tuning.first_download_copy)});
  }
  bytes = std::min(whole_units(bytes, ring_reader_->slice_bytes()), left_in_chunk);
  return std::min(bytes, ring_reader_->room());
}

Counters DownloadStage::counters(int threads) {
  Counters counters = copies_.counters();
  if (ring_reader_) {
    counters.sink_seconds = ring_reader_->busy_seconds(threads);
  }
  if (spec_.encoder != nullptr) {
    counters.wire_bytes -= static_cast<std::uint64_t>(spec_.encoder->saved_bytes());
  }
  return counters;
}

}  // namespace gpuferry::detail
