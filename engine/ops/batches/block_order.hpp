#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/io/table/dataset.hpp"

// The orders in which a shuffle reads a table's blocks. Saved training runs resume by them, so they
// may not change.

namespace gpuferry::detail {

struct StoredBlocks {
  std::int64_t rows;
  std::span<const std::int64_t> starts;  ///< From 0 upwards.

  [[nodiscard]] std::int64_t size() const noexcept { return std::ssize(starts); }

  [[nodiscard]] RowRange operator[](std::int64_t block) const {
    const auto index = static_cast<std::size_t>(block);
    return {starts[index], (index + 1 < starts.size() ? starts[index + 1] : rows) - starts[index]};
  }
};

[[nodiscard]] std::vector<RowRange> random_blocks(const StoredBlocks& blocks, std::uint64_t key);

/// For a window of so many rows that holds few blocks: ten at random would miss a third of ten
/// sorted labels. The blocks are seen as a circle, and read a stride apart from a random start. The
/// stride is random too, among those that give each window rows from all over the table.
[[nodiscard]] std::vector<RowRange> spread_blocks(const StoredBlocks& blocks, std::int64_t window,
                                                  std::uint64_t key);

}  // namespace gpuferry::detail
