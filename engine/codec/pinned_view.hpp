#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "engine/pipeline/decoder.hpp"
#include "engine/pipeline/tiling.hpp"
#include "gpuferry/view.hpp"

namespace gpuferry::detail {

/// A view of pinned memory that is not dense in the order of a pass's tiles. The GPU reads or
/// writes it over the link, in place of the workers' copy through a ring. It borrows the memory.
class PinnedView {
 public:
  /// `view` has explicit strides, is turned so that `layout` is its row order, and lies in `span`.
  /// With `columns`, its elements are only those of the array's last axis, and it is only read.
  PinnedView(MutableDeviceView view, Layout layout, ByteRange span,
             std::vector<std::int64_t> columns = {})
      : view_(std::move(view)), layout_(layout), span_(span), columns_(std::move(columns)) {}

  /// Whether the GPU moves it no more slowly than so many threads would. `tile` is the largest that
  /// is cut from `matrix`, which is how a pass sees the elements.
  [[nodiscard]] bool suits(const Matrix& matrix, const Tile& tile, Direction direction,
                           int threads) const {
    return suits(part_of(matrix, tile), direction, threads);
  }
  /// The same for an upload of all of it.
  [[nodiscard]] bool suits(int threads) const {
    return suits(Part{view_, columns_}, Direction::upload, threads);
  }

  /// Each queues the move of a tile's bytes from `offset` on, to or from the GPU's memory.
  void gather(Device& device, Stream stream, const Matrix& matrix, const Tile& tile,
              std::size_t offset, std::span<std::byte> dense) const;
  void scatter(Device& device, Stream stream, const Matrix& matrix, const Tile& tile,
               std::size_t offset, std::span<const std::byte> dense) const;

 private:
  /// A view in whose row order a tile's bytes follow each other, from `start` on.
  struct Part {
    MutableDeviceView view;
    std::span<const std::int64_t> columns;
    std::size_t start = 0;

    [[nodiscard]] bool is_dense() const;
  };

  [[nodiscard]] Part part_of(const Matrix& matrix, const Tile& tile) const;
  [[nodiscard]] bool suits(const Part& part, Direction direction, int threads) const;

  MutableDeviceView view_;
  Layout layout_;
  ByteRange span_;
  std::vector<std::int64_t> columns_;
};

/// Brings a `PinnedView` to a pass's slots. It borrows the device and the tiling.
class PinnedGather final : public Decoder {
 public:
  PinnedGather(Device& device, PinnedView view, const Tiling& tiling)
      : device_(device), view_(std::move(view)), tiling_(tiling) {}

  [[nodiscard]] EncodedPiece next_piece(std::uint64_t first, std::size_t max_bytes) override;
  [[nodiscard]] Event decode(const EncodedPiece& piece, const CopyRange& range,
                             CopyQueue& copies) override;

 private:
  Device& device_;
  PinnedView view_;
  const Tiling& tiling_;
};

}  // namespace gpuferry::detail
