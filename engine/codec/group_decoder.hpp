#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <mutex>
#include <vector>

#include "engine/codec/encoded_source.hpp"
#include "engine/pipeline/decoder.hpp"
#include "engine/pipeline/load_balancer.hpp"
#include "engine/pipeline/ring_writer.hpp"

namespace gpuferry::detail {

/// Sends a `GroupedSource`, whose pieces have a size on the wire that is apart from their decoded
/// size. It cuts each chunk into groups, which workers read into a ring of its own. A group that
/// kernels decode lands in a wire slot, and is decoded on a stream of its own while the next one
/// crosses. One that the host decodes is copied straight to its place. Of several faults in the
/// source, it throws the first.
class GroupDecoder final : public Decoder, private SerialSource {
 public:
  /// It borrows the source.
  GroupDecoder(const DecoderContext& context, const GroupedSource& source);

  [[nodiscard]] EncodedPiece next_piece(std::uint64_t first, std::size_t max_bytes) override;
  [[nodiscard]] Event decode(const EncodedPiece& piece, const CopyRange& range,
                             CopyQueue& copies) override;
  [[nodiscard]] bool needs_workers() const override { return true; }
  bool fill() override { return ring_writer_.fill_one(); }
  void record_landing(std::size_t in_flight) override;
  [[nodiscard]] double gpu_seconds() override { return timer_.total_seconds().value_or(0); }
  [[nodiscard]] double host_seconds(int threads) const override {
    return ring_writer_.filling_seconds(threads);
  }

 private:
  struct Group {
    EncodedGroup encoded;
    std::size_t cut = 0;    ///< Of its bytes on the wire: those that have been given to workers,
    std::size_t taken = 0;  ///< and those that have been taken from the ring.
    std::exception_ptr fault{};
  };

  /// A worker's part of a group.
  struct Slice {
    Group* group;
    std::size_t offset;
    std::size_t bytes;
    Piece records{};
  };

  /// Filled bytes of the ring, and its room up to their end.
  struct Run {
    std::span<const std::byte> bytes;
    std::uint64_t room;
  };

  // The groups' bytes on the wire, end to end, as the source of the ring.
  [[nodiscard]] ArrayInfo info() const override;
  [[nodiscard]] std::optional<Piece> next(std::size_t target_bytes) override;
  Filled fill(const Piece& piece, std::span<std::byte> target) override;

  bool try_add_group();
  [[nodiscard]] Group* oldest_group();
  void take_runs(Group& group);
  void throw_fault_before(std::uint64_t end) const;
  Event send_runs(std::byte* target, const Event& after, CopyQueue& copies);

  const Lane& lane_;
  Stream stream_;
  StreamTimer timer_{lane_.timing, Track::unpack, stream_};
  const GroupedSource& source_;
  const Tiling& tiling_;
  const ChunkQueue* queue_;
  Placement wire_slots_;
  std::byte* memory_;

  std::mutex mutex_;  ///< For `groups_` and their faults.
  std::deque<Group> groups_;

  // For the thread that cuts slices.
  std::uint64_t grouped_ = 0;  ///< Of the lane's input.
  Group* cutting_ = nullptr;

  // For the thread that sends.
  std::vector<Run> runs_;            ///< Taken for the next piece.
  std::deque<std::uint64_t> rooms_;  ///< For each copy in flight.
  std::vector<Event> decoded_;       ///< For each wire slot.
  std::size_t slot_ = 0;
  Event emptied_;  ///< A write to the current chunk has to follow it.

  RingWriter ring_writer_;
};

}  // namespace gpuferry::detail
