#pragma once

#include <bit>
#include <cstdint>

#include "kernels/common/host_device.hpp"

namespace gpuferry::detail {

/// A keyed bijection of 0 to `size - 1` that is computed, not stored. Saved training runs resume
/// by it, so its values may never change.
///
/// It is a Feistel network over the smallest grid of 2^k columns that holds `size` cells. A value
/// that lands in the grid's unused end goes round again.
class Permutation {
 public:
  /// The identity, of any size.
  Permutation() = default;

  Permutation(std::int64_t size, std::uint64_t key)
      : size_(static_cast<std::uint64_t>(size)), key_(key) {
    if (size > 1) {
      column_bits_ = static_cast<int>(std::bit_width(size_ - 1)) / 2;
      lines_ = ((size_ - 1) >> column_bits_) + 1;
      rounds_ = size < 65536 ? 12 : 3;  // A small grid gains few random bits in a round.
    }
  }

  /// Moves blocks of neighbouring values. Those that make no whole block come last, and a rotation
  /// makes them, and the blocks' edges, others for each key.
  Permutation(std::int64_t size, std::int64_t block, std::uint64_t key)
      : Permutation(size / block, key) {
    if (block > 1) {
      block_ = block;
      values_ = size;
      rotation_ = Permutation(size, derive(key, 0))(0);
    }
  }

  [[nodiscard]] bool is_identity() const noexcept { return rounds_ == 0 && rotation_ == 0; }
  [[nodiscard]] std::int64_t block() const noexcept { return block_; }

  [[nodiscard]] GPUFERRY_HOST_DEVICE std::int64_t operator()(std::int64_t index) const {
    if (block_ == 1) {
      return shuffled(index);
    }
    const std::int64_t block = index / block_;
    const std::int64_t moved = block < static_cast<std::int64_t>(size_) ? shuffled(block) : block;
    const std::int64_t value = index + ((moved - block) * block_) + rotation_;
    return value < values_ ? value : value - values_;
  }

  /// A key that depends on every bit of both.
  [[nodiscard]] static GPUFERRY_HOST_DEVICE std::uint64_t derive(std::uint64_t key,
                                                                 std::int64_t word) {
    const std::uint64_t sum = scramble(key + key_step) + static_cast<std::uint64_t>(word);
    return scramble(sum ^ (sum >> 32));
  }

 private:
  static constexpr std::uint64_t key_step = 0x9E3779B97F4A7C15;

  [[nodiscard]] GPUFERRY_HOST_DEVICE std::int64_t shuffled(std::int64_t index) const {
    if (rounds_ == 0) {
      return index;
    }
    const std::uint64_t mask = (std::uint64_t{1} << column_bits_) - 1;
    auto value = static_cast<std::uint64_t>(index);
    do {
      std::uint64_t column = value & mask;
      std::uint64_t line = value >> column_bits_;
      std::uint64_t key = key_;
      for (int round = 0; round < rounds_; ++round, key += 2 * key_step) {
        column = (column + noise(line ^ key)) & mask;
        line += (noise(column ^ (key + key_step)) * lines_) >> 32;
        line -= line >= lines_ ? lines_ : 0;
      }
      value = (line << column_bits_) | column;
    } while (value >= size_);
    return static_cast<std::int64_t>(value);
  }

  static GPUFERRY_HOST_DEVICE std::uint64_t scramble(std::uint64_t bits) {
    bits *= 0xBF58476D1CE4E5B9;
    return (bits ^ (bits >> 32)) * 0x94D049BB133111EB;
  }

  /// 32 bits.
  static GPUFERRY_HOST_DEVICE std::uint64_t noise(std::uint64_t bits) {
    return scramble(bits) >> 32;
  }

  std::int64_t block_ = 1;
  std::int64_t values_ = 0;
  std::int64_t rotation_ = 0;
  std::uint64_t size_ = 0;  ///< In blocks.
  std::uint64_t key_ = 0;
  std::uint64_t lines_ = 0;
  int column_bits_ = 0;
  int rounds_ = 0;
};

}  // namespace gpuferry::detail
