#include "kernels/copy_segments/kernel.hpp"

#include <cstring>

namespace gpuferry::detail {
namespace {

void launch_batch(Device& device, Stream stream, const SegmentBatch& batch) {
  Launch launch{.name = "copy segments", .cpu = [batch](Executor& /*executor*/) {
                  for (const SegmentCopy& copy : std::span(batch.copies).first(batch.count)) {
                    std::memmove(copy.to, copy.from, copy.bytes);
                  }
                }};
  for (const SegmentCopy& copy : std::span(batch.copies).first(batch.count)) {
    launch.reads.push_back({copy.from, copy.bytes});
    launch.writes.push_back({copy.to, copy.bytes});
  }
#if GPUFERRY_WITH_CUDA
  launch.cuda = [batch](Stream on) { cuda::copy_segments(on, batch); };
#endif
  device.launch(launch, stream);
}

}  // namespace

void copy_segments(Device& device, Stream stream, std::span<const SegmentCopy> copies,
                   Direction direction) {
  const bool is_resident = direction == Direction::on_device && device.info().is_gpu();
  const std::size_t longest = is_resident ? max_resident_segment : max_kernel_segment;
  SegmentBatch batch;
  for (const SegmentCopy& copy : copies) {
    if (copy.bytes > longest) {
      device.copy(copy.to, copy.from, copy.bytes, direction, stream);
    } else if (copy.bytes != 0) {
      batch.copies[batch.count++] = copy;
    }
    if (batch.count == SegmentBatch::capacity) {
      launch_batch(device, stream, batch);
      batch.count = 0;
    }
  }
  if (batch.count != 0) {
    launch_batch(device, stream, batch);
  }
}

}  // namespace gpuferry::detail
