#include <catch2/catch_test_macros.hpp>
#include <fstream>
#include <limits>
#include <numeric>

#include "engine/io/parquet/parquet_backend.hpp"
#include "engine/io/parquet/parquet_metadata.hpp"
#include "tests/arrow/hand_built.hpp"
#include "tests/support/test_data.hpp"

namespace gpuferry::testing {
namespace {

/// A file of int64 columns in which a value is 100 times its row plus its column. It stands in for
/// Arrow, so that the decoding's order and memory are tested in every build and on every device.
struct Imagined final : detail::ParquetBackend {
  struct Batches final : detail::ParquetBatches {
    Batches(Imagined& owner, std::vector<int> chosen, detail::RowRange rows, std::int64_t length)
        : file(owner), leaves(std::move(chosen)), rest(rows), batch_rows(length) {}

    bool next(ArrowArray* batch) override {
      const std::int64_t count = std::min(rest.count, batch_rows);
      if (rest.first + count > file.bad_row) {
        throw Error(ErrorKind::data, "a page is\ntorn.");
      }
      file.decoded += count * std::ssize(leaves);
      export_array(file.part(leaves, {rest.first, count}), batch, file.ledger);
      rest = {rest.first + count, rest.count - count};
      return true;
    }

    Imagined& file;
    std::vector<int> leaves;
    detail::RowRange rest;
    std::int64_t batch_rows;
  };

  struct Reader final : detail::ParquetReader {
    Reader(Imagined& owner, std::int64_t length) : file(owner), batch_rows(length) {}

    void export_schema(ArrowSchema* schema) override {
      std::vector<int> all(static_cast<std::size_t>(file.columns));
      std::iota(all.begin(), all.end(), 0);
      testing::export_schema(file.part(all, {}), schema, file.ledger);
    }
    std::string annotation(int /*leaf*/) override { return "None"; }
    std::int64_t longest_repeat(int /*group*/, int /*leaf*/) override { return 8; }
    void set_batch_rows(std::int64_t rows) override { batch_rows = rows; }
    std::unique_ptr<detail::ParquetBatches> read(int group,
                                                 const std::vector<int>& leaves) override {
      detail::RowRange rows;
      for (const detail::RowGroup& each : std::span(file.groups).first(std::size_t(group) + 1)) {
        rows = {rows.first + rows.count, each.rows};
      }
      return std::make_unique<Batches>(file, leaves, rows, batch_rows);
    }

    Imagined& file;
    std::int64_t batch_rows;
  };

  Imagined(int width, std::vector<detail::RowGroup> lengths)
      : columns(width), groups(std::move(lengths)) {}

  /// It has only what the engine reads for itself. A field's header holds its type and its step
  /// from the field before, and a zero ends a struct.
  [[nodiscard]] std::string footer() const {
    const auto varint = [](std::size_t value) {
      std::string bytes;
      for (; value >= 0x80; value >>= 7U) {
        bytes += static_cast<char>(value | 0x80U);
      }
      return bytes + static_cast<char>(value);
    };
    const auto width = static_cast<std::size_t>(columns);
    const std::string end(1, '\0');
    const std::string chunk = counts_nulls ? "\x3c\xcc\x36" + varint(0) + end + end + end : end;
    std::string bytes = "\x29\xfc" + varint(width + 1) + '\x55' + varint(2 * width) + end;
    for (std::size_t leaf = 0; leaf < width; ++leaf) {
      bytes += "\x15\x04" + end;
    }
    bytes += "\x29\xfc" + varint(groups.size());
    for (const detail::RowGroup& group : groups) {
      bytes += "\x19\xfc" + varint(width);
      for (std::size_t leaf = 0; leaf < width; ++leaf) {
        bytes += chunk;
      }
      bytes += '\x26' + varint(2 * static_cast<std::size_t>(group.rows)) + end;
    }
    return bytes + end;
  }

  std::unique_ptr<detail::ParquetReader> open(int /*descriptor*/, std::int64_t rows,
                                              detail::Int96Unit /*unit*/) override {
    return std::make_unique<Reader>(*this, rows);
  }
  std::unique_ptr<detail::ParquetWriter> create(ArrowSchema* /*schema*/) override { return {}; }

  [[nodiscard]] Node part(const std::vector<int>& leaves, detail::RowRange rows) const {
    std::vector<Node> nodes;
    for (const int leaf : leaves) {
      std::vector<std::int64_t> values;
      for (std::int64_t row = rows.first; row < rows.first + rows.count; ++row) {
        values.push_back((100 * row) + leaf);
      }
      const Node node = column("l", "c" + std::to_string(leaf), values);
      const bool has_null =
          leaf == 0 && null_row >= rows.first && null_row < rows.first + rows.count;
      nodes.push_back(has_null ? node.with_nulls({null_row - rows.first}) : node);
    }
    return table_of(std::move(nodes));
  }

  [[nodiscard]] std::shared_ptr<Source> source() {
    const std::string bytes = footer();
    const auto size = static_cast<std::uint32_t>(bytes.size());
    (std::ofstream(path) << "PAR1" << bytes).write(reinterpret_cast<const char*>(&size), 4)
        << "PAR1";
    return gpuferry::open(path, {.parquet = {std::shared_ptr<void>(), this}});
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder / "t.parquet";
  int columns;
  std::vector<detail::RowGroup> groups;
  bool counts_nulls = true;  ///< It then says that there are none.
  std::int64_t null_row = -1;
  std::int64_t bad_row = std::numeric_limits<std::int64_t>::max();
  Ledger ledger;
  std::atomic<std::int64_t> decoded = 0;
};

TEST_CASE("row groups are decoded once, in lanes, within the budget", "[parquet]") {
  const std::int64_t rows = 60'001;
  TestArray expected(DType::int64, {rows, 7});
  for (std::int64_t index = 0; index < expected.size(); ++index) {
    expected.set(index, static_cast<long double>((index / 7 * 100) + (index % 7)));  // NOLINT
  }
  on_each(targets(), [&](Rig& rig) {
    Imagined file(7, {{50'000}, {0}, {1}, {10'000}});
    Engine engine = rig.engine({.threads = 4, .host_memory = 6 * mib});
    CHECK(holds(engine.download(engine.upload(file.source())), expected));
    CHECK(file.decoded == expected.size());
    CHECK(file.ledger.max_bytes < 3 * static_cast<std::int64_t>(mib));

    const Array scaled =
        engine.normalize(file.source(), {.dtype = DType::float64, .to = Place::device});
    CHECK(engine.stats(scaled.device())[6].max == 1);
    CHECK(file.decoded == 2 * expected.size());
    CHECK(file.ledger.live == 0);
  });
}

TEST_CASE("ranges decode only their row groups, from the start", "[parquet]") {
  Imagined file(3, {{3000}, {0}, {3000}, {3000}});
  const auto dataset = dataset_of(file.source());
  CHECK(dataset->block_starts() == std::vector<std::int64_t>{0, 3000, 6000});
  CHECK(read_ranges(*dataset, 2, {{8999, 1}, {6000, 1}, {6002, 1}, {5999, 2}}) ==
        std::vector<double>{899'902, 600'002, 600'202, 599'902, 600'002});
  file.decoded = 0;
  CHECK(read_ranges(*dataset, 0, {{3000, 3000}}).back() == 599'900);
  CHECK(file.decoded == 3000);
}

TEST_CASE("nulls that the footer does not count are searched for", "[parquet]") {
  Imagined file(2, {{100}, {100}});
  Engine engine({.device = "cpu"});
  file.counts_nulls = false;
  file.null_row = 199;
  CHECK(engine.stats(file.source())[0].missing == 1);
  CHECK(engine.stats(file.source(), {.columns = {"c1"}}).dtype() == DType::int64);
  file.counts_nulls = true;
  CHECK(fails_with(ErrorKind::data, "t.parquet: row 199, column \"c0\": the value is missing",
                   [&] { static_cast<void>(engine.stats(file.source())); }));
}

TEST_CASE("a fault in a row group, or a file that changes, is an error naming it", "[parquet]") {
  on_each(targets(), [&](Rig& rig) {
    Imagined file(2, {{100}, {100}, {100}});
    Engine engine = rig.engine();
    const auto source = file.source();
    const auto read = [&] { static_cast<void>(engine.stats(source)); };
    file.bad_row = 150;
    CHECK(fails_with(ErrorKind::data,
                     "t.parquet: cannot read the column \"c0\" of row group 1: a page is torn. If",
                     read));
    CHECK(file.ledger.live == 0);
    std::ofstream(file.path, std::ios::app) << "more";
    CHECK(fails_with(ErrorKind::io, "t.parquet changed", read));
    std::filesystem::resize_file(file.path, 9);
    CHECK(fails_with(ErrorKind::data, "bytes, found 9", read));
    CHECK(fails_with(ErrorKind::data, "t.parquet is truncated",
                     [&] { static_cast<void>(gpuferry::open(file.path)); }));
    CHECK(holds_nothing(engine));
  });
}

TEST_CASE("the module reads what it has written", "[parquet]") {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder / "t.parquet";
  if (fails_with(ErrorKind::io, "has no Parquet module. Use the Python package",
                 [&] { static_cast<void>(gpuferry::create(path)); })) {
    SKIP("this build has no Parquet module");
  }
  const TestArray table =
      TestArray::random(DType::float32, {20'000, 5}, Layout::rows, {.missing = 0.1});
  on_each(targets(), [&](Rig& rig) {
    Engine engine = rig.engine({.threads = 4, .host_memory = 2 * mib});
    engine.copy(table.view(), gpuferry::create(path));
    const auto source = gpuferry::open(path);
    CHECK(dataset_of(source)->block_starts().size() > 1);
    CHECK(holds(engine.download(engine.upload(source)), table));
  });
}

}  // namespace
}  // namespace gpuferry::testing
