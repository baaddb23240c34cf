#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <fstream>

#include "gpuferry/gpuferry.hpp"
#include "tests/batches/epochs.hpp"
#include "tests/support/sources.hpp"
#include "tests/support/test_data.hpp"

namespace gpuferry::testing {
namespace {

using SourcePointer = std::shared_ptr<Source>;

/// The same few slices and splits of any source of that length, for the same seed.
SourcePointer narrowed(SourcePointer source, std::int64_t rows, std::uint64_t seed) {
  Dice dice(seed);
  bool is_part = false;
  bool may_split = true;
  for (std::int64_t steps = dice.between(1, 3); steps > 0; --steps, rows /= 4) {
    if (dice.one_in(3) || !may_split) {
      may_split = !is_part;
      source = slice(source, dice.between(0, rows / 4), -dice.between(1, (rows / 4) + 1));
    } else {
      const auto [first, second] = split(source, dice.pick({0.5, 0.9, 0.97}), dice.seed());
      source = dice.one_in(3) ? second : first;
      is_part = true;
    }
  }
  return source;
}

/// The numbers of the rows that it leaves.
Ids narrowed_ids(std::int64_t rows, std::uint64_t seed) {
  const auto numbers = std::make_shared<ArraySource>(numbered_rows({rows}, DType::int64));
  const HostArray kept = Engine({.device = "cpu"}).download(narrowed(numbers, rows, seed));
  const auto* ids = static_cast<const std::int64_t*>(kept.data());
  return {ids, ids + kept.shape().front()};
}

TEST_CASE("a subset of an array has its rows, in any layout and through any route", "[subset]") {
  for_each_scenario(60, Shapes::not_empty, [](Scenario& scenario) {
    Dice& dice = scenario.dice;
    const Shape shape = dice.pick<Shape>({{3000}, {2500, 3}, {700, 2, 5}, {40, 9001}});
    const bool is_serial = dice.one_in(4);
    const TestArray array =
        TestArray::random(scenario.dtype, shape, is_serial ? Layout::rows : scenario.layout);
    SourcePointer source = std::make_shared<ArraySource>(array);
    if (is_serial) {
      source = std::make_shared<PieceSource>(
          array, PieceOptions{dice.seed(), dice.one_in(2), true, dice.one_in(2), true});
    }
    const std::uint64_t seed = dice.seed();
    Engine engine = scenario.rig.engine({.threads = 3, .chunk = dice.pick({3000 + kib, mib})});
    CHECK(same_bits(content_of(scenario.rig, engine.upload(narrowed(source, shape[0], seed))),
                    rows_of(array, narrowed_ids(shape[0], seed))));
  });
}

constexpr std::int64_t sorted_table_rows = 60'000;

/// Row N has id N, x N + 0.5 and y -N, in three files. Kernels leave some blocks of text alone.
std::filesystem::path write_sorted_table(const TemporaryFolder& folder, bool as_parquet) {
  std::filesystem::create_directory(folder / "table");
  for (std::int64_t part = 0; part < 3; ++part) {
    const std::filesystem::path path = folder / "table" / (std::to_string(part) + ".csv");
    {
      std::ofstream file(path);
      file << "id,x,y,note\n";
      for (const std::int64_t inside : counting(sorted_table_rows / 3)) {
        const std::int64_t row = (part * sorted_table_rows / 3) + inside;
        file << row << "," << row << ".5," << -row << ",a note of some length\n";
        file << (row == 30'000 ? "\n" : "");
      }
    }
    if (as_parquet) {
      SourcePointer text = open(path);
      std::shared_ptr<Sink> sink;
      try {
        sink = create(std::filesystem::path(path).replace_extension("parquet"));
      } catch (const Error& error) {
        SKIP(error.what());
      }
      Engine({.device = "cpu", .host_memory = 4 * mib}).copy(text, sink);
      std::filesystem::remove(path);
    }
  }
  return folder / "table";
}

TestArray sorted_table_of(const Ids& ids) {
  TestArray table(DType::float64, {std::ssize(ids), 3});
  for (std::int64_t index = 0; const std::int64_t id : ids) {
    for (const long double value : {id + 0.0L, id + 0.5L, static_cast<long double>(-id)}) {
      table.set(index++, value);
    }
  }
  return table;
}

void check_subsets_of_table(const std::filesystem::path& path) {
  const NormalizeOptions zscore{.method = Method::zscore};
  std::vector<Ids> orders;
  on_each(targets(), [&](Rig& rig) {
    int decoded = 0;
    for (std::uint64_t seed = 0; seed < 12; ++seed) {
      Dice dice(seed);
      const Ids ids = narrowed_ids(sorted_table_rows, seed);
      const TestArray expected = sorted_table_of(ids);
      const SourcePointer part = narrowed(open(path), sorted_table_rows, seed);
      CAPTURE(part->name());
      Engine engine = rig.engine({.threads = dice.pick({1, 4}),
                                  .chunk = dice.pick({20'000 + kib, 8 * mib}),
                                  .device_memory = dice.pick({24 * mib, 200 * mib})});
      RunReport report;
      CHECK(same_bits(content_of(rig, engine.upload(part, {}, {.report = &report})), expected));
      decoded += report.path == "decoded" && report.gpu_blocks != 0 ? 1 : 0;
      CHECK(close_to(content_of(rig, engine.normalize(part, zscore)),
                     exact_normalized(expected, zscore)));

      Batches batches = engine.batches(
          {part}, {.batch_size = 700,
                   .arrays = {{.columns = {"id"}, .flat = true}, {.columns = {"x", "y"}}},
                   .shuffle = true,
                   .shuffle_rows = 9000});
      const std::vector<Batch> epoch = rest_of(batches.next_epoch());
      const Ids order = ids_of(rig, epoch);
      CHECK(sorted(order) == ids);
      CHECK(same_bits(joined(rig, epoch, 1),
                      rows_of(sorted_table_of(order), counting(std::ssize(order)), {1, 2})));
      orders.resize(std::max<std::size_t>(orders.size(), seed + 1), order);
      CHECK(order == orders[seed]);
    }
    CHECK(decoded >= (rig.is_gpu() ? 10 : 0));
  });
}

TEST_CASE("a subset of text has its rows on every device, and kernels parse it", "[subset]") {
  const TemporaryFolder folder;
  check_subsets_of_table(write_sorted_table(folder, false));
}

TEST_CASE("a subset of Parquet has its rows on every device, and kernels decode it", "[subset]") {
  const TemporaryFolder folder;
  check_subsets_of_table(write_sorted_table(folder, true));
}

TEST_CASE("several GPUs share the chunks of a split", "[subset]") {
  const NormalizeOptions zscore{.method = Method::zscore};
  for (const bool as_parquet : {false, true}) {
    const TemporaryFolder folder;
    const SourcePointer part = split(open(write_sorted_table(folder, as_parquet)), 0.7).first;
    const TestArray values = content_of(Engine({.device = "cpu"}).download(part));
    for (const Target target : gpu_targets()) {
      Rig rig(target, {.gpus = 3, .slowness = {7, 1, 2}});
      Engine engine = rig.engine({.device = rig.is_simulated() ? "cuda:all" : "cuda:0,0",
                                  .chunk = 300 * kib,
                                  .device_memory = as_parquet ? 4 * mib : 48 * mib});
      RunReport report;
      CHECK(close_to(content_of(rig, engine.normalize(part, zscore, {.report = &report})),
                     exact_normalized(values, zscore)));
      CHECK((report.device.size() > 6 && report.gpu_blocks != 0));
      CHECK(holds_nothing(engine));
    }
  }
}

TEST_CASE("a fault in a split's text is the same error on every device", "[subset]") {
  const TemporaryFolder folder;
  const std::filesystem::path path = write_sorted_table(folder, false);
  std::fstream file(path / "2.csv");
  file.seekp(400'000) << "\n1,oops,3,x\n1,1,1,";
  file.close();
  on_each(targets(), [&](Rig& rig) {
    Engine engine = rig.engine();
    const SourcePointer part = split(open(path), 0.9).first;
    CHECK(
        fails_with(ErrorKind::data, "2.csv, line 9304", [&] { std::ignore = engine.stats(part); }));
    CHECK(holds_nothing(engine));
  });
}

TEST_CASE("what has no rows to choose from is refused", "[subset]") {
  const auto once = std::make_shared<PieceSource>(numbered_rows({10}), PieceOptions{});
  const auto number = std::make_shared<ArraySource>(TestArray(DType::int32, {}));
  SourcePointer rows = std::make_shared<ArraySource>(numbered_rows({10}));
  CHECK(fails_with(ErrorKind::argument, "only once", [&] { std::ignore = split(once, 0.5); }));
  CHECK(fails_with(ErrorKind::argument, "no rows", [&] { std::ignore = slice(number, 0); }));
  CHECK(fails_with(ErrorKind::argument, "null", [&] { std::ignore = slice(nullptr, 0); }));
  CHECK(fails_with(ErrorKind::argument, "from 0 to 1", [&] { std::ignore = split(rows, 90); }));
  for (int depth = 0; depth < 32; ++depth) {
    rows = split(rows, 0.99).first;
  }
  CHECK(fails_with(ErrorKind::argument, "32 times", [&] { std::ignore = split(rows, 0.5); }));
}

}  // namespace
}  // namespace gpuferry::testing
