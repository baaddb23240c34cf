#pragma once

#include <memory>
#include <vector>

#include "engine/exec/job.hpp"
#include "engine/exec/segments.hpp"

namespace gpuferry::detail {

/// The result of one transfer that is many arrays, each of which may be kept while the others go.
///
/// Its segments are blocks of device memory, each with one array or with small neighbours, so that
/// an array holds at most `max_shared_allocation` beyond itself.
class SplitResult final : public ResultSegments {
 public:
  /// Called for each array in order, with the memory behind it and its address there.
  using Receiver =
      std::function<void(std::size_t index, const std::shared_ptr<DeviceBuffer>&, std::byte* data)>;

  /// `arrays` is borrowed. Blocks are allocated on the job's device, and arrays handed out, as the
  /// transfer reaches them, so both happen while the link is busy.
  SplitResult(Job& job, const SegmentList& arrays, Receiver receiver);

  [[nodiscard]] bool is_callers() const override { return false; }
  [[nodiscard]] std::shared_ptr<DeviceBuffer> only_block() override;

  void gather(std::size_t offset, std::span<std::byte> dense, Stream stream) override;
  void scatter(std::size_t offset, std::span<const std::byte> dense, Stream stream) override;

  /// Hands out the arrays that are left.
  void finish() { hand_out(arrays_.bytes()); }

 private:
  void hand_out(std::size_t end);
  const std::shared_ptr<DeviceBuffer>& buffer_of(std::size_t block);
  [[nodiscard]] std::shared_ptr<DeviceBuffer> allocate(std::size_t bytes) const;

  Job& job_;
  const SegmentList& arrays_;
  Receiver receiver_;
  SegmentList blocks_;
  std::vector<std::shared_ptr<DeviceBuffer>> buffers_;
  std::shared_ptr<DeviceBuffer> no_elements_;
  std::size_t next_array_ = 0;
  std::size_t block_ = 0;  ///< Of the last array that was handed out.
};

}  // namespace gpuferry::detail
