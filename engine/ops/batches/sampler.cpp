#include "engine/ops/batches/sampler.hpp"

#include <algorithm>

#include "engine/memory/sizes.hpp"
#include "engine/ops/batches/block_order.hpp"

namespace gpuferry::detail {

RowOrder::RowOrder(std::int64_t rows, std::span<const RowRange> blocks) : rows_(rows) {
  uneven_.reserve(blocks.size());
  for (std::int64_t position = 0; const RowRange& block : blocks) {
    uneven_.push_back({std::exchange(position, position + block.count), block});
  }
}

RowRange RowOrder::range_at(std::int64_t position) const {
  if (is_stored_order()) {
    return {position, rows_ - position};
  }
  if (!uneven_.empty()) {
    const Block& block = *(std::ranges::upper_bound(uneven_, position, {}, &Block::position) - 1);
    const std::int64_t inside = position - block.position;
    return {block.rows.first + inside, block.rows.count - inside};
  }
  const std::int64_t row = even_(position);
  return {row,
          std::min({even_.block() - (position % even_.block()), rows_ - position, rows_ - row})};
}

std::vector<RowRange> RowOrder::ranges_of(RowRange positions) const {
  std::vector<RowRange> ranges;
  for (std::int64_t position = positions.first; position < end_of(positions);) {
    RowRange range = range_at(position);
    range.count = std::min(range.count, end_of(positions) - position);
    position += range.count;
    if (!ranges.empty() && end_of(ranges.back()) == range.first) {
      ranges.back().count += range.count;
    } else {
      ranges.push_back(range);
    }
  }
  return ranges;
}

namespace {

// These constants are part of the order, which saved training ranges rely on.

constexpr std::size_t min_default_window = 16 * mib;
constexpr std::size_t max_default_window = 160 * mib;

/// Blocks in a window, where a read can start at any row. A table is handed a list of them all.
constexpr std::int64_t even_blocks = 256;
constexpr std::int64_t max_listed_blocks = 1 << 18;

/// The same for a table's own blocks. To read a piece of one may cost as much as to read it whole,
/// so one that is larger than any window is cut into few pieces or none.
constexpr std::int64_t min_uneven_blocks = 10;
constexpr std::int64_t default_uneven_blocks = 12;
constexpr std::int64_t small_block_rows = 65536;
constexpr std::int64_t max_pieces_of_small = 64;

/// So many blocks that are drawn at random come from all over the input. Fewer have to be spread.
constexpr std::int64_t min_random_blocks = 48;

constexpr std::int64_t all_ranks = -1;

std::int64_t rows_in_block(const Storage& storage, std::size_t block) {
  return StoredBlocks{storage.rows, storage.block_starts}[static_cast<std::int64_t>(block)].count;
}

std::int64_t rows_in(std::size_t bytes, std::size_t row_bytes) {
  return static_cast<std::int64_t>(divide_up(bytes, std::max<std::size_t>(row_bytes, 1)));
}

std::int64_t max_default_rows(const Storage& storage) {
  return rows_in(max_default_window, storage.window_row_bytes);
}

std::int64_t default_window(const Storage& storage, std::int64_t share) {
  std::int64_t largest = 0;
  for (std::size_t block = 0; block < storage.block_starts.size(); ++block) {
    largest = std::max(largest, rows_in_block(storage, block));
  }
  const std::int64_t min_rows = rows_in(min_default_window, storage.row_bytes);
  if (min_random_blocks * largest <= min_rows) {
    return min_rows;
  }
  // A last window that was short would hold too few blocks, so all get one size.
  const std::int64_t wanted = std::max(default_uneven_blocks * largest, min_rows);
  return divide_up(share, std::max(share / wanted, divide_up(share, max_default_rows(storage))));
}

}  // namespace

Sampler::Sampler(const BatchOptions& options, const Storage& storage)
    : rows_(storage.rows),
      batch_size_(options.batch_size),
      shuffles_(options.shuffle),
      caches_(options.cache),
      seed_(options.seed),
      rank_(options.rank),
      world_size_(options.world_size),
      drops_last_(options.drop_last),
      is_even_(options.even || options.world_size == 1),
      has_stored_blocks_(shuffles_ && !storage.block_starts.empty()) {
  const std::int64_t ranks = options.world_size;
  const auto start_of = [&](std::int64_t rank) {
    return (rows_ / ranks * rank) + (rows_ % ranks * rank / ranks);
  };
  // The ranks have to agree on the blocks, and their shares may differ by a row.
  const std::int64_t longest_share = divide_up(rows_, ranks);
  const std::int64_t own_share = start_of(rank_ + 1) - start_of(rank_);
  const auto served_of = [&](std::int64_t share) {
    return drops_last_ ? (is_even_ ? rows_ / ranks : share) / batch_size_ * batch_size_
                       : (is_even_ ? longest_share : share);
  };
  served_ = served_of(own_share);
  max_served_ = served_of(longest_share);
  share_ = {start_of(rank_), std::max(served_, own_share)};
  if (!shuffles_ || rows_ == 0) {
    return;
  }
  if (storage.is_memory) {
    block_rows_ = options.cache && ranks == 1 ? 0 : 1;
    return;
  }
  const std::int64_t wanted = options.shuffle_rows.value_or(default_window(storage, longest_share));
  window_ = options.cache ? longest_share : std::min(wanted, longest_share);
  if (window_ >= rows_ && ranks == 1) {
    return;
  }
  if (!storage.block_starts.empty()) {
    cut_blocks(storage,
               std::max(window_, options.shuffle_rows.value_or(max_default_rows(storage))));
    unmixed_block_ = window_ < longest_share ? unmixed_block_ : 0;
    return;
  }
  block_rows_ = std::max<std::int64_t>(window_ / even_blocks,
                                       storage.has_table ? divide_up(rows_, max_listed_blocks) : 1);
  window_ = block_rows_ == 1 ? 0 : window_;
}

void Sampler::cut_blocks(const Storage& storage, std::int64_t max_window) {
  std::int64_t largest_piece = 1;
  for (std::size_t block = 0; block < storage.block_starts.size(); ++block) {
    const std::int64_t rows = rows_in_block(storage, block);
    std::int64_t pieces = std::min((rows * min_uneven_blocks / window_) + 1, rows);
    if (rows <= small_block_rows) {
      pieces = std::min(pieces, max_pieces_of_small);
    } else if (rows > max_window) {
      pieces = 1;
      unmixed_block_ = std::max(unmixed_block_, rows);
    }
    for (std::int64_t piece = 0; piece < pieces; ++piece) {
      starts_.push_back(storage.block_starts[block] + (rows * piece / pieces));
      largest_piece = std::max(largest_piece, divide_up(rows, pieces));
    }
  }
  spreads_ = window_ / largest_piece < min_random_blocks;
}

std::int64_t Sampler::batches_of(std::int64_t rows) const noexcept {
  return rows == 0 ? 0 : ((rows - 1) / batch_size_) + 1;
}

std::vector<std::pair<std::string, std::int64_t>> Sampler::order_settings() const {
  auto block_digest = static_cast<std::uint64_t>(spreads_ ? -1 : block_rows_);
  for (const std::int64_t start : starts_) {
    block_digest = Permutation::derive(block_digest, start);
  }
  return {{"rows", rows_},
          {"batch_size", batch_size_},
          {"world_size", world_size_},
          {"drop_last", drops_last_},
          {"even", is_even_},
          {"shuffle", shuffles_},
          {"seed", shuffles_ ? static_cast<std::int64_t>(seed_) : 0},
          {"cache", shuffles_ && caches_},
          {"shuffle_rows", window_},
          // 53 bits, which any reader of JSON keeps.
          {"block_layout", static_cast<std::int64_t>(block_digest % (std::uint64_t{1} << 53))}};
}

std::uint64_t Sampler::key_of(std::int64_t epoch, std::int64_t rank) const {
  return Permutation::derive(Permutation::derive(seed_, epoch), rank);
}

// Rows are shuffled with the key of rank 0's first window. So one rank gets the same order from
// memory, from a cache, and from files that fit a window.
RowOrder Sampler::order_of(std::int64_t epoch) const {
  if (!starts_.empty()) {
    const StoredBlocks blocks{rows_, starts_};
    const std::uint64_t key = key_of(epoch, all_ranks);
    return {rows_, spreads_ ? spread_blocks(blocks, window_, key) : random_blocks(blocks, key)};
  }
  if (block_rows_ == 0) {
    return RowOrder(rows_);
  }
  return {rows_, block_rows_,
          block_rows_ == 1 ? Permutation::derive(key_of(epoch, 0), 0) : key_of(epoch, all_ranks)};
}

EpochOrder Sampler::epoch(std::int64_t epoch, std::int64_t start_batch) const {
  const std::int64_t skipped = start_batch < batches() ? start_batch * batch_size_ : served_;
  const RowRange served{share_.first + skipped, served_ - skipped};
  if (caches_) {
    const RowRange read{share_.first, shuffles_ ? share_.count : served_};
    return {.order = order_of(0),
            .read = read,
            .served = served,
            .window = read.count,
            .mix_key = shuffles_ ? std::optional(key_of(epoch, rank_)) : std::nullopt};
  }
  if (window_ == 0) {
    return {.order = order_of(epoch), .read = served, .served = served};
  }
  const std::int64_t first = skipped / window_ * window_;
  const std::int64_t end = std::min(round_up(served_, window_), share_.count);
  return {.order = order_of(epoch),
          .read = {share_.first + first, end - first},
          .served = served,
          .window = window_,
          .first_window = first / window_,
          .mix_key = key_of(epoch, rank_)};
}

}  // namespace gpuferry::detail
