#include "engine/pipeline/ring_writer.hpp"

#include <fmt/format.h>

#include <utility>

#include "engine/pipeline/tuning.hpp"
#include "engine/trace/nvtx.hpp"
#include "engine/trace/recorder.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {

std::size_t row_bytes_of(const ArrayInfo& info) {
  const auto below_first = info.shape.begin() + (info.shape.empty() ? 0 : 1);
  return byte_count(Shape(below_first, info.shape.end()), info.dtype);
}

void throw_bad_source(const Source& source, const std::string& fault) {
  const std::string name = source.name();
  throw Error(ErrorKind::data,
              fmt::format("{}{}the source {}.", name, name.empty() ? "" : ": ", fault));
}

void throw_long_source(const Source& source, std::uint64_t bytes) {
  throw_bad_source(source, fmt::format("holds more than its {} bytes", bytes));
}

void throw_short_source(const Source& source, std::uint64_t sent, std::uint64_t bytes) {
  throw_bad_source(source, fmt::format("ended after {} of its {} bytes", sent, bytes));
}

RingWriter::RingWriter(Device& device, SerialSource& source, std::span<std::byte> ring,
                       std::size_t slice_bytes, Lender* lender, const Tiling* tiling,
                       const Slots* slots)
    : device_(device),
      source_(source),
      tiling_(tiling),
      slots_(slots),
      slice_bytes_(slice_bytes),
      row_bytes_(row_bytes_of(source.info())),
      lender_(lender),
      ring_(ring),
      slices_(tiling == nullptr
                  ? tuning.max_slices
                  : std::min(tuning.max_slices,
                             (tiling->matrix().bytes(tiling->size()) / slice_bytes) + 4)) {}

bool RingWriter::fill_one() {
  Piece piece;
  const std::optional<Slice*> turn = claim(piece);
  if (!turn) {
    return false;
  }
  Slice* const claimed = *turn;
  if (claimed != nullptr && claimed->is_lent) {
    claimed->filled = {static_cast<std::int64_t>(piece.max_bytes / row_bytes_), piece.max_bytes};
    claimed->is_filled.store(true, std::memory_order_release);
    return true;
  }
  const TraceRange range("fill", static_cast<std::int64_t>(piece.max_bytes));
  const Clock::time_point start = Clock::now();
  if (claimed != nullptr) {
    fill(piece, *claimed);
  } else {
    source_.fill(piece, {});
  }
  ticks_.fetch_add((Clock::now() - start).count(), std::memory_order_relaxed);
  return true;
}

void RingWriter::fill(const Piece& piece, Slice& claimed) {
  device_.declare({claimed.room.data(), claimed.room.size()}, HostAccess::write);
  const Filled filled = source_.fill(piece, claimed.room);
  if (filled.bytes > piece.max_bytes || filled.bytes % element_bytes_ != 0 ||
      (ring_.size() == 0 && filled.bytes != piece.max_bytes)) {
    throw_bad_source(source_, fmt::format("filled {} bytes of a piece of {}; they must be whole "
                                          "elements, and fit",
                                          filled.bytes, piece.max_bytes));
  }
  claimed.filled = filled;
  claimed.is_filled.store(true, std::memory_order_release);
}

std::optional<RingWriter::Slice*> RingWriter::claim(Piece& piece) {
  if (ended_.load(std::memory_order_relaxed)) {
    return std::nullopt;
  }
  const TryLock::Guard guard(cutter_);
  const std::uint64_t index = claimed_.load(std::memory_order_relaxed);
  if (!guard || ended_ || index - consumed_.load(std::memory_order_acquire) == slices_.size() ||
      !cut()) {
    return std::nullopt;
  }
  if (std::any_cast<SideTask>(&unplaced_->token) != nullptr) {
    piece = *std::exchange(unplaced_, std::nullopt);
    return nullptr;
  }
  std::byte* room =
      lent_ != nullptr ? const_cast<std::byte*>(lent_) : take_room(unplaced_->max_bytes);
  if (room == nullptr) {
    return std::nullopt;
  }
  piece = std::move(*unplaced_);
  unplaced_.reset();
  Slice& claimed = slice(index);
  claimed.room = {room, piece.max_bytes};
  claimed.is_lent = lent_ != nullptr;
  claimed.room_end = ring_.head();
  claimed_.store(index + 1, std::memory_order_release);
  return &claimed;
}

// A source that has nothing yet is asked again, and the time in between is its own too.
std::optional<Piece> RingWriter::next_piece(std::size_t target) {
  const Clock::time_point start = Clock::now();
  std::optional<Piece> piece = source_.next(target);
  const Clock::time_point end = Clock::now();
  cutting_time_ += end - starved_since_.value_or(start);
  starved_since_ = piece && piece->max_bytes == 0 ? std::optional(end) : std::nullopt;
  if (is_recording() && end - start > std::chrono::microseconds(20)) {
    record_thread_span({"read", start, end});
  }
  return piece;
}

double RingWriter::busy_seconds(int threads) const noexcept {
  const double cutting = to_seconds(cutting_time_);
  return std::max(cutting, (cutting / threads) + filling_seconds(threads));
}

std::size_t RingWriter::largest_copy() const noexcept {
  return ring_.size() == 0 ? tuning.pinned_copy : std::min(tuning.upload_copy, ring_.size() / 4);
}

bool RingWriter::cut() {
  if (unplaced_) {
    return true;
  }
  std::size_t target = slice_bytes_;
  if (ring_.size() == 0 && cut_elements_ < tiling_->size()) {
    const std::int64_t chunk = tiling_->index_at(cut_elements_);
    if (!slots_->is_free(chunk)) {
      if (std::optional<Piece> task = source_.next(0); task && task->max_bytes != 0) {
        unplaced_ = std::move(task);
      }
      return unplaced_.has_value();
    }
    const std::int64_t end = tiling_->offset_of(chunk) + tiling_->tile(chunk).size();
    target = std::min(whole_units(std::max(target, source_.largest_piece()), row_bytes_),
                      tiling_->matrix().bytes(end - cut_elements_));
  }
  if (lender_ != nullptr) {
    const Lender::Offer offer = lender_->offer(offered_, target);
    if (offer.bytes == 0) {
      return false;
    }
    target = offer.bytes;
    lent_ = offer.data;
  }
  unplaced_ = next_piece(target);
  if (!unplaced_) {
    ended_.store(true, std::memory_order_release);
  } else if (unplaced_->max_bytes == 0) {
    unplaced_.reset();
  } else if (unplaced_->max_bytes > std::max(target, ring_.size())) {
    throw_bad_source(source_, fmt::format("cut a piece of {} bytes when asked for {}. Declare such "
                                          "pieces with largest_piece()",
                                          unplaced_->max_bytes, target));
  }
  offered_ += unplaced_ ? unplaced_->max_bytes : 0;
  return unplaced_.has_value();
}

std::byte* RingWriter::take_room(std::size_t bytes) {
  if (ring_.size() != 0) {
    return ring_.take(bytes);
  }
  const Matrix& matrix = tiling_->matrix();
  const std::int64_t chunk = tiling_->index_at(cut_elements_);
  const std::int64_t start = tiling_->offset_of(chunk);
  std::byte* room =
      slots_->placement().address(chunk, matrix.bytes(start)) + matrix.bytes(cut_elements_ - start);
  cut_elements_ += matrix.elements(bytes);
  return room;
}

std::span<const std::byte> RingWriter::ready(std::size_t limit) {
  const std::uint64_t claimed = claimed_.load(std::memory_order_acquire);
  const std::byte* start = nullptr;
  std::size_t bytes = 0;
  for (std::uint64_t index = consumed_; index < claimed && bytes < limit; ++index) {
    const Slice& next = slice(index);
    if (!next.is_filled.load(std::memory_order_acquire)) {
      break;
    }
    if (bytes == 0 && next.filled.bytes == 0) {
      finish_slice();
    } else if (bytes == 0) {
      start = next.room.data() + consumed_of_slice_;
      bytes = next.filled.bytes - consumed_of_slice_;
    } else if (next.room.data() == start + bytes && !next.is_lent) {
      bytes += next.filled.bytes;
    } else {
      break;
    }
    if (next.is_lent) {  // A copy cannot leave its registration.
      break;
    }
  }
  return {start, std::min(bytes, limit)};
}

void RingWriter::consume(std::size_t bytes) {
  while (bytes > 0) {
    const Slice& next = slice(consumed_);
    const std::size_t taken = std::min(bytes, next.filled.bytes - consumed_of_slice_);
    bytes -= taken;
    consumed_of_slice_ += taken;
    if (consumed_of_slice_ == next.filled.bytes) {
      finish_slice();
    } else if (ring_.size() != 0 && !next.is_lent) {
      consumed_room_ = next.room_end - next.room.size() + consumed_of_slice_;
    }
  }
}

void RingWriter::finish_slice() {
  Slice& finished = slice(consumed_);
  consumed_bytes_ += finished.filled.bytes;
  consumed_rows_ += finished.filled.rows;
  if (consumed_bytes_ / row_bytes_ != static_cast<std::uint64_t>(consumed_rows_)) {
    throw_bad_source(source_, fmt::format("has reported {} rows in {} bytes, and a row has {}",
                                          consumed_rows_, consumed_bytes_, row_bytes_));
  }
  consumed_room_ = finished.room_end;
  consumed_of_slice_ = 0;
  finished.is_filled.store(false, std::memory_order_relaxed);
  consumed_.fetch_add(1, std::memory_order_release);
}

bool RingWriter::exhausted() const noexcept {
  return ended_.load(std::memory_order_acquire) && consumed_ == claimed_;
}

}  // namespace gpuferry::detail
