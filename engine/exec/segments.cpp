#include "engine/exec/segments.hpp"

#include <algorithm>
#include <cstring>

#include "engine/io/array/host_view_io.hpp"
#include "kernels/copy_segments/kernel.hpp"
#include "kernels/strided/kernel.hpp"

namespace gpuferry::detail {
namespace {

/// A shorter copy does not repay the fence after non-temporal stores.
constexpr std::size_t min_streamed_segment = 32 * kib;

}  // namespace

void HostSegments::reserve(std::size_t segments) {
  list_.reserve(segments);
  dense_.reserve(segments);
}

void HostSegments::add(const HostView& view) {
  const std::size_t bytes = span_of(view, "input").bytes;
  if (view.byte_swapped ||
      !(view.strides.empty() || is_dense(view.shape, view.strides, view.dtype, Layout::rows))) {
    add(host_view_source(view, Layout::rows));
    return;
  }
  list_.add(bytes);
  dense_.push_back(static_cast<const std::byte*>(view.data));
}

void HostSegments::add(std::shared_ptr<IndexedSource> source) {
  const ArrayInfo array = source->info();
  sources_.resize(dense_.size());
  sources_.push_back(source.get());
  add(byte_count(array.shape, array.dtype),
      [source = std::move(source), size = size_of(array.dtype)](std::size_t offset,
                                                                std::span<std::byte> target) {
        source->read(static_cast<std::int64_t>(offset / size), target);
      });
}

void HostSegments::add(std::size_t bytes, Reader reader) {
  list_.add(bytes);
  readers_.resize(dense_.size());
  readers_.push_back(std::move(reader));
  dense_.push_back(nullptr);
}

ArrayInfo HostSegments::info() const {
  return {.dtype = dtype_, .shape = {static_cast<std::int64_t>(list_.bytes() / size_of(dtype_))}};
}

void HostSegments::read(std::int64_t first, std::span<std::byte> target) const {
  std::size_t filled = 0;
  const auto read_part = [&](const SegmentList::Overlap& part) {
    std::memset(target.data() + filled, 0, part.in_range - filled);
    filled = part.in_range + part.bytes;
    std::byte* to = target.data() + part.in_range;
    const std::byte* dense = dense_[part.index];
    if (dense == nullptr) {
      readers_[part.index](part.in_segment, {to, part.bytes});
    } else if (part.bytes >= min_streamed_segment) {
      detail::copy_by(loop_, to, dense + part.in_segment, part.bytes);
    } else {
      // The hardware cannot foresee where the next segment lies.
      __builtin_prefetch(dense_[std::min(part.index + 1, dense_.size() - 1)]);
      std::memcpy(to, dense + part.in_segment, part.bytes);
    }
  };
  list_.for_each(static_cast<std::size_t>(first) * size_of(dtype_), target.size(), read_part);
  std::memset(target.data() + filled, 0, target.size() - filled);
}

FileRun HostSegments::file_run(std::size_t first) const {
  const std::size_t index = list_.index_at(first);
  const auto [start, bytes] = list_[index];
  const std::size_t next = index + 1 < list_.size() ? list_[index + 1].start : list_.bytes();
  if (index >= sources_.size() || sources_[index] == nullptr || first >= start + bytes) {
    return {next - first};
  }
  FileRun run = file_run_of(*sources_[index], first - start);
  run.bytes = std::min(run.bytes, start + bytes - first);
  return run;
}

void SegmentSink::write(std::int64_t first, std::span<const std::byte> data) {
  list_.for_each(static_cast<std::size_t>(first) * element_size_, data.size(),
                 [&](const SegmentList::Overlap& part) {
                   writer_(part.index, part.in_segment, data.subspan(part.in_range, part.bytes));
                 });
}

void ArraySegments::gather(std::size_t offset, std::span<std::byte> dense, Stream stream) {
  std::size_t filled = 0;
  list_.for_each(offset, dense.size(),
                 [&filled](const SegmentList::Overlap& part) { filled += part.bytes; });
  if (filled != dense.size()) {
    device_.fill(dense.data(), 0, dense.size(), stream);
  }
  gather_elements(offset, dense, stream);
}

void ArraySegments::gather_elements(std::size_t offset, std::span<std::byte> dense, Stream stream) {
  std::vector<SegmentCopy> copies;
  list_.for_each(offset, dense.size(), [&](const SegmentList::Overlap& part) {
    const MemoryView& array = *arrays_[part.index];
    if (array.is_plain(Layout::rows)) {
      copies.push_back({&dense[part.in_range], array.data() + part.in_segment, part.bytes});
    } else {
      StridedSegments(device_, array, Layout::rows)
          .gather(part.in_segment, dense.subspan(part.in_range, part.bytes), stream);
    }
  });
  copy_segments(device_, stream, copies);
}

void ArraySegments::scatter(std::size_t offset, std::span<const std::byte> dense, Stream stream) {
  std::vector<SegmentCopy> copies;
  list_.for_each(offset, dense.size(), [&](const SegmentList::Overlap& part) {
    const MemoryView& array = *arrays_[part.index];
    if (array.is_plain(Layout::rows)) {
      copies.push_back({array.data() + part.in_segment, &dense[part.in_range], part.bytes});
    } else {
      StridedSegments(device_, array, Layout::rows)
          .scatter(part.in_segment, dense.subspan(part.in_range, part.bytes), stream);
    }
  });
  copy_segments(device_, stream, copies);
}

void StridedSegments::gather(std::size_t offset, std::span<std::byte> dense, Stream stream) {
  if (columns_ == nullptr || columns_->empty()) {
    detail::gather(device_, stream, view_, elements(offset), elements(dense.size()), dense.data());
  } else {
    pick(device_, stream, view_, layout_, *columns_, elements(offset), elements(dense.size()),
         dense.data());
  }
}

void StridedSegments::scatter(std::size_t offset, std::span<const std::byte> dense, Stream stream) {
  detail::scatter(device_, stream, view_, elements(offset), elements(dense.size()), dense.data());
}

}  // namespace gpuferry::detail
