#pragma once

#include <span>

#include "engine/device/device.hpp"
#include "kernels/copy_segments/rule.hpp"

namespace gpuferry::detail {

/// A longer segment repays a copy of its own across the link.
inline constexpr std::size_t max_kernel_segment = std::size_t{256} << 10;

/// The same within a GPU. Beside a model's kernels each launch or copy waits for a turn of its own,
/// so one launch for all of a chunk's segments is sooner done.
inline constexpr std::size_t max_resident_segment = std::size_t{8} << 20;

/// Queues copies that do not overlap. Short ones share launches of a kernel, and each long one is a
/// plain copy in this direction. Host memory has to be pinned, on a device that reads that.
void copy_segments(Device& device, Stream stream, std::span<const SegmentCopy> copies,
                   Direction direction = Direction::on_device);

namespace cuda {

void copy_segments(Stream stream, const SegmentBatch& batch);

}  // namespace cuda
}  // namespace gpuferry::detail
