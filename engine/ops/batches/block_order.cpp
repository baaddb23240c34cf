#include "engine/ops/batches/block_order.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "kernels/take_rows/permutation.hpp"

namespace gpuferry::detail {
namespace {

constexpr std::int64_t max_tried_strides = 256;

constexpr std::int64_t max_judged_windows = 32;

/// Blocks of a circle, each a stride after the one before. Where that would come back to a block,
/// a new lap starts from the next.
struct StridedOrder {
  std::int64_t blocks;
  std::int64_t start;
  std::int64_t stride;
  std::int64_t laps = std::gcd(stride, blocks);

  std::int64_t operator()(std::int64_t index) const {
    return (start + (index * stride) + (index * laps / blocks)) % blocks;
  }
};

template <class BlockAt>
std::vector<RowRange> blocks_in_order(const StoredBlocks& blocks, const BlockAt& block_at) {
  std::vector<RowRange> order;
  order.reserve(blocks.starts.size());
  for (std::int64_t index = 0; index < blocks.size(); ++index) {
    order.push_back(blocks[block_at(index)]);
  }
  return order;
}

/// How many rows of the circle start a stretch that has none of a window's. A stretch is a tenth of
/// the table for a window of ten pieces, and shorter for more.
std::int64_t missed_stretches(std::vector<RowRange> pieces, std::int64_t rows) {
  const std::int64_t stretch = 2 * rows / (std::ssize(pieces) + 10);
  std::ranges::sort(pieces, {}, &RowRange::first);
  std::int64_t missed = 0;
  std::int64_t end = pieces.back().first + pieces.back().count - rows;
  for (const RowRange& piece : pieces) {
    missed += std::max<std::int64_t>(piece.first - end - stretch, 0);
    end = piece.first + piece.count;
  }
  return missed;
}

/// The mean of that over the first so many windows.
std::int64_t missed_in_order(const StoredBlocks& blocks, const StridedOrder& order,
                             std::int64_t window, std::int64_t windows) {
  std::int64_t missed = 0;
  std::int64_t read = 0;
  RowRange rest;
  for (std::int64_t index = 0; index < windows; ++index) {
    std::vector<RowRange> pieces;
    for (std::int64_t room = std::min(window, blocks.rows - (index * window)); room > 0;) {
      rest = rest.count == 0 ? blocks[order(read++)] : rest;
      const std::int64_t count = std::min(room, rest.count);
      pieces.push_back({rest.first, count});
      rest = {rest.first + count, rest.count - count};
      room -= count;
    }
    missed += missed_stretches(std::move(pieces), blocks.rows);
  }
  return missed / windows;
}

}  // namespace

std::vector<RowRange> random_blocks(const StoredBlocks& blocks, std::uint64_t key) {
  return blocks_in_order(blocks, Permutation(blocks.size(), key));
}

std::vector<RowRange> spread_blocks(const StoredBlocks& blocks, std::int64_t window,
                                    std::uint64_t key) {
  const std::int64_t count = blocks.size();
  const std::int64_t start = Permutation(count, key)(0);
  const Permutation strides(count, Permutation::derive(key, 0));
  const std::int64_t windows = (blocks.rows + (window / 2)) / window;
  StridedOrder best{count, start, 1};
  std::int64_t best_missed = std::numeric_limits<std::int64_t>::max();
  for (std::int64_t index = 0;
       index < std::min(count, max_tried_strides) && best_missed > blocks.rows / 128; ++index) {
    const StridedOrder order{count, start, strides(index)};
    // The first windows stand for the others only within a lap.
    if (order.laps == 1 || windows <= max_judged_windows) {
      const std::int64_t missed =
          missed_in_order(blocks, order, window, std::min(windows, max_judged_windows));
      best = missed < best_missed ? order : best;
      best_missed = std::min(best_missed, missed);
    }
  }
  return blocks_in_order(blocks, best);
}

}  // namespace gpuferry::detail
