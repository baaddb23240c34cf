#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "engine/memory/sizes.hpp"
#include "gpuferry/error.hpp"
#include "gpuferry/shape.hpp"

namespace gpuferry::detail {

/// Pieces of memory that lie apart, as the one run of bytes that a transfer sees. The list holds
/// each segment's place in that run. Its user knows, by the same index, where the segment really
/// is.
///
///     SegmentList list(256);
///     list.add(100);   // bytes 0 to 100, then padding
///     list.add(4096);  // bytes 256 to 4352
class SegmentList {
 public:
  struct Segment {
    std::size_t start;
    std::size_t bytes;
  };

  /// What one segment has of a range of the run.
  struct Overlap {
    std::size_t index;
    std::size_t in_segment;  ///< Where it starts in the segment, and in the range.
    std::size_t in_range;
    std::size_t bytes;
  };

  /// Each segment is padded to a multiple of `alignment`.
  explicit SegmentList(std::size_t alignment = 1) : alignment_(alignment) {}

  void reserve(std::size_t segments) { segments_.reserve(segments); }
  void add(std::size_t bytes) {
    segments_.push_back({bytes_, bytes});
    bytes_ += round_up(bytes, alignment_);
    if (bytes_ > static_cast<std::size_t>(max_array_bytes)) {
      throw Error(ErrorKind::argument,
                  "the arrays are too large: together they may take 2^56 bytes at most.");
    }
  }

  void resize_last(std::size_t bytes) {
    bytes_ = segments_.back().start;
    segments_.pop_back();
    add(bytes);
  }

  [[nodiscard]] std::size_t size() const noexcept { return segments_.size(); }
  [[nodiscard]] const Segment& operator[](std::size_t index) const { return segments_[index]; }
  /// The length of the run, with all padding.
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

  /// The last segment that starts at this byte or before it.
  [[nodiscard]] std::size_t index_at(std::size_t offset) const {
    const auto after = std::ranges::upper_bound(segments_, offset, {}, &Segment::start);
    return static_cast<std::size_t>(after - segments_.begin()) - 1;
  }

  /// Calls `visit(overlap)`, in order, for each segment that has bytes in a range of the run.
  template <class Visit>
  void for_each(std::size_t offset, std::size_t bytes, Visit visit) const {
    const std::size_t end = offset + bytes;
    for (std::size_t index = index_at(offset); index < size() && segments_[index].start < end;
         ++index) {
      const Segment& segment = segments_[index];
      const std::size_t from = std::max(offset, segment.start);
      const std::size_t to = std::min(end, segment.start + segment.bytes);
      if (from < to) {
        visit(Overlap{index, from - segment.start, from - offset, to - from});
      }
    }
  }

 private:
  std::size_t alignment_;
  std::vector<Segment> segments_;
  std::size_t bytes_ = 0;
};

}  // namespace gpuferry::detail
