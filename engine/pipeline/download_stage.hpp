#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>

#include "engine/pipeline/copy_queue.hpp"
#include "engine/pipeline/ring.hpp"
#include "engine/pipeline/ring_reader.hpp"
#include "engine/pipeline/slots.hpp"
#include "engine/pipeline/step.hpp"

namespace gpuferry::detail {

/// Where a pipeline's output goes. With neither `sink` nor `straight`, it stays on the device.
struct DownloadSpec {
  Matrix matrix;
  Placement placement;  ///< Where the step writes.

  Sink* sink = nullptr;
  std::span<std::byte> ring{};  ///< Empty: the sink reads the device's memory in place.
  std::size_t slice_bytes = 0;  ///< Whole rows for a sink that needs them. The ring holds one.

  /// The whole output, in memory that needs no staging. Each tile is contiguous in it.
  std::byte* straight = nullptr;
  /// Or they need not be, and this queues the move of a tile's bytes from `offset` on.
  std::function<void(const Tile&, std::size_t offset, std::span<const std::byte>, Stream)>
      scatter{};

  /// It needs a sink and a ring. What it leaves to plain copies goes to `straight`, if that is set.
  Encoder* encoder = nullptr;

  /// Set where several pipelines write to the sink: the elements that it has had, if it needs
  /// order.
  std::atomic<std::int64_t>* written = nullptr;
};

/// A chunk of output whose step has been queued.
struct OutputChunk {
  Tile tile;
  const std::byte* data = nullptr;
  Event produced;
};

/// Copies chunks of output from the device, and hands them to the sink in slices.
class DownloadStage {
 public:
  DownloadStage(const Lane& lane, const DownloadSpec& download, std::int64_t chunks);

  /// For any thread. `pump` retires and queues copies, and `drain` writes one slice.
  bool pump();
  bool drain() { return ring_reader_ && ring_reader_->drain_one(); }

  // The rest is for the thread that drives the pipeline.

  [[nodiscard]] const Slots& slots() const noexcept { return slots_; }
  [[nodiscard]] bool leaves_device() const noexcept {
    return spec_.sink != nullptr || spec_.straight != nullptr;
  }

  void push(OutputChunk output);

  /// All that was pushed has reached its destination.
  [[nodiscard]] bool settled() const noexcept { return delivered_ == pushed_; }

  [[nodiscard]] std::uint64_t sent_bytes() const noexcept { return sent_; }

  /// Once no other thread is inside. `threads` is how many shared the work.
  [[nodiscard]] Counters counters(int threads);

 private:
  /// The part of the current chunk that is sent next.
  struct OutputRange {
    std::size_t bytes = 0;
    bool by_encoder = false;
  };

  bool retire();
  bool send_next();
  [[nodiscard]] OutputRange next_range(std::size_t left_in_chunk) const;
  [[nodiscard]] std::size_t next_staged_bytes(std::size_t left_in_chunk,
                                              std::size_t max_bytes) const;

  /// Returns the event that ends its copy, or nothing while the ring has no room.
  [[nodiscard]] std::optional<Event> send(const OutputRange& range);

  const DownloadSpec& spec_;
  Slots slots_;
  Ring ring_;
  std::optional<RingReader> ring_reader_;

  std::mutex queue_mutex_;
  std::deque<OutputChunk> queue_;
  std::atomic<std::uint64_t> pushed_ = 0;

  TryLock sender_;
  CopyQueue copies_;
  std::optional<OutputChunk> current_;
  std::size_t sent_of_current_ = 0;
  std::uint64_t sent_chunks_ = 0;
  std::uint64_t drained_chunks_ = 0;  ///< Counted when the sink reads in place.
  std::atomic<std::uint64_t> sent_ = 0;
  std::atomic<std::uint64_t> delivered_ = 0;
};

}  // namespace gpuferry::detail
