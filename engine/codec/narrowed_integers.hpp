#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "engine/codec/narrowing_tuner.hpp"
#include "engine/memory/copy_loop.hpp"
#include "engine/pipeline/decoder.hpp"
#include "engine/pipeline/tiling.hpp"
#include "gpuferry/source.hpp"
#include "kernels/widen/kernel.hpp"

namespace gpuferry::detail {

/// Integers on the host, as both the source and the decoder of a pipeline. A worker writes
/// a slice of small range to the front of its room in the ring, in fewer bytes. A kernel then reads
/// it from there and widens it, in place of a copy. Other slices are copied as they are.
///
/// The tiling is contiguous, and the GPU's kernels can read the ring. It borrows its arguments.
class NarrowedIntegers final : public SerialSource, public Decoder {
 public:
  /// `data` is where the source's elements lie, if they are dense in memory, and else null. With no
  /// `tuner`, every slice that can be is narrowed.
  NarrowedIntegers(Device& device, const IndexedSource& source, const std::byte* data,
                   const Tiling& tiling, CopyLoop loop, NarrowingTuner* tuner);

  [[nodiscard]] ArrayInfo info() const override;
  [[nodiscard]] std::string name() const override { return source_.name(); }
  [[nodiscard]] std::optional<Piece> next(std::size_t target_bytes) override;
  Filled fill(const Piece& piece, std::span<std::byte> target) override;

  [[nodiscard]] EncodedPiece next_piece(std::uint64_t first, std::size_t max_bytes) override;
  [[nodiscard]] Event decode(const EncodedPiece& piece, const CopyRange& range,
                             CopyQueue& copies) override;
  void record_landing(std::size_t in_flight) override;

 private:
  struct Slice {
    std::int64_t first = 0;
    bool tries = false;
    Narrowed form{};
  };

  struct Sent {
    std::size_t bytes = 0;
    std::size_t narrowed_bytes = 0;  ///< Of those, at full size.
  };

  [[nodiscard]] Slice& slice(std::size_t index) noexcept { return slices_[index % slices_.size()]; }
  [[nodiscard]] std::size_t window_at(std::size_t position) const noexcept;

  Device& device_;
  const IndexedSource& source_;
  const std::byte* data_;
  const Tiling& tiling_;
  const Matrix& matrix_;
  std::size_t total_;
  CopyLoop loop_;
  NarrowingTuner* tuner_;
  std::vector<Slice> slices_;  ///< More than can have been cut and not yet measured.

  // For the thread that cuts slices.
  std::size_t cut_ = 0;
  std::int64_t cut_elements_ = 0;
  std::size_t windows_ = 0;
  std::atomic<bool> tries_ = true;  ///< A worker may clear it.

  // For the thread that queues copies.
  std::size_t taken_ = 0;
  std::deque<Sent> in_flight_;
  std::size_t landed_bytes_ = 0;
  Sent timed_{};  ///< What has landed of the current window.
  Clock::time_point timed_since_ = Clock::now();
};

}  // namespace gpuferry::detail
