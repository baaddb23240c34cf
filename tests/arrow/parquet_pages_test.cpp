#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>

#include "engine/io/parquet/encoded_parquet.hpp"
#include "engine/io/table/dataset_source.hpp"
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

void run_parquet_writer(const std::string& arguments) {
  require_parquet_module();
  if (std::system("python3 -c 'import pyarrow.parquet'") != 0) {  // NOLINT
    SKIP("there is no Python with pyarrow");
  }
  REQUIRE(std::system(("python3 tests/python/" + arguments).c_str()) == 0);  // NOLINT
}

std::filesystem::path write_parquet_case(const TemporaryFolder& folder, const std::string& name) {
  std::filesystem::path path = folder / (name + ".parquet");
  run_parquet_writer(fmt::format("parquet_cases.py {} '{}'", name, path.string()));
  return path;
}

/// For all rows and numeric columns.
detail::PagePlan page_plan_of(const std::filesystem::path& path) {
  using namespace detail;
  const auto table = parquet_dataset(InputFile(path), path, nullptr, nullptr);
  const std::vector<std::size_t> fields = choose_fields(*table, {});
  return {
      std::make_shared<const ParquetRows>(table->parquet_parts(fields), record_of(*table, fields)),
      std::nullopt, 0};
}

/// Of the first row group. A chunk that is Arrow's has none.
std::vector<detail::ChunkPages> first_pages_of(const detail::PagePlan& plan) {
  const detail::GroupRun& run = plan.runs.front();
  const detail::InputFile input = plan.footer_of(run).reopen();
  std::vector<detail::ChunkPages> chunks;
  for (const detail::ColumnRead& read : plan.columns_of(run)) {
    chunks.push_back(
        read_chunk_pages(input.file(), plan.chunk_of(run, read), read.rule, {8 * mib, mib})
            .value_or(detail::ChunkPages()));
  }
  return chunks;
}

/// Files from pyarrow's and Polars' writers.
std::vector<std::filesystem::path> write_parquet_samples(const TemporaryFolder& folder, int count,
                                                         int max_rows) {
  run_parquet_writer(
      fmt::format("parquet_samples.py '{}' {} {}", (folder / "").string(), count, max_rows));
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

TEST_CASE("a few cores send pages from a mapping, unless they have checksums", "[parquet]") {
  const TemporaryFolder folder;
  Engine cpu({.device = "cpu"});
  for (const bool has_checksums : {false, true}) {
    const auto source = open_for_kernels(
        write_parquet_case(folder, has_checksums ? "large_with_checksums" : "large"));
    const TableOutcome expected(cpu, source);
    on_each(gpu_targets(), [&](Rig& rig) {
      for (const int threads : has_checksums ? std::vector{1} : std::vector{1, 3}) {
        Engine engine = rig.engine({.threads = threads});
        const DeviceArray array = engine.upload(source);
        if (rig.is_simulated() && threads == 1) {
          const Counters counters = rig.simulated().counters();
          CHECK((counters.peak_pinned_bytes > counters.pinned_bytes) == !has_checksums);
        }
        CHECK((expected.content.ends_with(bytes_of_array(engine, array))));
        CHECK(array.shape() == Shape{4 * 1'650'000, 2});
      }
    });
  }
}

TEST_CASE("a Parquet file that shrinks under its mapping is an error", "[parquet]") {
  const TemporaryFolder folder;
  const std::filesystem::path path = write_parquet_case(folder, "large");
  const std::uintmax_t size = std::filesystem::file_size(path);
  Rig rig(Target::simulated);
  Engine engine = rig.engine({.threads = 1});
  // The simulated GPU cannot read a page that a real one would keep, so the cut is a short one.
  const auto cut_once_registered = [&](const Progress& /*progress*/) {
    if (rig.simulated().counters().pinned_bytes > 32 * mib) {
      std::filesystem::resize_file(path, size - 1);
    }
  };
  CHECK(fails_with(ErrorKind::data, "large.parquet is truncated", [&] {
    std::ignore = engine.upload(open_for_kernels(path), {}, {.progress = cut_once_registered});
  }));
  CHECK(rig.simulated().counters().pinned_bytes <= 32 * mib);
}

TEST_CASE("Arrow decodes a column chunk that kernels do not know, and no other", "[parquet]") {
  const TemporaryFolder folder;
  const auto source = open_for_kernels(write_parquet_case(folder, "unknown_chunks"));
  Engine cpu({.device = "cpu"});
  const TableOutcome expected(cpu, source);
  REQUIRE(expected.error.empty());
  const BatchOptions batches{.batch_size = 700, .shuffle = true, .shuffle_rows = 1000};
  on_each(gpu_targets(), [&](Rig& rig) {
    // With the least host memory, the cells of only one row group fit at a time.
    for (const EngineOptions& options :
         {EngineOptions{.threads = 4}, EngineOptions{.threads = 1, .host_memory = 2 * mib},
          EngineOptions{.threads = 3, .host_memory = 2 * mib, .device_memory = mib}}) {
      Engine engine = rig.engine(options);
      const TableOutcome got(engine, source);
      CHECK((got.content == expected.content));
      CHECK(got.report.host_blocks == 4 * 6 * 3);
      CHECK(got.report.gpu_blocks == 4 * 6 * 3);
      CHECK((bytes_of_epoch(engine, source, batches) == bytes_of_epoch(cpu, source, batches)));
      const NormalizeOptions minmax{.dtype = DType::float32};
      CHECK((bytes_of_array(cpu, engine.normalize(source, minmax).host()) ==
             bytes_of_array(cpu, cpu.normalize(source, minmax).host())));
      CHECK(holds_nothing(engine));
    }
    Engine tight = rig.engine({.host_memory = mib});
    const TableOutcome whole(tight, source);
    CHECK((whole.content == expected.content));
    CHECK(whole.report.gpu_blocks == 0);
  });
}

TEST_CASE("a damaged chunk that is Arrow's gives the CPU device's error", "[parquet]") {
  const TemporaryFolder folder;
  const auto source = gpuferry::open(write_parquet_case(folder, "damaged_unknown_chunk"));
  Engine cpu({.device = "cpu"});
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine();
    const std::string error = TableOutcome(engine, source).error;
    CHECK(error.find("the column \"b\" of row group 1") != std::string::npos);
    CHECK(error == TableOutcome(cpu, source).error);
  });
}

TEST_CASE("GPUs that share a job leave it to Arrow if it has chunks for Arrow", "[parquet]") {
  const TemporaryFolder folder;
  const auto source = gpuferry::open(write_parquet_case(folder, "unknown_chunks"));
  Rig rig(Target::simulated, {.gpus = 2});
  RunReport report;
  std::ignore = rig.engine({.device = "cuda:0"}).stats(source, {}, {.report = &report});
  CHECK(report.gpu_blocks != 0);
  std::ignore =
      rig.engine({.device = "cuda:0,1", .chunk = 100 * kib}).stats(source, {}, {.report = &report});
  CHECK(report.gpu_blocks == 0);
}

TEST_CASE("Arrow takes ever more row groups where flags keep coming", "[parquet]") {
  const TemporaryFolder folder;
  const auto source = gpuferry::open(write_parquet_case(folder, "flagged_start"));
  Engine cpu({.device = "cpu"});
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine({.device_memory = 4 * mib});  // A batch has one row group.
    const TableOutcome got(engine, source);
    CHECK((got.content == TableOutcome(cpu, source).content));
    CHECK(got.report.host_blocks == 2 * (1 + 2 + 4));
  });
}

TEST_CASE("pages whose writer is known to mislabel them are Arrow's", "[parquet]") {
  const TemporaryFolder folder;
  const std::filesystem::path path = write_parquet_case(folder, "old_writer");
  CHECK(first_pages_of(page_plan_of(path)).front().pages.empty());
}

TEST_CASE("a row group that is mostly dictionaries may take all of the decoder's memory",
          "[parquet]") {
  const TemporaryFolder folder;
  const auto source = gpuferry::open(write_parquet_case(folder, "wide_dictionaries"));
  Engine cpu({.device = "cpu"});
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine({.device_memory = 12 * mib});
    const TableOutcome got(engine, source);
    CHECK((got.content == TableOutcome(cpu, source).content));
    CHECK(got.report.gpu_blocks == 100);
  });
}

TEST_CASE("small chunks get a ring that suits their sum, and literals need no inflating",
          "[parquet]") {
  const TemporaryFolder folder;
  const std::filesystem::path path = write_parquet_case(folder, "wide_dictionaries");
  const detail::PagePlan plan = page_plan_of(path);
  const auto table = detail::parquet_dataset(detail::InputFile(path), path, nullptr, nullptr);
  const auto encoded =
      encoded_parquet(*table, plan.rows->record, {}, {64 * mib, 32 * mib, 64 * mib}, 2);
  CHECK(encoded->min_ring_bytes() >= std::filesystem::file_size(path));
  const std::optional<detail::StoredPage> dictionary = first_pages_of(plan).front().dictionary;
  CHECK((dictionary && !dictionary->is_compressed && dictionary->stored_bytes == 8000));
}

TEST_CASE("a batch takes no more of a GPU's memory than was counted for it", "[parquet]") {
  const TemporaryFolder folder;
  std::vector<std::filesystem::path> paths = write_parquet_samples(folder, 40, 8000);
  paths.push_back(write_parquet_case(folder, "wide_codes"));
  Dice dice(4);
  for (const std::filesystem::path& path : paths) {
    INFO(path.filename());
    const detail::PagePlan plan = page_plan_of(path);
    const std::vector<detail::ChunkPages> chunks = first_pages_of(plan);
    const std::int64_t rows = plan.runs.front().rows.count;
    for (const std::int64_t first : {std::int64_t{0}, dice.between(0, rows - 1)}) {
      detail::PageBatch batch(plan);
      batch.add({.position = first, .rows = rows - first}, chunks, first);
      batch.close();
      CHECK(batch.wire_bytes() + batch.scratch_bytes() + batch.column_bytes() <=
            device_bytes_for(plan, plan.runs.front(), chunks, {first, rows - first}));
    }
  }
}

}  // namespace
}  // namespace gpuferry::testing
