#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "engine/device/events.hpp"
#include "engine/pipeline/slots.hpp"
#include "engine/pipeline/tiling.hpp"
#include "engine/trace/counters.hpp"

namespace gpuferry::detail {

/// A chunk, and its range of bytes in its lane's input.
struct QueuedChunk {
  std::int64_t index = 0;  ///< In the tiling.
  std::int64_t turn = 0;   ///< Among the lane's chunks.
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t tiling_start = 0;  ///< Its first byte in tile order.
};

/// For a lane that takes every chunk.
[[nodiscard]] QueuedChunk chunk_of(const Tiling& tiling, std::int64_t index) noexcept;

/// The chunks that have been assigned to one of several lanes. Laid end to end, they are that
/// lane's input.
class ChunkQueue {
 public:
  /// Both are borrowed. `events` are those of the lane's GPU.
  ChunkQueue(const Tiling& tiling, Events& events) : tiling_(tiling), events_(events) {}

  /// The size of the chunks assigned so far.
  [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_; }
  [[nodiscard]] bool ends_at(std::uint64_t position) const noexcept {
    return closed_ && position == bytes_;
  }

  /// `position` lies in a chunk that has been assigned, and whose step has not been queued.
  [[nodiscard]] QueuedChunk at(std::uint64_t position) const;

  // The rest is for the thread that drives the pipeline.

  void add(std::int64_t index);
  void close() noexcept { closed_ = true; }

  /// The chunk whose step is the next to be queued.
  [[nodiscard]] std::optional<std::int64_t> next_to_step() const;
  void record_step(Event done);

  /// The chunks whose step has not been seen to end. `poll` asks the GPU.
  [[nodiscard]] std::int64_t load() const noexcept {
    return std::ssize(chunks_) + std::ssize(steps_);
  }
  void poll();

  [[nodiscard]] std::int64_t assigned() const noexcept { return assigned_; }

 private:
  const Tiling& tiling_;
  Events& events_;
  mutable std::mutex mutex_;  ///< For changing `chunks_`, and for other threads to read it.
  std::deque<QueuedChunk> chunks_;
  std::deque<Event> steps_;
  std::int64_t assigned_ = 0;
  std::atomic<std::uint64_t> bytes_ = 0;
  std::atomic<bool> closed_ = false;
};

/// The chunk that has a byte of a lane's input. `queue` is null for a lane that takes every chunk.
[[nodiscard]] inline QueuedChunk chunk_at(const Tiling& tiling, const ChunkQueue* queue,
                                          std::uint64_t position) {
  return queue != nullptr ? queue->at(position)
                          : chunk_of(tiling, tiling.index_at(tiling.matrix().elements(position)));
}

/// Where one lane keeps its chunks from one pass to the next, each in a slot of its own.
struct CachedChunks {
  Placement placement;
  std::vector<std::int64_t> chunks{};
};

/// Assigns a tiling's chunks, in order, each to the lane that has the least to do.
class LoadBalancer {
 public:
  /// A lane holds at most `depth` chunks at once. `cached` is empty, or has one for each queue and
  /// room for all chunks. Where an earlier pass has filled them, each lane gets its own again.
  LoadBalancer(std::deque<ChunkQueue>& queues, std::int64_t chunks, std::int64_t depth,
               std::span<CachedChunks> cached);

  /// Returns whether it assigned any. It does not wait.
  bool assign();

 private:
  bool assign_to_least_loaded();
  bool assign_as_before();

  std::deque<ChunkQueue>& queues_;
  std::int64_t chunks_;
  std::int64_t depth_;
  std::span<CachedChunks> cached_;
  bool repeats_;
  std::int64_t assigned_ = 0;
  Clock::time_point polled_;
};

}  // namespace gpuferry::detail
