#include "engine/codec/narrowed_integers.hpp"

#include <algorithm>

#include "engine/codec/narrow_slice.hpp"
#include "engine/pipeline/tuning.hpp"
#include "kernels/widen/kernel.hpp"

namespace gpuferry::detail {

NarrowedIntegers::NarrowedIntegers(Device& device, const IndexedSource& source,
                                   const std::byte* data, const Tiling& tiling, CopyLoop loop,
                                   NarrowingTuner* tuner)
    : device_(device),
      source_(source),
      data_(data),
      tiling_(tiling),
      matrix_(tiling.matrix()),
      total_(matrix_.bytes(tiling.size())),
      loop_(loop),
      tuner_(tuner),
      slices_(2 * tuning.max_slices) {}

ArrayInfo NarrowedIntegers::info() const {
  return {.dtype = DType::uint8,
          .shape = {tiling_.size(), static_cast<std::int64_t>(matrix_.element_size)}};
}

// A slice is sent whole, so none runs over the end of a chunk.
std::optional<Piece> NarrowedIntegers::next(std::size_t target_bytes) {
  if (cut_elements_ == tiling_.size()) {
    return std::nullopt;
  }
  if (window_at(matrix_.bytes(cut_elements_)) == windows_) {
    ++windows_;
    tries_ = tuner_ == nullptr || tuner_->narrows(total_);
  }
  const std::int64_t chunk = tiling_.index_at(cut_elements_);
  const std::int64_t end = tiling_.offset_of(chunk) + tiling_.tile(chunk).size();
  const std::int64_t count = std::min(matrix_.elements(target_bytes), end - cut_elements_);
  slice(cut_) = {cut_elements_, tries_, {.count = static_cast<std::uint32_t>(count)}};
  cut_elements_ += count;
  return Piece{.max_bytes = matrix_.bytes(count), .token = cut_++};
}

Filled NarrowedIntegers::fill(const Piece& piece, std::span<std::byte> target) {
  Slice& filled = slice(std::any_cast<std::size_t>(piece.token));
  if (!filled.tries) {
    source_.read(filled.first, target.first(piece.max_bytes));
  } else if (data_ != nullptr) {
    filled.form = narrow_slice(loop_, {data_ + matrix_.bytes(filled.first), piece.max_bytes},
                               matrix_.element_size, target.data());
  } else {
    // The slice stays in the core's cache. That copy is wasted on integers of a wide range.
    thread_local std::vector<std::byte> values;
    values.resize(std::max(values.size(), piece.max_bytes));
    const std::span read(values.data(), piece.max_bytes);
    source_.read(filled.first, read);
    filled.form = narrow_slice(loop_, read, matrix_.element_size, target.data());
    if (filled.form.size == 0 && tuner_ != nullptr) {
      tries_ = false;
    }
  }
  return {.rows = filled.form.count, .bytes = piece.max_bytes};
}

EncodedPiece NarrowedIntegers::next_piece(std::uint64_t /*first*/, std::size_t max_bytes) {
  const Slice lead = slice(taken_);
  const bool is_narrowed = lead.form.size != 0;
  NarrowedSlices narrowed;
  narrowed.element_size = static_cast<std::uint32_t>(matrix_.element_size);
  std::size_t narrowed_bytes = 0;
  std::size_t bytes = 0;
  while (bytes < max_bytes && narrowed.count < NarrowedSlices::max_count) {
    const Slice& next = slice(taken_);
    const std::size_t size = matrix_.bytes(next.form.count);
    if (bytes + size > max_bytes || (next.form.size != 0) != is_narrowed) {
      break;
    }
    bytes += size;
    ++taken_;
    if (is_narrowed) {
      narrowed.slices[narrowed.count++] = next.form;
      narrowed_bytes += std::size_t{next.form.count} * next.form.size;
      if (next.form.count != lead.form.count) {
        break;
      }
    }
  }
  in_flight_.push_back({bytes, is_narrowed ? bytes : 0});
  return is_narrowed ? EncodedPiece{bytes, narrowed_bytes, narrowed} : EncodedPiece{bytes, bytes};
}

Event NarrowedIntegers::decode(const EncodedPiece& piece, const CopyRange& range,
                               CopyQueue& copies) {
  const auto* narrowed = std::any_cast<NarrowedSlices>(&piece.description);
  if (narrowed == nullptr) {
    return copies.send(range.target, range.source, range.bytes, range.emptied, range.mark);
  }
  return copies.send_by(
      "widen",
      [&](Stream stream) { widen(device_, stream, *narrowed, range.source, range.target); },
      piece.wire_bytes, range.emptied, range.mark);
}

void NarrowedIntegers::record_landing(std::size_t in_flight) {
  const std::size_t window = window_at(landed_bytes_);
  for (; in_flight_.size() > in_flight; in_flight_.pop_front()) {
    landed_bytes_ += in_flight_.front().bytes;
    timed_.bytes += in_flight_.front().bytes;
    timed_.narrowed_bytes += in_flight_.front().narrowed_bytes;
  }
  if (tuner_ != nullptr && (landed_bytes_ == total_ || window_at(landed_bytes_) != window)) {
    const Clock::time_point now = Clock::now();
    tuner_->record(total_, 2 * timed_.narrowed_bytes > timed_.bytes,
                   static_cast<double>(timed_.bytes) / to_seconds(now - timed_since_));
    timed_ = {};
    timed_since_ = now;
  }
}

// The last window takes what is left over.
std::size_t NarrowedIntegers::window_at(std::size_t position) const noexcept {
  return std::min(position, whole_units(total_, NarrowingTuner::window) - 1) /
         NarrowingTuner::window;
}

}  // namespace gpuferry::detail
