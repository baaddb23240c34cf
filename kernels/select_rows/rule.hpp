#pragma once

#include <cstdint>

#include "kernels/common/host_device.hpp"
#include "kernels/take_rows/permutation.hpp"

namespace gpuferry::detail {

/// Which rows are left after some splits, by their numbers alone. A model's training and
/// validation rows follow from it, so its values may never change.
struct RowFilter {
  static constexpr int max_splits = 32;
  static constexpr int hash_bits = 53;

  struct Split {
    std::uint64_t key;
    std::uint64_t bound;  ///< The first part has the rows whose hash is below it.
    bool keeps_first;
  };

  std::int64_t origin = 0;  ///< The stored row that starts the range which was split first.
  int count = 0;
  Split splits[max_splits]{};

  [[nodiscard]] GPUFERRY_HOST_DEVICE bool keeps(std::int64_t row) const {
    bool is_kept = true;
    for (int index = 0; index < count; ++index) {
      const Split& split = splits[index];
      const std::uint64_t hash = Permutation::derive(split.key, row - origin) >> (64 - hash_bits);
      is_kept &= (hash < split.bound) == split.keeps_first;
    }
    return is_kept;
  }
};

}  // namespace gpuferry::detail
