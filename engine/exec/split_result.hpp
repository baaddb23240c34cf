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
  /// `arrays` is borrowed. Each block is allocated on the job's device when it is first needed,
  /// while the link is busy.
  SplitResult(Job& job, const SegmentList& arrays);

  [[nodiscard]] bool is_callers() const override { return false; }
  [[nodiscard]] std::shared_ptr<DeviceBuffer> only_block() override;

  void gather(std::size_t offset, std::span<std::byte> dense, Stream stream) override;
  void scatter(std::size_t offset, std::span<const std::byte> dense, Stream stream) override;

  /// Ask for them in order.
  [[nodiscard]] DeviceArray array(std::size_t index, DType dtype, Shape shape);

 private:
  const std::shared_ptr<DeviceBuffer>& buffer_of(std::size_t block);
  [[nodiscard]] std::shared_ptr<DeviceBuffer> allocate(std::size_t bytes) const;

  Job& job_;
  const SegmentList& arrays_;
  SegmentList blocks_;
  std::vector<std::shared_ptr<DeviceBuffer>> buffers_;
  std::shared_ptr<DeviceBuffer> no_elements_;
  std::size_t block_ = 0;  ///< Of the last array that was asked for.
};

}  // namespace gpuferry::detail
