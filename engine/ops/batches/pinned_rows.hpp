#pragma once

#include <optional>

#include "engine/exec/pass/workspace.hpp"
#include "engine/ops/batches/sampler.hpp"
#include "kernels/copy_rows/kernel.hpp"

namespace gpuferry::detail {

/// The rows of a pinned array, which a kernel gathers over the link in an epoch's order. The host
/// does not touch them. It borrows the job, whose input they are, and the order.
class PinnedRows {
 public:
  /// Nothing where a plain copy would do, or workers gather the pieces of its rows faster.
  [[nodiscard]] static std::optional<PinnedRows> of(Job& job, const EpochOrder& order);

  /// For chunks of at most so many rows. Returns the memory that `gather` needs.
  [[nodiscard]] MemoryNeed lay_out(std::int64_t chunk_rows);

  /// Queues the chunk that starts `first` rows into the epoch's reading, and returns where its
  /// dense rows will be. That memory is the same for each chunk.
  [[nodiscard]] std::span<const std::byte> gather(std::int64_t first, const LaneMemory& memory,
                                                  Stream stream, StreamTimer& timer) const;

  [[nodiscard]] std::int64_t row_bytes() const noexcept { return row_bytes_; }

 private:
  PinnedRows(Job& job, const EpochOrder& order, const RowSide& table);

  Job& job_;
  const EpochOrder& order_;
  RowSide table_;
  std::int64_t row_bytes_;
  std::int64_t chunk_rows_ = 0;
  Area chunk_;
  Area lists_;  ///< The rows of the table, and those of the chunk that they go to.
};

}  // namespace gpuferry::detail
