#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "engine/io/subset/row_subset.hpp"
#include "kernels/select_rows/body.hpp"
#include "kernels/select_rows/kernel.hpp"
#include "tests/batches/epochs.hpp"
#include "tests/kernels/emulated_grid.hpp"

namespace gpuferry::testing {
namespace {

using detail::FilterTile;
using detail::RowSubset;

Ids stored_rows_of(const RowSubset& subset) {
  Ids ids = counting(subset.rows());
  std::ranges::transform(ids, ids.begin(), [&](std::int64_t it) { return subset.stored_row(it); });
  return ids;
}

TEST_CASE("any chain of slices and splits numbers its rows as a list of them does", "[subset]") {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const std::int64_t rows = dice.pick<std::int64_t>({0, 1, 1023, 1024, 2048, 5000});
    RowSubset subset(rows);
    Ids ids = counting(rows);
    bool may_split = true;
    for (int step = 0; step < 4; ++step) {
      if (dice.one_in(2) || !may_split) {
        const std::int64_t start = dice.one_in(3) ? 0 : dice.between(0, std::ssize(ids) / 3);
        may_split = may_split && (subset.is_range() || start == 0);
        const std::int64_t cut = dice.between(1, (std::ssize(ids) / 3) + 1);
        subset = subset.slice(start, -cut);
        ids = Ids(ids.begin() + start, ids.begin() + std::max(start, std::ssize(ids) - cut));
      } else {
        subset = subset.split(dice.pick({0.001, 0.5, 0.5, 0.9, 1.0}), seed, !dice.one_in(4));
        std::erase_if(ids, [&](std::int64_t row) { return !subset.filter().keeps(row); });
      }
      REQUIRE(stored_rows_of(subset) == ids);
      const std::int64_t row = dice.between(0, rows);
      REQUIRE(subset.rows_before(row) == std::ranges::lower_bound(ids, row) - ids.begin());
    }
  }
}

TEST_CASE("a split favours no period, neighbour or other split", "[subset]") {
  constexpr std::int64_t rows = 1 << 18;
  const auto is_near = [](std::int64_t count, std::int64_t draws, double share) {
    const double mean = static_cast<double>(draws) * share;
    return std::abs(static_cast<double>(count) - mean) < 4.5 * std::sqrt(mean * (1 - share));
  };
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    const RowSubset part = RowSubset(rows).split(0.3, seed, true);
    const detail::RowFilter other = RowSubset(0).split(0.3, seed + 1, true).filter();
    CHECK(is_near(part.rows(), rows, 0.3));
    CHECK(is_near(part.split(0.3, seed, true).rows(), part.rows(), 0.3));
    for (const std::int64_t period : {1, 2, 3, 5, 7, 10, 24, 256, 1024}) {
      CAPTURE(seed, period);
      std::int64_t on_beat = 0;
      std::int64_t pairs = 0;
      std::int64_t shared = 0;
      for (std::int64_t row = 0; row < rows; ++row) {
        const bool is_kept = part.filter().keeps(row);
        on_beat += is_kept && row % period == 0 ? 1 : 0;
        pairs += is_kept && part.filter().keeps(row + period) ? 1 : 0;
        shared += is_kept && other.keeps(row + period - 1) ? 1 : 0;
      }
      CHECK(is_near(on_beat, rows / period, 0.3));
      CHECK(is_near(pairs, part.rows(), 0.3));
      CHECK(is_near(shared, part.rows(), 0.3));
    }
  }
}

// Models have been trained on one side, and are judged on the other.
TEST_CASE("a split never changes", "[subset]") {
  const RowSubset valid = RowSubset(60).split(0.9, 0, false);
  CHECK(stored_rows_of(valid) == Ids{7, 14, 42, 53, 54});
  CHECK(stored_rows_of(valid.split(0.5, 7, true)) == Ids{14, 53});
}

/// Tiles from anywhere in a table, and a range of what a filter keeps of them.
struct Selecting {
  Selecting(std::uint64_t seed, std::int64_t max_tiles) {
    Dice dice(seed);
    const auto row_bytes = dice.pick<std::size_t>({1, 2, 6, 8, 12, 16, 48, 400});
    work.filter = RowSubset(0).split(dice.pick({0.02, 0.5, 0.9, 1.0}), seed, true).filter();
    work.row_bytes = static_cast<std::uint32_t>(row_bytes);
    std::vector<std::byte> kept;
    const std::int64_t count = dice.between(1, row_bytes < 16 ? max_tiles : 5);
    while (std::ssize(tiles) <= count || kept.empty()) {
      FilterTile next = tiles.back();
      const std::int64_t first = tiles.back().stored_row = dice.below(std::int64_t{1} << 40);
      const std::int64_t rows = dice.one_in(2) ? 1024 : dice.between(1, 300);
      for (std::int64_t row = first; row < first + rows; ++row, ++next.in_row) {
        const std::vector<std::byte> bytes = dice.bytes(row_bytes);
        stored.insert(stored.end(), bytes.begin(), bytes.end());
        if (work.filter.keeps(row)) {
          kept.insert(kept.end(), bytes.begin(), bytes.end());
          ++next.out_row;
        }
      }
      tiles.push_back(next);
    }
    const std::int64_t first = dice.one_in(2) ? 0 : dice.below(std::ssize(kept));
    const std::int64_t end =
        dice.one_in(2) ? std::ssize(kept) : dice.between(first + 1, std::ssize(kept));
    work.first_byte = static_cast<std::uint32_t>(first);
    expected.assign(kept.begin() + first, kept.begin() + end);
  }

  detail::RowSelecting work{};
  std::vector<FilterTile> tiles{FilterTile{}};
  std::vector<std::byte> stored;
  std::vector<std::byte> expected;
};

TEST_CASE("select rows stays in its buffers, in any order of threads", "[subset][sanitize]") {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Selecting selecting(seed, 10);
    const OffsetBuffer in(selecting.stored, 0);
    const OffsetBuffer out(selecting.expected.size(), seed % 3 == 0 ? 8 : 16);
    selecting.work.in = in.bytes();
    selecting.work.out = out.bytes();
    detail::cuda::FilterTiles list{static_cast<std::uint32_t>(selecting.tiles.size() - 1), {}};
    std::ranges::copy(selecting.tiles, std::begin(list.tiles));
    detail::cuda::run_select_rows(EmulatedGrid{.backwards = seed % 2 == 0}, selecting.work, list);
    CHECK(std::ranges::equal(out.bytes(), selecting.expected));
    CHECK(out.margin_is_intact());
  }
}

TEST_CASE("select rows takes more tiles than one launch does", "[subset][sanitize]") {
  on_each(gpu_targets(), [](Rig& rig) {
    for (std::uint64_t seed = 0; seed < 40; ++seed) {
      CAPTURE(seed);
      Selecting selecting(seed, 300);
      const DeviceBlock in(rig.device(), selecting.stored);
      const DeviceBlock out(rig.device(), selecting.expected.size());
      selecting.work.in = {in.data<std::byte>(), in.bytes()};
      selecting.work.out = {out.data<std::byte>(), out.bytes()};
      detail::select_rows(rig.device(), {}, selecting.work, selecting.tiles);
      std::vector<std::byte> selected(out.bytes());
      out.read(selected);
      CHECK(std::ranges::equal(selected, selecting.expected));
    }
  });
}

}  // namespace
}  // namespace gpuferry::testing
