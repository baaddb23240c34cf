#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "engine/device/device.hpp"
#include "gpuferry/source.hpp"

namespace gpuferry::detail {

/// Where a group's kernels work. All of it is the device's memory.
struct GroupTarget {
  Device& device;
  Stream stream;
  std::byte* memory;  ///< As `EncodedSource::begin` got it.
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

/// A table's records as a GPU gets them: in blocks as they are stored, which kernels decode, and
/// decoded by the host wherever the kernels would not be sure of the same values and errors. The
/// elements are those of the job's ordinary source. A `GroupDecoder` sends them.
class EncodedSource {
 public:
  virtual ~EncodedSource() = default;

  [[nodiscard]] virtual BlockCounts blocks() const = 0;

  /// No group has more bytes on the wire.
  [[nodiscard]] virtual std::size_t max_wire_bytes() const = 0;

  /// What its kernels need on each GPU, and the work that prepares that.
  [[nodiscard]] virtual std::size_t memory_bytes() const = 0;
  virtual void begin(Device& device, std::byte* memory, Stream stream) const = 0;

  /// The group that starts at byte `first`, of at most `max_bytes` when decoded. For any thread.
  [[nodiscard]] virtual EncodedGroup group_at(std::uint64_t first, std::size_t max_bytes) const = 0;

  /// Whether a survey has left its blocks on the job's GPU. They can be given up between passes.
  [[nodiscard]] virtual bool keeps_blocks() const { return false; }
  virtual void drop_kept() {}

  /// The elements, if they all lie there decoded and in order. Else null.
  [[nodiscard]] virtual std::byte* resident() const { return nullptr; }
};

}  // namespace gpuferry::detail
