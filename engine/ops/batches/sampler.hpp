#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/io/table/dataset.hpp"
#include "gpuferry/batches.hpp"
#include "kernels/take_rows/permutation.hpp"

namespace gpuferry::detail {

[[nodiscard]] inline std::int64_t end_of(const RowRange& range) noexcept {
  return range.first + range.count;
}

/// The order in which stored rows are read. A position is a place in that order.
class RowOrder {
 public:
  /// As they are stored.
  explicit RowOrder(std::int64_t rows) : rows_(rows) {}

  /// Shuffles blocks of one size, whose edges move with the key.
  RowOrder(std::int64_t rows, std::int64_t block_rows, std::uint64_t key)
      : rows_(rows), even_(rows, block_rows, key) {}

  /// These blocks, one after another.
  RowOrder(std::int64_t rows, std::span<const RowRange> blocks);

  /// From a position to its row. Null if the blocks are uneven.
  [[nodiscard]] const Permutation* computed() const noexcept {
    return uneven_.empty() ? &even_ : nullptr;
  }
  [[nodiscard]] bool is_stored_order() const noexcept {
    return uneven_.empty() && even_.is_identity();
  }

  /// The row at a position, and those that follow it both there and in storage.
  [[nodiscard]] RowRange range_at(std::int64_t position) const;

  [[nodiscard]] std::vector<RowRange> ranges_of(RowRange positions) const;

 private:
  struct Block {
    std::int64_t position;
    RowRange rows;
  };

  std::int64_t rows_;
  Permutation even_;
  std::vector<Block> uneven_;
};

/// What the order has to respect of the inputs, taken together.
struct Storage {
  std::int64_t rows = 0;
  std::size_t row_bytes = 0;         ///< As it is read or in a window, whichever is more.
  std::size_t window_row_bytes = 0;  ///< As batches have it.
  bool is_memory = true;             ///< Rows can be read in any order at the same cost.
  bool has_table = false;

  /// Of a table that is not in memory: the rows at which a read can start.
  std::vector<std::int64_t> block_starts{};
};

/// What one rank reads in one epoch, and what it hands out.
struct EpochOrder {
  RowOrder order;
  RowRange read;    ///< Positions.
  RowRange served;  ///< Within `read`, and counted after mixing.

  /// From `read.first` on, the rows pass through windows of so many. Zero: there are none.
  std::int64_t window = 0;
  std::int64_t first_window = 0;
  std::optional<std::uint64_t> mix_key{};  ///< Unset: a window's rows keep their order.

  /// Of the window that is `index` among those read.
  [[nodiscard]] Permutation mix(std::int64_t index, std::int64_t rows) const {
    return mix_key ? Permutation(rows, Permutation::derive(*mix_key, first_window + index))
                   : Permutation();
  }
};

/// Assigns rows to a rank, epoch by epoch. Nothing but its arguments decides the order.
class Sampler {
 public:
  Sampler(const BatchOptions& options, const Storage& storage);

  /// In an epoch of this rank, and of the rank that has the most.
  [[nodiscard]] std::int64_t batches() const noexcept { return batches_of(served_); }
  [[nodiscard]] std::int64_t max_batches() const noexcept { return batches_of(max_served_); }

  /// The rows in the largest block that is too large to be mixed with others, if there is one.
  [[nodiscard]] std::int64_t unmixed_block() const noexcept { return unmixed_block_; }
  [[nodiscard]] std::int64_t window() const noexcept { return window_; }

  /// Whether it shuffles the blocks of a table's files.
  [[nodiscard]] bool has_stored_blocks() const noexcept { return has_stored_blocks_; }

  /// All that decides an epoch's batches but its number and the rank, by the names that a
  /// `LoaderState` stores. A setting comes before those that follow from it.
  [[nodiscard]] std::vector<std::pair<std::string, std::int64_t>> order_settings() const;

  /// With a cache, every epoch reads the same rows, as one window.
  [[nodiscard]] EpochOrder epoch(std::int64_t epoch, std::int64_t start_batch) const;

 private:
  [[nodiscard]] std::int64_t batches_of(std::int64_t rows) const noexcept;
  void cut_blocks(const Storage& storage, std::int64_t max_window);
  [[nodiscard]] RowOrder order_of(std::int64_t epoch) const;
  [[nodiscard]] std::uint64_t key_of(std::int64_t epoch, std::int64_t rank) const;

  std::int64_t rows_;
  std::int64_t batch_size_;
  bool shuffles_;
  bool caches_;
  std::uint64_t seed_;
  int rank_;
  int world_size_;
  bool drops_last_;
  bool is_even_;
  bool has_stored_blocks_;
  RowRange share_;  ///< Positions.
  std::int64_t served_;
  std::int64_t max_served_;  ///< Of any rank.

  std::int64_t window_ = 0;
  std::int64_t block_rows_ = 0;  ///< With zero and no `starts_`, rows are read as they are stored.
  std::vector<std::int64_t> starts_;
  bool spreads_ = false;  ///< A window holds too few of those blocks to draw them at random.
  std::int64_t unmixed_block_ = 0;
};

}  // namespace gpuferry::detail
