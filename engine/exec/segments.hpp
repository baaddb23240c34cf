#pragma once

#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "engine/device/device.hpp"
#include "engine/exec/memory_view.hpp"
#include "engine/io/array/file_backed.hpp"
#include "engine/memory/copy_loop.hpp"
#include "engine/memory/device_buffer.hpp"
#include "engine/memory/segment_list.hpp"
#include "gpuferry/sink.hpp"
#include "gpuferry/source.hpp"

namespace gpuferry::detail {

// An operand that is not one dense array is a list of segments. A pass sees it as one run of bytes,
// which workers gather on the host, and copies or kernels gather and scatter on the device.

/// Segments that the host reads, as one source of one dimension. Padding is read as zeros.
class HostSegments final : public FileBacked {
 public:
  /// Fills `target`, which is not empty, from a segment's byte `offset` on. For any thread.
  using Reader = std::function<void(std::size_t offset, std::span<std::byte> target)>;

  /// Arrays of mixed types pose as these words, so that no read splits an element.
  static constexpr DType words = DType::uint64;

  HostSegments(DType dtype, std::size_t alignment) : dtype_(dtype), list_(alignment) {}

  void reserve(std::size_t segments);
  /// The view's memory is borrowed, and is read in row order.
  void add(const HostView& view);
  void add(std::shared_ptr<IndexedSource> source);
  void add(std::size_t bytes, Reader reader);

  [[nodiscard]] const SegmentList& list() const noexcept { return list_; }
  /// Long dense segments are copied by this loop.
  void copy_by(CopyLoop loop) noexcept { loop_ = loop; }

  [[nodiscard]] ArrayInfo info() const override;
  void read(std::int64_t first, std::span<std::byte> target) const override;
  [[nodiscard]] FileRun file_run(std::size_t first) const override;

 private:
  DType dtype_;
  SegmentList list_;
  std::vector<const std::byte*> dense_;        ///< Null for a segment that has a reader.
  std::vector<Reader> readers_;                ///< By segment, up to the last that has one.
  std::vector<const IndexedSource*> sources_;  ///< Likewise. Their readers own them.
  CopyLoop loop_ = CopyLoop::streaming;
};

/// Segments that the host writes, as one sink of one dimension. Padding is dropped.
class SegmentSink final : public Sink {
 public:
  /// Takes a segment's bytes from `offset` on. For any thread.
  using Writer =
      std::function<void(std::size_t segment, std::size_t offset, std::span<const std::byte> data)>;

  /// It borrows the list, whose run has elements of the type `dtype`.
  SegmentSink(const SegmentList& list, DType dtype, Writer writer)
      : list_(list), element_size_(size_of(dtype)), writer_(std::move(writer)) {}

  [[nodiscard]] SinkTraits traits() const override { return {.takes_offsets = true}; }
  void begin(const ArrayInfo& /*info*/) override {}
  void write(std::int64_t first, std::span<const std::byte> data) override;

 private:
  const SegmentList& list_;
  std::size_t element_size_;
  Writer writer_;
};

/// Segments in the device's memory, as a pass's input or output. Offsets are bytes of the run.
class DeviceSegments {
 public:
  virtual ~DeviceSegments() = default;

  /// For a list that a kernel reads: its size, and the copy of it to memory that the pass provides.
  [[nodiscard]] virtual std::size_t list_bytes() const { return 0; }
  virtual void upload_list(std::byte* /*memory*/, Stream /*stream*/) {}

  /// Each queues a copy between a range of the run and dense memory.
  virtual void gather(std::size_t offset, std::span<std::byte> dense, Stream stream) = 0;
  virtual void scatter(std::size_t offset, std::span<const std::byte> dense, Stream stream) = 0;
};

/// Many arrays as the one output of a transfer.
class ResultSegments : public DeviceSegments {
 public:
  /// Whether they are the caller's memory, which its queued work may be using.
  [[nodiscard]] virtual bool is_callers() const = 0;
  /// Null unless one allocation holds the whole run, in which case the transfer writes there
  /// itself.
  [[nodiscard]] virtual std::shared_ptr<DeviceBuffer> only_block() { return nullptr; }
};

/// The caller's arrays on the device, each in row order, whatever its strides. Padding is read as
/// zeros.
class ArraySegments final : public ResultSegments {
 public:
  /// It borrows the list and the arrays, of which each is the list's segment of the same index.
  ArraySegments(Device& device, const SegmentList& list, std::vector<const MemoryView*> arrays)
      : device_(device), list_(list), arrays_(std::move(arrays)) {}

  [[nodiscard]] bool is_callers() const override { return true; }
  void gather(std::size_t offset, std::span<std::byte> dense, Stream stream) override;
  void scatter(std::size_t offset, std::span<const std::byte> dense, Stream stream) override;

  /// A gather that leaves the padding as it is. `dense` may be pinned host memory.
  void gather_elements(std::size_t offset, std::span<std::byte> dense, Stream stream);

 private:
  Device& device_;
  const SegmentList& list_;
  std::vector<const MemoryView*> arrays_;
};

/// The elements of a strided view, in the order of a layout.
class StridedSegments final : public DeviceSegments {
 public:
  /// With `columns`, which it borrows, a gather takes only those of the last axis.
  StridedSegments(Device& device, const MemoryView& memory, Layout layout,
                  const std::vector<std::int64_t>* columns = nullptr)
      : device_(device), view_(memory.device_view(layout)), layout_(layout), columns_(columns) {}

  void gather(std::size_t offset, std::span<std::byte> dense, Stream stream) override;
  void scatter(std::size_t offset, std::span<const std::byte> dense, Stream stream) override;

 private:
  [[nodiscard]] std::int64_t elements(std::size_t bytes) const noexcept {
    return static_cast<std::int64_t>(bytes / size_of(view_.dtype));
  }

  Device& device_;
  MutableDeviceView view_;
  Layout layout_;
  const std::vector<std::int64_t>* columns_;
};

}  // namespace gpuferry::detail
