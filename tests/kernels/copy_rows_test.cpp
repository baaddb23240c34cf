#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <numeric>
#include <vector>

#include "kernels/copy_rows/body.hpp"
#include "kernels/copy_rows/kernel.hpp"
#include "tests/kernels/emulated_grid.hpp"
#include "tests/support/dice.hpp"

namespace gpuferry::testing {
namespace {

using detail::no_fault;

TEST_CASE("the threads that copy rows write those and nothing else", "[copy_rows]") {
  for (std::uint64_t seed = 1; seed <= 200; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    // The source's rows are in pieces with gaps, and the target holds a part of the run.
    const std::int64_t unit = dice.pick<std::int64_t>({1, 2, 4, 8, 16});
    const Shape shape{dice.between(1, 40), dice.between(1, 3), unit * dice.pick({1, 3, 200})};
    const std::int64_t pitch = shape[2] + (unit * dice.below(2));
    const std::int64_t row_bytes = shape[1] * shape[2];
    const std::int64_t span = (shape[0] * shape[1] * pitch) - (pitch - shape[2]);
    const OffsetBuffer source(dice.bytes(static_cast<std::size_t>(span)), 0);
    std::vector<std::int64_t> rows(static_cast<std::size_t>(dice.between(1, 60)));
    std::ranges::generate(rows, [&] { return dice.below(shape[0]); });
    const std::int64_t units = std::ssize(rows) * row_bytes / unit;
    const std::int64_t first = unit * dice.below(units);
    const std::int64_t bytes = unit * dice.between(1, units - (first / unit));
    std::vector<std::byte> expected;
    for (std::int64_t at = first; at < first + bytes; ++at) {
      const std::int64_t row = rows[static_cast<std::size_t>(at / row_bytes)];
      const std::int64_t piece = (row * shape[1]) + (at % row_bytes / shape[2]);
      expected.push_back(source.as<std::byte>()[(piece * pitch) + (at % shape[2])]);
    }

    const OffsetBuffer target(expected.size(), static_cast<std::size_t>(unit));
    std::uint64_t fault = 0;
    detail::RowCopy copy{
        detail::rows_of(source.as<std::byte>(), DType::uint8, shape, {shape[1] * pitch, pitch, 1}),
        detail::dense_rows(target.as<std::byte>(), row_bytes, first),
        row_bytes,
        first,
        bytes,
        &fault};
    copy.from.rows = rows.data();
    const EmulatedGrid grid{.backwards = seed % 2 == 0};
    detail::cuda::run_copy_rows(grid, copy, 16);
    CHECK(std::ranges::count(target.bytes(), OffsetBuffer::filler) == bytes);
    fault = no_fault;
    detail::cuda::run_copy_rows(grid, copy, dice.pick({1, 3, 16}));
    CHECK(std::ranges::equal(target.bytes(), expected));
    CHECK(target.margin_is_intact());
  }
}

TEST_CASE("the threads that order rows keep every pair, whatever its indices", "[copy_rows]") {
  for (std::uint64_t seed = 1; seed <= 40; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const std::int64_t rows = dice.pick<std::int64_t>({1, 255, 256, 257, 1'000'000});
    const auto count = static_cast<std::size_t>(dice.pick({1, 15, 17, 4096, 9001}));
    std::vector<std::int64_t> keys(count);
    std::ranges::generate(keys, [&] { return dice.below(rows); });
    keys.back() = dice.pick<std::int64_t>({0, -1, rows, INT64_MIN, INT64_MAX});
    std::vector<std::int64_t> others(count);
    std::iota(others.rbegin(), others.rend(), 0);
    const bool has_others = seed % 2 == 0;
    std::vector<std::int64_t> ordered_keys(count);
    std::vector<std::int64_t> ordered_others(count);
    detail::RowSort order{keys.data(),         has_others ? others.data() : nullptr,
                          std::ssize(keys),    rows,
                          ordered_keys.data(), ordered_others.data()};
    if (seed % 4 == 1 && std::ssize(keys) < rows) {
      order.keys = nullptr;
      order.computed_keys = {rows, seed};
      order.first_key = rows - order.count;
      std::ranges::generate(
          keys, [&, at = order.first_key]() mutable { return order.computed_keys(at++); });
    }
    detail::cuda::run_sort_rows(EmulatedGrid{.backwards = seed % 3 == 0}, order);

    order.keys = ordered_keys.data();
    std::vector<std::int64_t> found(count, -2);
    bool ascends = true;
    for (std::size_t at = 0; at < count; ++at) {
      const auto other = static_cast<std::size_t>(ordered_others[at]);
      found.at(has_others ? count - 1 - other : other) = ordered_keys[at];
      const auto position = static_cast<std::int64_t>(at);
      const std::int64_t before = position - detail::blocks_for_link;
      ascends = ascends && (before < 0 || order.region_of(before) <= order.region_of(position));
    }
    CHECK(found == keys);
    CHECK(ascends);
  }
}

TEST_CASE("the threads that check row indices find any bad one, and stay in bounds",
          "[copy_rows]") {
  constexpr std::int64_t rows = 640;
  for (const std::int32_t last : {639, 640, -1, 7, INT32_MAX, INT32_MIN}) {
    CAPTURE(last);
    std::vector<std::int32_t> indices(300);
    std::ranges::generate(indices, [row = 0]() mutable { return row++; });
    indices.back() = last;
    std::vector<std::uint32_t> seen(detail::RowCheck::seen_bytes(rows) / sizeof(std::uint32_t));
    std::vector<std::int64_t> widened(indices.size());
    std::uint64_t fault = no_fault;
    detail::cuda::run_check_rows(EmulatedGrid{},
                                 {indices.data(), true, 300, rows, seen.data(), widened.data()},
                                 {&fault, 5});
    CHECK(fault == (last == 639 ? no_fault : 304));
    CHECK(std::ranges::equal(widened, indices));
  }
}

}  // namespace
}  // namespace gpuferry::testing
