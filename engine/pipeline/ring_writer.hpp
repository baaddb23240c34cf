#pragma once

#include <any>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/pipeline/lender.hpp"
#include "engine/pipeline/ring.hpp"
#include "engine/pipeline/slots.hpp"
#include "engine/pipeline/tiling.hpp"
#include "engine/pipeline/waiting.hpp"
#include "engine/trace/counters.hpp"
#include "gpuferry/source.hpp"

namespace gpuferry::detail {

/// The token of a piece that fills nothing, by which a source gets work done on a pipeline's
/// threads. A `RingWriter` gives it no room, and lets later pieces pass it.
struct SideTask {
  std::any work;
};

/// The first stage: threads claim a source's pieces in order and fill them side by side. One
/// consumer takes whatever prefix is ready.
class RingWriter {
 public:
  /// With no ring the pieces are filled in place, in `slots`. The source then has to cut whole
  /// rows, no more than it is asked for, and fill all of them. While no slot is free it is asked
  /// for no bytes, and may give a `SideTask`. `lender` may be null.
  RingWriter(Device& device, SerialSource& source, std::span<std::byte> ring, const Tiling& tiling,
             const Slots& slots, std::size_t slice_bytes, Lender* lender = nullptr)
      : RingWriter(device, source, ring, slice_bytes, lender, &tiling, &slots) {}

  /// For a plain stream of bytes, of any length. The ring is not empty.
  RingWriter(Device& device, SerialSource& source, std::span<std::byte> ring,
             std::size_t slice_bytes, Lender* lender = nullptr)
      : RingWriter(device, source, ring, slice_bytes, lender, nullptr, nullptr) {}

  /// Claims a piece and fills it, if there is one and room for it. For any thread.
  bool fill_one();

  // The rest is for the consumer.

  /// The next bytes of input that are filled and contiguous, up to `limit`.
  [[nodiscard]] std::span<const std::byte> ready(std::size_t limit);

  /// Skips bytes that `ready` returned. Their room stays taken.
  void consume(std::size_t bytes);

  /// The room of all that has been consumed, for `release` once it has been copied.
  [[nodiscard]] std::uint64_t consumed_room() const noexcept { return consumed_room_; }
  void release(std::uint64_t room) noexcept { ring_.release(room); }

  /// The source has ended and all of it has been consumed.
  [[nodiscard]] bool exhausted() const noexcept;

  /// The largest copy that still leaves the workers room to fill.
  [[nodiscard]] std::size_t largest_copy() const noexcept;

  /// Once no thread is filling. Pieces are cut one at a time, and filled by so many threads.
  [[nodiscard]] double busy_seconds(int threads) const noexcept;

  /// `busy_seconds` without the cutting, and so without the waits for a source that has nothing
  /// yet.
  [[nodiscard]] double filling_seconds(int threads) const noexcept {
    return to_seconds(Clock::duration(ticks_)) / threads;
  }

 private:
  struct alignas(cache_line) Slice {
    std::span<std::byte> room;
    bool is_lent = false;        ///< Its `room` is the lender's, and already filled.
    std::uint64_t room_end = 0;  ///< In the ring.
    Filled filled;
    std::atomic<bool> is_filled = false;
  };

  RingWriter(Device& device, SerialSource& source, std::span<std::byte> ring,
             std::size_t slice_bytes, Lender* lender, const Tiling* tiling, const Slots* slots);

  Slice& slice(std::uint64_t index) noexcept { return slices_[index % slices_.size()]; }
  /// With null for a side task.
  std::optional<Slice*> claim(Piece& piece);
  void fill(const Piece& piece, Slice& claimed);
  bool cut();
  std::optional<Piece> next_piece(std::size_t target);
  std::byte* take_room(std::size_t bytes);
  void finish_slice();

  Device& device_;
  SerialSource& source_;
  const Tiling* tiling_;  ///< Null for a stream of bytes, as is the next.
  const Slots* slots_;
  std::size_t element_bytes_ = tiling_ != nullptr ? tiling_->matrix().element_size : 1;
  std::size_t slice_bytes_;
  std::size_t row_bytes_;
  Lender* lender_;
  Ring ring_;
  std::vector<Slice> slices_;

  TryLock cutter_;
  std::optional<Piece> unplaced_;    ///< Cut, and waiting for room.
  std::uint64_t offered_ = 0;        ///< By the lender.
  const std::byte* lent_ = nullptr;  ///< Where `unplaced_` lies, if it needs no room.
  std::int64_t cut_elements_ = 0;    ///< Counted when filling in place.
  Clock::duration cutting_time_{};
  std::optional<Clock::time_point> starved_since_;
  std::atomic<std::uint64_t> claimed_ = 0;
  std::atomic<bool> ended_ = false;

  alignas(cache_line) std::atomic<std::uint64_t> consumed_ = 0;
  std::size_t consumed_of_slice_ = 0;
  std::uint64_t consumed_room_ = 0;
  std::uint64_t consumed_bytes_ = 0;
  std::int64_t consumed_rows_ = 0;

  alignas(cache_line) std::atomic<Clock::rep> ticks_ = 0;
};

/// The bytes below the first axis.
[[nodiscard]] std::size_t row_bytes_of(const ArrayInfo& info);

/// Throws for a source that breaks its contract. `fault` follows "the source".
[[noreturn]] void throw_bad_source(const Source& source, const std::string& fault);
[[noreturn]] void throw_long_source(const Source& source, std::uint64_t bytes);
[[noreturn]] void throw_short_source(const Source& source, std::uint64_t sent, std::uint64_t bytes);

}  // namespace gpuferry::detail
