#include "engine/exec/split_result.hpp"

#include "kernels/copy_segments/kernel.hpp"

namespace gpuferry::detail {

SplitResult::SplitResult(Job& job, const SegmentList& arrays, Receiver receiver)
    : job_(job), arrays_(arrays), receiver_(std::move(receiver)) {
  for (std::size_t index = 0; index < arrays.size(); ++index) {
    const std::size_t start = arrays[index].start;
    const std::size_t end = index + 1 < arrays.size() ? arrays[index + 1].start : arrays.bytes();
    const std::size_t open = blocks_.bytes();
    if (open != start && start != end && end - open > max_shared_allocation) {
      blocks_.add(start - open);
    }
  }
  blocks_.add(arrays.bytes() - blocks_.bytes());
  buffers_.resize(blocks_.size());
}

const std::shared_ptr<DeviceBuffer>& SplitResult::buffer_of(std::size_t block) {
  if (!buffers_[block]) {
    buffers_[block] = allocate(blocks_[block].bytes);
  }
  return buffers_[block];
}

std::shared_ptr<DeviceBuffer> SplitResult::allocate(std::size_t bytes) const {
  std::shared_ptr<DeviceBuffer> buffer = job_.runtime().device_result(job_.device(), bytes);
  job_.runtime().record_call_stream(*buffer, job_.stream());
  return buffer;
}

std::shared_ptr<DeviceBuffer> SplitResult::only_block() {
  return blocks_.size() == 1 ? buffer_of(0) : nullptr;
}

void SplitResult::gather(std::size_t offset, std::span<std::byte> dense, Stream stream) {
  std::vector<SegmentCopy> copies;
  blocks_.for_each(offset, dense.size(), [&](const SegmentList::Overlap& part) {
    copies.push_back(
        {&dense[part.in_range], buffer_of(part.index)->data() + part.in_segment, part.bytes});
  });
  copy_segments(*job_.device().device, stream, copies);
}

void SplitResult::scatter(std::size_t offset, std::span<const std::byte> dense, Stream stream) {
  std::vector<SegmentCopy> copies;
  blocks_.for_each(offset, dense.size(), [&](const SegmentList::Overlap& part) {
    copies.push_back(
        {buffer_of(part.index)->data() + part.in_segment, &dense[part.in_range], part.bytes});
  });
  copy_segments(*job_.device().device, stream, copies);
  hand_out(offset + dense.size());
}

void SplitResult::hand_out(std::size_t end) {
  for (; next_array_ < arrays_.size(); ++next_array_) {
    const auto [start, bytes] = arrays_[next_array_];
    if (start + bytes > end) {
      return;
    }
    if (bytes == 0) {  // It would otherwise hold the block of its large neighbour.
      no_elements_ = no_elements_ ? no_elements_ : allocate(0);
      receiver_(next_array_, no_elements_, no_elements_->data());
      continue;
    }
    while (start >= blocks_[block_].start + blocks_[block_].bytes) {
      ++block_;
    }
    const std::shared_ptr<DeviceBuffer>& buffer = buffer_of(block_);
    receiver_(next_array_, buffer, buffer->data() + (start - blocks_[block_].start));
  }
}

}  // namespace gpuferry::detail
