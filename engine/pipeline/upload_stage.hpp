#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>

#include "engine/pipeline/copy_queue.hpp"
#include "engine/pipeline/decoder.hpp"
#include "engine/pipeline/load_balancer.hpp"
#include "engine/pipeline/ring_writer.hpp"
#include "engine/pipeline/step.hpp"

namespace gpuferry::detail {

/// How a pipeline's input reaches the device. With no `source`, `straight` or `decoder`, the
/// input is already there.
struct UploadSpec {
  Tiling tiling;
  Placement placement;

  SerialSource* source = nullptr;  ///< Yields the tiles, laid end to end.
  std::span<std::byte> ring{};     ///< Empty: the source is filled in place.
  std::size_t slice_bytes = 0;
  Lender* lender = nullptr;  ///< Spares some of the source, or of the decoder's wire, the ring.

  const std::byte* straight = nullptr;  ///< The same bytes, where they need no staging.
  Decoder* decoder = nullptr;           ///< Takes the place of the copies.

  /// Set where the pipeline takes only some of the chunks. `source` then yields those alone.
  ChunkQueue* chunk_queue = nullptr;
};

/// A chunk whose copies have been queued.
struct InputChunk {
  std::int64_t index = 0;
  std::int64_t turn = 0;  ///< Among the pipeline's own chunks.
  Tile tile;
  const std::byte* data = nullptr;
  Event landed;
  bool last = false;
};

/// Copies the input to the device as far as it has been filled, and hands it on in chunks.
class UploadStage {
 public:
  /// With `knows_last`, a chunk of a source of unknown length is held back until it is known
  /// whether another follows. Without, the last one may arrive with `last` false.
  UploadStage(const Lane& lane, const UploadSpec& upload, bool knows_last);

  /// For any thread. `pump` retires and queues copies, and `fill` fills one slice.
  bool pump();
  bool fill();

  // The rest is for the thread that drives the pipeline.

  [[nodiscard]] std::optional<InputChunk> take();

  /// Gives back the slot of the oldest chunk taken, which is in use until `event`.
  void release(Event event) { slots_.release(std::move(event)); }
  void send_ahead() noexcept { sends_ahead_ = true; }
  [[nodiscard]] bool reuses_slots() const noexcept { return slots_.are_reused(); }

  /// Every chunk has been taken.
  [[nodiscard]] bool exhausted() const noexcept;

  /// Every copy is done, too.
  [[nodiscard]] bool settled() const noexcept { return settled_; }

  [[nodiscard]] std::uint64_t sent_bytes() const noexcept { return sent_; }
  [[nodiscard]] std::uint64_t taken_bytes() const noexcept { return taken_; }

  /// Once no other thread is inside. `threads` is how many shared the work.
  [[nodiscard]] Counters counters(int threads);

 private:
  /// The input up to byte `end` is on the device once `landed` is done.
  struct Mark {
    std::uint64_t end;
    Event landed;
    bool ends_chunk;
  };

  [[nodiscard]] bool has_sent_all() const noexcept;
  bool send_next();
  Event send(const EncodedPiece& piece, const CopyRange& range);
  [[nodiscard]] bool worth_sending(std::size_t bytes, std::size_t limit) const;
  void check_length() const;

  const UploadSpec& spec_;
  const Matrix& matrix_;
  std::uint64_t total_;  ///< With an unknown length, an upper bound.
  bool knows_last_;
  Slots slots_;
  std::optional<RingWriter> ring_writer_;

  TryLock sender_;
  CopyQueue copies_;
  std::atomic<std::uint64_t> sent_ = 0;
  std::atomic<bool> sends_ahead_ = false;
  std::atomic<bool> ended_ = false;
  std::atomic<bool> settled_ = false;

  std::mutex marks_mutex_;
  std::deque<Mark> marks_;

  std::uint64_t taken_ = 0;
};

}  // namespace gpuferry::detail
