#pragma once

#include <any>
#include <cstddef>
#include <cstdint>

#include "engine/pipeline/copy_queue.hpp"
#include "engine/pipeline/lender.hpp"

namespace gpuferry::detail {

/// A range of the input that the upload stage is about to bring to the device.
struct CopyRange {
  std::uint64_t first = 0;  ///< In bytes, among the tiles laid end to end.
  std::size_t bytes = 0;
  const std::byte* source = nullptr;  ///< In the ring, if the pipeline has one.
  std::byte* target = nullptr;
  Event emptied{};         ///< A write to the target has to follow this.
  std::uint64_t mark = 0;  ///< For the copy that is the last to read `source`.
};

/// A part of the input in the form in which it crosses the link.
struct EncodedPiece {
  std::size_t decoded_bytes = 0;  ///< Zero: no piece is ready.
  std::size_t wire_bytes = 0;     ///< What has to cross for it.
  std::any description{};         ///< What its decoder needs to know of it.
};

/// Takes the place of the upload stage's plain copy. The stage asks it for a piece, and then has it
/// queue the work that leaves that piece decoded in a slot, so the rest of a pipeline sees plain
/// elements arrive:
///
///     const EncodedPiece piece = decoder.next_piece(first, room);
///     const Event landed = decoder.decode(piece, {.first = first, .target = slot}, copies);
///
/// Text, packed data and narrowed integers are decoded by kernels. Unified memory and a ring that
/// lanes share use it to move bytes as they are. For one thread at a time, but for `fill`.
class Decoder {
 public:
  virtual ~Decoder() = default;

  /// Queues copies that need no slot, for pieces that are yet to be asked for. Returns whether it
  /// has made progress.
  virtual bool send_ahead(CopyQueue& /*copies*/) { return false; }

  /// The piece that starts at `first`, of at most `max_bytes` when decoded.
  [[nodiscard]] virtual EncodedPiece next_piece(std::uint64_t first, std::size_t max_bytes) = 0;

  /// Queues the piece's crossing and decoding. The event also follows every piece before it.
  [[nodiscard]] virtual Event decode(const EncodedPiece& piece, const CopyRange& range,
                                     CopyQueue& copies) = 0;

  /// For an input of unknown length that has no source: whether its last piece has been queued.
  [[nodiscard]] virtual bool has_ended() const { return false; }

  /// Whether `fill` has about as much to do as a source of the input would.
  [[nodiscard]] virtual bool needs_workers() const { return false; }

  /// Does a little of the host's work that makes pieces ready. Returns whether there was any.
  virtual bool fill() { return false; }

  /// For its `Lender`, on the driving thread: the run of its wire from this byte on, which is empty
  /// while that is not yet known, and the bytes of the wire whose copies have been queued.
  [[nodiscard]] virtual FileRun file_run(std::uint64_t /*first*/) { return {}; }
  [[nodiscard]] virtual std::uint64_t sent_bytes() const { return 0; }

  /// Some copies have landed, and so many have not.
  virtual void record_landing(std::size_t /*in_flight*/) {}

  /// Once its work has ended: for how long its kernels ran beside the link.
  [[nodiscard]] virtual double gpu_seconds() { return 0; }

  /// The same for the mean of so many threads in `fill`.
  [[nodiscard]] virtual double host_seconds(int /*threads*/) const { return 0; }
};

}  // namespace gpuferry::detail
