#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "engine/device/device.hpp"
#include "engine/device/streams.hpp"
#include "engine/pipeline/decoder.hpp"
#include "engine/pipeline/slots.hpp"
#include "engine/pipeline/tiling.hpp"
#include "gpuferry/source.hpp"

namespace gpuferry::detail {

class ChunkQueue;

/// Where a group's kernels work. All of it is the device's memory.
struct GroupTarget {
  Device& device;
  Stream stream;
  std::byte* memory;  ///< As `GroupedSource::begin` got it.
  std::byte* landed;  ///< A wire slot, aligned to 256, with the group's bytes from the link.
  std::byte* decoded;
};

/// Consecutive bytes of a source's elements, in the form in which they cross the link. Either
/// kernels decode them, or the host does.
struct EncodedGroup {
  std::size_t decoded_bytes = 0;
  std::size_t wire_bytes = 0;  ///< Zero where the kernels need nothing from the host.

  /// For kernels: `read` fills a part of the wire's bytes, on any thread, and `decode` queues them.
  std::function<void(std::size_t offset, std::span<std::byte> target)> read{};
  std::function<void(const GroupTarget&)> decode{};

  /// For the host: whole records, whose pieces are as large as they say. The group starts
  /// `skipped_bytes` into the first, and may end inside the last.
  std::shared_ptr<SerialSource> records{};
  std::size_t skipped_bytes = 0;
};

/// How many of a table's blocks each side decodes.
struct BlockCounts {
  std::uint64_t on_gpu = 0;
  std::uint64_t on_host = 0;
};

/// Device memory that outlives a pass. It may be empty.
struct KeptMemory {
  std::shared_ptr<void> owner{};
  std::span<std::byte> bytes{};
};

/// What a lane lends to the decoder of an `EncodedSource`.
struct DecoderContext {
  const Lane& lane;
  Stream decoding;
  Streams& streams;  ///< For more of them.
  const Tiling& tiling;
  const ChunkQueue* queue;  ///< Set where the lane takes only some of the chunks.
  std::span<std::byte> ring;
  Placement wire_slots;
  std::byte* memory;  ///< Of `EncodedSource::memory_bytes`.
  Lender* lender;     ///< May be null. See `EncodedSource::bytes_in_files`.
};

/// A table's records as a GPU gets them: in blocks as they are stored, which kernels decode, and
/// decoded by the host wherever the kernels would not be sure of the same values and errors. The
/// elements are those of the job's ordinary source.
class EncodedSource {
 public:
  virtual ~EncodedSource() = default;

  [[nodiscard]] virtual BlockCounts blocks() const = 0;

  /// What its decoder needs on each GPU: wire slots of this size, other memory, and a pinned ring.
  [[nodiscard]] virtual std::size_t max_wire_bytes() const { return 0; }
  [[nodiscard]] virtual std::size_t memory_bytes() const = 0;
  [[nodiscard]] virtual std::size_t min_ring_bytes() const = 0;

  /// About as many bytes of the next pass's wire as its decoder can take from a `Lender`.
  [[nodiscard]] virtual std::size_t bytes_in_files() const { return 0; }

  /// For one lane of one pass. It borrows the source.
  [[nodiscard]] virtual std::unique_ptr<Decoder> make_decoder(const DecoderContext& context) = 0;

  /// About as much memory as lets the first pass spare the later ones the link. `keep_in` gives it
  /// that, or less, on the job's only GPU.
  [[nodiscard]] virtual std::size_t bytes_to_keep() const { return 0; }
  virtual void keep_in(const KeptMemory& /*memory*/) {}

  /// Whether its blocks stay on the job's GPU. They can be given up between passes.
  [[nodiscard]] virtual bool keeps_blocks() const { return false; }
  virtual void drop_kept() {}

  /// The elements, if they all lie there decoded and in order. Else null.
  [[nodiscard]] virtual std::byte* resident() const { return nullptr; }
};

/// One whose blocks are small, and known to suit the kernels or not. A `GroupDecoder` sends them in
/// groups, none of which has more than `max_wire_bytes` on the wire.
class GroupedSource : public EncodedSource {
 public:
  [[nodiscard]] std::size_t min_ring_bytes() const final;
  [[nodiscard]] std::unique_ptr<Decoder> make_decoder(const DecoderContext& context) final;

  /// Queues the work that prepares its kernels' memory.
  virtual void begin(Device& device, std::byte* memory, Stream stream) const = 0;

  /// The group that starts at byte `first`, of at most `max_bytes` when decoded. For any thread.
  [[nodiscard]] virtual EncodedGroup group_at(std::uint64_t first, std::size_t max_bytes) const = 0;
};

}  // namespace gpuferry::detail
