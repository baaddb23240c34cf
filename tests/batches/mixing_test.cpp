#include <catch2/catch_test_macros.hpp>
#include <set>

#include "engine/ops/batches/position.hpp"
#include "engine/ops/batches/sampler.hpp"
#include "tests/batches/epochs.hpp"

// How well a shuffle mixes tables that are sorted, from the order alone and with no data.

namespace gpuferry::testing {
namespace {

using detail::Sampler;
using detail::Storage;

Storage files_of(std::int64_t files, std::int64_t file_rows, std::int64_t group_rows,
                 std::size_t row_bytes) {
  Storage storage{.rows = files * file_rows,
                  .row_bytes = row_bytes,
                  .window_row_bytes = row_bytes,
                  .is_memory = false,
                  .has_table = true};
  for (std::int64_t file = 0; file < files; ++file) {
    for (std::int64_t row = 0; row < file_rows; row += group_rows) {
      storage.block_starts.push_back((file * file_rows) + row);
    }
  }
  return storage;
}

Ids rows_of_batch(const detail::EpochOrder& epoch, std::int64_t first, std::int64_t count) {
  Ids rows;
  for (std::int64_t served = first; served < first + count; ++served) {
    const std::int64_t start = served / epoch.window * epoch.window;
    const detail::Permutation mix =
        epoch.mix(served / epoch.window, std::min(epoch.window, epoch.read.count - start));
    rows.push_back(epoch.order.range_at(epoch.read.first + start + mix(served - start)).first);
  }
  return rows;
}

/// Of a table that is sorted by 10 labels, in a batch.
double mean_labels(const Storage& storage, BatchOptions options) {
  constexpr std::int64_t samples = 24;
  options.batch_size = 4096;
  options.shuffle = true;
  const detail::EpochOrder epoch = Sampler(options, storage).epoch(0, 0);
  std::size_t sum = 0;
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    std::set<std::int64_t> labels;
    const std::int64_t first = (epoch.served.count - 4096) * ((2 * sample) + 1) / (2 * samples);
    for (const std::int64_t row : rows_of_batch(epoch, first, 4096)) {
      labels.insert(row * 10 / storage.rows);
    }
    sum += labels.size();
  }
  return static_cast<double>(sum) / samples;
}

TEST_CASE("a batch of rows of up to 128 bytes has 9 of 10 sorted labels", "[batches]") {
  for (const std::size_t row_bytes : {8U, 40U, 128U}) {
    for (const Storage& storage :
         {files_of(1, 10'000'000, 122'880, row_bytes), files_of(1, 300'000'000, 122'880, row_bytes),
          files_of(1, 30'000'000, 1 << 20, row_bytes), files_of(10, 3'000'000, 122'880, row_bytes),
          files_of(10, 1'100'000, 1 << 20, row_bytes), files_of(90, 333'333, 1 << 20, row_bytes),
          files_of(30, 1'000'000, 5000, row_bytes)}) {
      for (std::uint64_t seed = 0; seed < 6; ++seed) {
        const int ranks = seed % 3 == 2 ? 4 : 1;
        CAPTURE(row_bytes, storage.rows, storage.block_starts[1], seed);
        const Sampler sampler({.batch_size = 1, .shuffle = true, .world_size = ranks}, storage);
        CHECK(sampler.unmixed_block() == 0);
        CHECK(static_cast<std::size_t>(sampler.window()) * row_bytes <= 160 * mib);
        if (sampler.window() < storage.rows) {
          CHECK(mean_labels(storage, {.seed = seed, .rank = ranks - 1, .world_size = ranks}) >= 9);
        }
      }
    }
  }
}

TEST_CASE("row groups of 122,880 such rows are read whole, in a new company", "[batches]") {
  const Storage storage = files_of(1, 10'000'000, 122'880, 128);
  const Sampler sampler({.batch_size = 4096, .shuffle = true}, storage);
  std::set<std::int64_t> strides;
  for (std::int64_t epoch = 0; epoch < 20; ++epoch) {
    Ids starts;
    for (const detail::RowRange& range : sampler.epoch(epoch, 0).order.ranges_of({0, 10'000'000})) {
      starts.push_back(range.first);
    }
    CHECK(sorted(starts) == storage.block_starts);
    strides.insert((((starts[1] - starts[0]) / 122'880) + 82) % 82);
  }
  CHECK(strides.size() >= 6);
}

TEST_CASE("a window as large as a row group mixes a table that is too wide", "[batches]") {
  const Storage storage = files_of(1, 10'000'000, 122'880, 4096);
  CHECK(Sampler({.batch_size = 1, .shuffle = true}, storage).unmixed_block() == 122'880);
  CHECK(mean_labels(storage, {}) < 2);
  CHECK(mean_labels(storage, {.shuffle_rows = 122'880}) >= 9);
}

TEST_CASE("the order of a table's blocks never changes", "[batches]") {
  const auto start_of = [](const Storage& storage) {
    const Sampler sampler({.batch_size = 4, .shuffle = true, .seed = 42}, storage);
    return rows_of_batch(sampler.epoch(3, 0), 5'000'000, 4);
  };
  CHECK(start_of(files_of(1, 10'000'000, 122'880, 128)) ==
        Ids{29'617, 2'666'189, 1'658'653, 7'139'775});
  CHECK(start_of(files_of(1, 10'000'000, 2000, 128)) ==
        Ids{6'361'310, 5'865'208, 5'638'433, 2'873'124});
}

TEST_CASE("a state of version 1 resumes unless its blocks had another order", "[batches]") {
  const BatchOptions options{.batch_size = 4096, .shuffle = true};
  const Sampler small(options, files_of(1, 10'000'000, 2000, 128));
  LoaderState state{{"version", 1},
                    {"epoch", 2},
                    {"batch", 7},
                    {"batches", 2442},
                    {"rows", 10'000'000},
                    {"world_size", 1},
                    {"seed", 0},
                    {"batch_size", 4096},
                    {"drop_last", 0},
                    {"shuffle", 1},
                    {"cache", 0},
                    {"shuffle_rows", 131'072},
                    {"block_layout", 6'966'129'291'086'555}};
  CHECK(detail::position_in(state, small).batch == 7);

  const Sampler large(options, files_of(1, 10'000'000, 122'880, 128));
  state["shuffle_rows"] = 491'520;
  CHECK(fails_with(ErrorKind::argument, "An earlier gpuferry",
                   [&] { std::ignore = detail::position_in(state, large); }));
  state["batch"] = 0;
  CHECK(detail::position_in(state, large).epoch == 2);
}

}  // namespace
}  // namespace gpuferry::testing
