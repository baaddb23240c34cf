#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>

#include "tests/support/parquet_outcome.hpp"
#include "tests/support/scenario.hpp"
#include "tests/support/test_data.hpp"

// A GPU's decoding of Parquet pages, against Arrow's on the CPU device.

namespace gpuferry::testing {
namespace {

void require_parquet_module() {
  const TemporaryFolder folder;
  if (fails_with(ErrorKind::io, "has no Parquet module",
                 [&] { static_cast<void>(gpuferry::create(folder / "t.parquet")); })) {
    SKIP("this build has no Parquet module");
  }
}

/// Files from pyarrow's and Polars' writers.
std::vector<std::filesystem::path> write_parquet_samples(const TemporaryFolder& folder, int count,
                                                         int max_rows) {
  require_parquet_module();
  const std::string command = fmt::format("python3 tests/python/parquet_samples.py '{}' {} {}",
                                          (folder / "").string(), count, max_rows);
  if (std::system("python3 -c 'import pyarrow.parquet'") != 0) {  // NOLINT
    SKIP("there is no Python with pyarrow");
  }
  REQUIRE(std::system(command.c_str()) == 0);  // NOLINT
  std::vector<std::filesystem::path> paths;
  paths.reserve(static_cast<std::size_t>(count));
  for (int seed = 0; seed < count; ++seed) {
    paths.push_back(folder / fmt::format("{}.parquet", seed));
  }
  return paths;
}

std::string bytes_of_array(Engine& engine, const Input& array) {
  const HostArray host = engine.download(array);
  return {static_cast<const char*>(host.data()), byte_count(host.shape(), host.dtype())};
}

std::string bytes_of_epoch(Engine& engine, const std::shared_ptr<Source>& source,
                           const BatchOptions& options) {
  Epoch epoch = engine.batches({source}, options).next_epoch();
  std::string bytes;
  while (const std::optional<std::vector<DeviceArray>> batch = epoch.next()) {
    for (const DeviceArray& array : *batch) {
      bytes += bytes_of_array(engine, array);
    }
  }
  return bytes;
}

/// Of float32 with nulls, in several row groups.
std::filesystem::path write_float_table(const TemporaryFolder& folder) {
  require_parquet_module();
  const TestArray table =
      TestArray::random(DType::float32, {200'000, 5}, Layout::rows, {.missing = 0.1});
  Engine({.device = "cpu", .host_memory = mib})
      .copy(table.view(), gpuferry::create(folder / "t.parquet"));
  return folder / "t.parquet";
}

TEST_CASE("kernels decode every row group of the seeded files as Arrow does", "[parquet]") {
  const TemporaryFolder folder;
  const auto paths = write_parquet_samples(folder, 60, 2000);
  Engine cpu({.device = "cpu"});
  on_each(gpu_targets(), [&](Rig& rig) {
    Dice dice(1);
    for (const std::filesystem::path& path : paths) {
      INFO(path.filename());
      const auto source = open_for_kernels(path);
      const TableOutcome expected(cpu, source);
      Engine engine = rig.engine({.threads = 3, .chunk = dice.pick({10'000 + kib, 8 * mib})});
      const TableOutcome got(engine, source);
      CHECK(got.error.empty());
      CHECK((got.content == expected.content));
      CHECK(got.report.path == "decoded");
      CHECK(got.report.host_blocks == 0);
    }
  });
}

TEST_CASE("small budgets cut row groups, or leave them to Arrow", "[parquet]") {
  const TemporaryFolder folder;
  const auto paths = write_parquet_samples(folder, 12, 8000);
  Engine cpu({.device = "cpu"});
  on_each(gpu_targets(), [&](Rig& rig) {
    Dice dice(2);
    for (const std::filesystem::path& path : paths) {
      INFO(path.filename());
      const auto source = open_for_kernels(path);
      Engine engine = rig.engine({.threads = dice.pick({1, 4}),
                                  .host_memory = dice.pick({2 * mib, 16 * mib}),
                                  .device_memory = dice.pick({mib, 4 * mib})});
      CHECK((TableOutcome(engine, source).content == TableOutcome(cpu, source).content));
      const BatchOptions batches{.batch_size = 500, .shuffle = dice.one_in(2), .shuffle_rows = 500};
      CHECK((bytes_of_epoch(engine, source, batches) == bytes_of_epoch(cpu, source, batches)));
      CHECK(holds_nothing(engine));
    }
  });
}

TEST_CASE("the public files have the same bits on a GPU", "[parquet]") {
  require_parquet_module();
  Engine cpu({.device = "cpu"});
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine();
    int decoded = 0;
    for (const auto& entry : std::filesystem::directory_iterator(test_data("parquet"))) {
      INFO(entry.path().filename());
      const auto source = open_for_kernels(entry.path());
      const TableOutcome expected(cpu, source);
      const TableOutcome got(engine, source);
      CHECK(got.error == expected.error);
      CHECK((got.content == expected.content));
      decoded += got.report.gpu_blocks != 0 ? 1 : 0;
    }
    CHECK(decoded >= 20);
  });
}

TEST_CASE("decoded columns stay on the GPU between passes, as far as they fit", "[parquet]") {
  const TemporaryFolder folder;
  const std::filesystem::path path = write_float_table(folder);
  const auto source = gpuferry::open(path);
  const NormalizeOptions minmax{.dtype = DType::float64, .to = Place::device};
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine roomy = rig.engine();
    const std::string expected = bytes_of_array(roomy, roomy.normalize(source, minmax).device());
    Engine engine = rig.engine({.device_memory = 4 * mib});
    RunReport report;
    const Array scaled = engine.normalize(source, minmax, {.report = &report});
    CHECK((bytes_of_array(engine, scaled.device()) == expected));
    CHECK(report.host_blocks == 0);
    CHECK(report.wire_bytes < std::filesystem::file_size(path) * 7 / 4);
  });
}

TEST_CASE("several GPUs share the chunks of Parquet files", "[parquet]") {
  const TemporaryFolder folder;
  const auto source = gpuferry::open(write_float_table(folder));
  const NormalizeOptions minmax{.dtype = DType::float64};
  Rig rig(Target::simulated, {.gpus = 3});
  Engine one = rig.engine({.device = "cuda:0"});
  Engine team = rig.engine({.device = "cuda:0,1,2", .chunk = 100 * kib});
  RunReport report;
  const Array scaled = team.normalize(source, minmax, {.report = &report});
  CHECK((bytes_of_array(one, scaled.host()) ==
         bytes_of_array(one, one.normalize(source, minmax).host())));
  CHECK(report.gpu_blocks > 1);
}

TEST_CASE("a damaged page gives Arrow's values or its error", "[parquet]") {
  const TemporaryFolder folder;
  const auto paths = write_parquet_samples(folder, 40, 2000);
  Engine cpu({.device = "cpu"});
  Rig rig(Target::simulated);
  Engine engine = rig.engine({.threads = 2});
  Dice dice(3);
  int errors = 0;
  for (const std::filesystem::path& path : paths) {
    std::string content(std::istreambuf_iterator<char>(std::ifstream(path).rdbuf()), {});
    std::uint32_t footer = 0;
    std::memcpy(&footer, &content[content.size() - 8], sizeof footer);
    for (int turn = 0; turn < 5; ++turn) {
      INFO(path.filename() << ", turn " << turn);
      std::string damaged = content;
      const std::int64_t end = std::ssize(content) - footer - 9;
      damaged[static_cast<std::size_t>(dice.between(
          4, std::min<std::int64_t>(end, 4 << (3 * turn))))] = static_cast<char>(dice.below(256));
      std::ofstream(folder / "damaged.parquet") << damaged;
      const auto source = open_for_kernels(folder / "damaged.parquet");
      const TableOutcome expected(cpu, source);
      const TableOutcome got(engine, source);
      CHECK(got.error == expected.error);
      CHECK((got.content == expected.content));
      errors += got.error.empty() ? 0 : 1;
    }
  }
  CHECK(errors > 40);
}

}  // namespace
}  // namespace gpuferry::testing
