#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "engine/pipeline/decoder.hpp"
#include "engine/pipeline/tuning.hpp"
#include "kernels/copy_rows/kernel.hpp"

namespace gpuferry::detail {

/// Has a kernel read a strided view of pinned memory over the link, in place of the workers' copy
/// into a ring. It borrows the device and the memory.
class PinnedGather final : public Decoder {
 public:
  /// Whether the view, in row order, has dense runs that are long enough to fill the link, and
  /// can be read in whole words.
  [[nodiscard]] static bool suits(const MutableDeviceView& view) {
    constexpr std::int64_t min_run = 512;
    if (view.shape.size() < 2) {
      return false;
    }
    const RowSide rows = side_of(view);
    auto bits = reinterpret_cast<std::intptr_t>(rows.data) | rows.piece_bytes | rows.stride;
    for (const std::int64_t stride : rows.strides) {
      bits |= stride;
    }
    return rows.piece_bytes >= min_run && bits % 4 == 0;
  }

  /// `span` holds all of the view.
  PinnedGather(Device& device, const MutableDeviceView& view, ByteRange span)
      : device_(device),
        rows_(side_of(view)),
        row_bytes_(static_cast<std::int64_t>(byte_count(view.shape, view.dtype)) / view.shape[0]),
        span_(span) {}

  [[nodiscard]] EncodedPiece next_piece(std::uint64_t /*first*/, std::size_t max_bytes) override {
    const std::size_t bytes = std::min(max_bytes, tuning.pinned_copy);
    return {bytes, bytes};
  }

  [[nodiscard]] Event decode(const EncodedPiece& /*piece*/, const CopyRange& range,
                             CopyQueue& copies) override {
    const auto gather = [&](Stream stream) {
      copy_rows(device_, stream,
                to_dense(rows_, row_bytes_, range.first, {range.target, range.bytes}),
                {span_, {range.target, range.bytes}, true});
    };
    return copies.send_by("gather", gather, range.bytes, range.emptied, range.mark);
  }

 private:
  static RowSide side_of(const MutableDeviceView& view) {
    return rows_of(static_cast<std::byte*>(view.data), view.dtype, view.shape, view.strides);
  }

  Device& device_;
  RowSide rows_;
  std::int64_t row_bytes_;
  ByteRange span_;
};

}  // namespace gpuferry::detail
