#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <tuple>

#include "gpuferry/split_fit.hpp"
#include "tests/support/archives.hpp"
#include "tests/support/scenario.hpp"
#include "tests/support/text_outcome.hpp"
#include "tests/text/tables.hpp"

namespace gpuferry::testing {
namespace {

/// A table as programs export it. With `oddities`, about one row in so many is of a kind that
/// kernels leave to the host.
class ExportedTable {
 public:
  enum class Kind : std::uint8_t { small, wide, money, digits, gaps, word, prose };

  explicit ExportedTable(Dice& dice)
      : dice_(dice),
        delimiter_(dice.pick({',', ';', '\t', '|'})),
        line_end_(dice.pick({"\n", "\r\n", "\r"})),
        has_commas_(delimiter_ == ';' && dice.one_in(2)),
        kinds_{Kind::small} {
    const bool has_floats = !dice.one_in(4);
    for (std::int64_t left = dice.between(1, dice.one_in(8) ? 60 : 7); left > 0; --left) {
      kinds_.push_back(has_floats ? dice.pick({Kind::small, Kind::money, Kind::digits, Kind::gaps,
                                               Kind::word, Kind::prose})
                                  : dice.pick({Kind::small, Kind::wide, Kind::word, Kind::prose}));
    }
  }

  [[nodiscard]] TextOptions options() const {
    return {.delimiter = delimiter_,
            .decimal = has_commas_ ? ',' : '.',
            .header = true,
            .na = {"?", "-999"}};
  }

  [[nodiscard]] std::string text(std::size_t bytes, std::uint64_t oddities) {
    std::string text;
    for (std::size_t column = 0; column < kinds_.size(); ++column) {
      text += fmt::format("{}c{}", std::string(column == 0 ? 0 : 1, delimiter_), column);
    }
    for (int row = 0; text.size() < bytes || row < 20; ++row) {
      text += line_end_;
      const bool is_odd = oddities != 0 && row >= 20 && dice_.one_in(oddities);
      text += is_odd ? odd_start() : cell(kinds_[0]);
      for (const Kind kind : std::span(kinds_).subspan(1)) {
        text += delimiter_ + cell(kind);
      }
    }
    return text + (dice_.one_in(2) ? line_end_ : "");
  }

 private:
  [[nodiscard]] std::string odd_start() {
    if (dice_.one_in(12)) {
      return dice_.pick<std::string>({"oops", "\"open", "007", "", "1e0", "1" + line_end_});
    }
    return dice_.pick<std::string>({line_end_ + "1", "1'000",
                                    fmt::format("# 1{}\"{}2", delimiter_, line_end_),
                                    fmt::format("#{0}1e0{0}{1}3", delimiter_, line_end_),
                                    std::string(70, ' ') + "4", "\"5\" "});
  }

  [[nodiscard]] std::string cell(Kind kind) {
    std::string text;
    switch (kind) {
      case Kind::small:
        return fmt::format(fmt::runtime(dice_.pick({"{}", "{}", "{:+}", " {} ", "\"{}\""})),
                           dice_.between(-99, 9999));
      case Kind::wide:
        return fmt::format("{}", static_cast<std::int64_t>(dice_.seed()));
      case Kind::gaps:
        return dice_.pick({"", "NA", "null", "NaN", "?", "-999", "3", "12"});
      case Kind::word:
        return dice_.pick({"red", "green", "5'11\"", "\"x\"", "é"});
      case Kind::prose:
        for (std::int64_t left = dice_.between(1, dice_.one_in(30) ? 3000 : 8); left > 0; --left) {
          text += dice_.pick<std::string>({"word ", "\"\"", "\n", "\r\n", {delimiter_}, "1"});
        }
        return "\"w" + text + '"';
      case Kind::money:
        text = fmt::format("{:.2f}", static_cast<double>(dice_.between(-9'000, 90'000)) / 100);
        break;
      case Kind::digits:
        text = fmt::format("{:.16e}",
                           std::ldexp(static_cast<double>(dice_.between(-(1LL << 53), 1LL << 53)),
                                      static_cast<int>(dice_.between(-120, 20))));
    }
    std::ranges::replace(text, '.', has_commas_ ? ',' : '.');
    return text;
  }

  Dice& dice_;
  char delimiter_;
  std::string line_end_;
  bool has_commas_;
  std::vector<Kind> kinds_;
};

/// Budgets that keep the records on the GPU or do not, and chunks that end anywhere in a row.
EngineOptions draw_gpu_options(Dice& dice) {
  return {.threads = dice.pick({1, 3}),
          .chunk = dice.pick<std::size_t>({700, 4 * kib, 20 * kib, mib}),
          .host_memory = dice.pick<std::size_t>({256 * kib, 64 * mib}),
          .device_memory = dice.pick<std::size_t>({300 * kib, 512 * kib, 64 * mib})};
}

/// One file in `compressed` has gzip.
TextFiles draw_files(Dice& dice, const TemporaryFolder& folder, std::uint64_t oddities,
                     std::uint64_t compressed = 8) {
  ExportedTable table(dice);
  TextFiles files{.options = table.options(),
                  .sizes = {.block = dice.pick({300, 1000, 4096}), .sample = 1, .min_for_gpu = 0}};
  for (std::int64_t left = dice.pick({1, 1, 3}); left > 0; --left) {
    const std::string text = table.text(dice.pick<std::size_t>({100, 9000, 40'000}), oddities);
    files.paths.push_back(write_file(folder / fmt::format("{}.csv", left),
                                     dice.one_in(compressed) ? gzip_bytes(text) : text));
  }
  return files;
}

void for_each_seed(const std::function<void(Rig&, Dice&)>& test) {
  for (const Target target : gpu_targets()) {
    for (std::uint64_t seed = 0; seed < (sanitized || target == Target::cuda ? 12U : 60U); ++seed) {
      CAPTURE(target, seed);
      Rig rig(target, {.seed = seed});
      Dice dice(seed);
      test(rig, dice);
    }
  }
}

std::string outcome_of_job(Engine& engine, const TextFiles& files, std::uint64_t job,
                           RunReport* report = nullptr) {
  Dice dice(job);
  if (dice.one_in(2)) {
    return download_outcome(
        engine, files, {.dtype = dice.one_in(3) ? std::optional(DType::float32) : std::nullopt},
        report);
  }
  return batches_outcome(engine, files,
                         {.batch_size = 64,
                          .shuffle = !dice.one_in(3),
                          .seed = job,
                          .shuffle_rows = 128,
                          .rank = 0,
                          .world_size = dice.pick({1, 3})},
                         report);
}

TEST_CASE("kernels parse what programs export, to the CPU's bits", "[text][sanitize]") {
  Engine cpu({.device = "cpu"});
  for_each_seed([&](Rig& rig, Dice& dice) {
    const TemporaryFolder folder;
    const TextFiles files = draw_files(dice, folder, 0);
    EngineOptions options = draw_gpu_options(dice);
    options.device_memory = 64 * mib;
    Engine engine = rig.engine(options);
    const std::uint64_t job = dice.seed();
    RunReport report;
    const std::string outcome = outcome_of_job(engine, files, job, &report);
    CHECK(Verdict{difference_of(outcome, outcome_of_job(cpu, files, job))});
    CHECK(report.gpu_blocks > 0);
    CHECK(report.host_blocks <= report.gpu_blocks / 4);
    CHECK(holds_nothing(engine));
  });
}

TEST_CASE("what kernels are unsure of has the CPU's values, notes and errors", "[text][sanitize]") {
  Engine cpu({.device = "cpu"});
  for_each_seed([&](Rig& rig, Dice& dice) {
    const TemporaryFolder folder;
    const TextFiles files = draw_files(dice, folder, dice.pick({20U, 200U}));
    Engine engine = rig.engine(draw_gpu_options(dice));
    const std::uint64_t job = dice.seed();
    CHECK(Verdict{
        difference_of(outcome_of_job(engine, files, job), outcome_of_job(cpu, files, job))});
    CHECK(holds_nothing(engine));
  });
}

TEST_CASE("text that is parsed as it arrives has the CPU's values, notes and errors",
          "[text][sanitize]") {
  Engine cpu({.device = "cpu"});
  int streamed = 0;
  for_each_seed([&](Rig& rig, Dice& dice) {
    const TemporaryFolder folder;
    const TextFiles files = draw_files(dice, folder, dice.pick({0U, 20U, 200U}), 1);
    const EngineOptions options = draw_gpu_options(dice);
    Engine engine = rig.engine(options);
    RunReport report;
    const std::string outcome = stream_outcome(engine, files, &report);
    CHECK(Verdict{difference_of(outcome, stream_outcome(cpu, files))});
    CHECK(holds_nothing(engine));
    CHECK(engine.memory().host_working_peak <= options.host_memory);
    CHECK(report.peak_device_bytes <= options.device_memory);
    // Only text that was stored has an index of its blocks.
    streamed += report.gpu_blocks > 0 && outcome.find("blocks at") == std::string::npos ? 1 : 0;
  });
  CHECK(streamed > 2);
}

TEST_CASE("every public table gives a GPU the CPU's bits, or its error", "[text]") {
  int tables = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(test_data(""))) {
    const std::filesystem::path& path = entry.path();
    if (path.extension() == ".csv" || path.extension() == ".tsv" || path.extension() == ".txt") {
      CAPTURE(path);
      check_on_gpus(path);
      check_on_gpus(path, {}, {.block = 1000, .sample = 1});
      ++tables;
    }
  }
  CHECK(tables > 10);
}

/// Of 640 KB, whose records take 1.28 MB.
struct PlainTable {
  explicit PlainTable(std::string_view middle = "") {
    std::string text = "a,b,c,d\n";
    for (int row = 0; row < 40'000; ++row) {
      text += fmt::format("{}{}.5,{},{}.25,-{}\n", row == 20'000 ? middle : "", 10 + (row % 89),
                          10 + (row % 7), row % 10, row % 3);
    }
    bytes = text.size();
    files.paths = {write_file(folder / "t.csv", text)};
  }

  TemporaryFolder folder;
  TextFiles files{.sizes = {.block = 8 * kib}};
  std::size_t bytes = 0;
};

TEST_CASE("text crosses once where it or its records fit the budget, and else for each pass",
          "[text]") {
  const PlainTable table;
  const NormalizeOptions zscore{.method = Method::zscore, .to = Place::device};
  const TestArray values = content_of(Engine({.device = "cpu"}).download(table.files.open()));
  on_each(gpu_targets(), [&](Rig& rig) {
    for (const auto& [budget, path, crossings] :
         {std::tuple(64 * mib, "decoded", 1U), std::tuple(mib, "decoded", 1U),
          std::tuple(640 * kib, "two-pass", 3U)}) {
      Engine engine = rig.engine({.host_memory = mib, .device_memory = budget});
      RunReport report;
      CHECK(close_to(
          content_of(rig, engine.normalize(table.files.open(), zscore, {.report = &report})),
          exact_normalized(values, zscore)));
      CHECK(report.path == path);
      CHECK(report.wire_bytes / (table.bytes - 100) == crossings);
      CHECK((report.gpu_blocks > 70 && report.host_blocks == 0));
      CHECK(report.peak_device_bytes <= budget);
      CHECK(engine.memory().host_working_peak <= mib);
      CHECK(holds_nothing(engine));
    }
  });
}

TEST_CASE("a result in the column layout is parsed by kernels too", "[text]") {
  const PlainTable table;
  const TransferOptions by_columns{.layout = Layout::columns};
  const NormalizeOptions zscore{.method = Method::zscore, .layout = Layout::columns};
  const TestArray values =
      content_of(Engine({.device = "cpu"}).download(table.files.open(), by_columns));
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine({.chunk = 100 * kib});
    RunReport report;
    const DeviceArray uploaded = engine.upload(table.files.open(), by_columns, {.report = &report});
    CHECK(same_bits(content_of(rig, uploaded), values));
    CHECK(report.wire_bytes < table.bytes + (20 * kib));
    CHECK(close_to(content_of(rig, engine.normalize(table.files.open(), zscore)),
                   exact_normalized(values, zscore)));
  });
}

TEST_CASE("a user's step gets the rows in order, in chunks of any size", "[text]") {
  const PlainTable table;
  const TestArray values = content_of(Engine({.device = "cpu"}).download(table.files.open()));
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine();
    const auto copy = [&device = rig.device()](Chunk chunk, Stream stream) {
      device.copy(chunk.out(), chunk.in(), static_cast<std::size_t>(chunk.size()) * sizeof(double),
                  detail::Direction::on_device, stream);
    };
    RunReport report;
    const Array result =
        engine.map_chunks(table.files.open(), copy, {.chunk_rows = 777}, {.report = &report});
    CHECK(same_bits(content_of(rig, result), values));
    CHECK(report.gpu_blocks > 70);
    std::ignore =
        engine.map_chunks(table.files.open(), copy, {.chunk_rows = 200}, {.report = &report});
    CHECK((report.gpu_blocks == 0 && report.host_blocks > 70));
  });
}

TEST_CASE("a few cores send a large text from its mapping, but not for a loader", "[text]") {
  const TemporaryFolder folder;
  const std::string row = "1.5,\"" + repeated("text, \n", 500) + "\",-2\n";
  const auto path =
      write_file(folder / "t.csv", "a,b,c\n" + repeated(row, sanitized ? 300 : 30'000));
  on_each(gpu_targets(), [&](Rig& rig) {
    if (rig.is_simulated()) {
      std::ignore = rig.engine({.threads = 1}).batches({open(path)}, {.batch_size = 100});
      CHECK(rig.simulated().counters().peak_pinned_bytes <= 32 * mib);
    }
    RunReport report;
    const Stats stats = rig.engine({.threads = 1}).stats(open(path), {}, {.report = &report});
    CHECK((stats.rows() == (sanitized ? 300 : 30'000) && stats[0].mean == 1.5 &&
           stats[1].mean == -2));
    CHECK(report.host_blocks == 0);
    if (rig.is_simulated() && !sanitized) {
      CHECK(rig.simulated().counters().peak_pinned_bytes > 32 * mib);
    }
  });
}

TEST_CASE("a file that changes after a GPU has surveyed it is an error", "[text]") {
  on_each(gpu_targets(), [&](Rig& rig) {
    const PlainTable table;
    Engine engine = rig.engine();
    Batches batches = engine.batches({table.files.open()}, {.batch_size = 100});
    std::filesystem::resize_file(table.files.paths[0], table.bytes / 2);
    CHECK(fails_with(ErrorKind::data, "truncated", [&] {
      for (Epoch epoch = batches.next_epoch(); epoch.next();) {
      }
    }));
  });
}

TEST_CASE("only the blocks that kernels are unsure of go to the host", "[text]") {
  const PlainTable table("# a comment\n");
  const TestArray values = content_of(Engine({.device = "cpu"}).download(table.files.open()));
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine();
    RunReport report;
    CHECK(same_bits(content_of(rig, engine.upload(table.files.open(), {}, {.report = &report})),
                    values));
    CHECK(report.host_blocks == 1);
    CHECK(report.wire_bytes < table.bytes + (20 * kib));
    CHECK(same_bits(content_of(rig, rig.engine({.device_memory = mib}).upload(table.files.open())),
                    values));
    const NormalizeOptions robust{.method = Method::robust, .dtype = DType::float32};
    CHECK(same_bits(content_of(rig, engine.normalize(table.files.open(), robust)),
                    content_of(rig, engine.normalize(values.view(), robust))));
    CHECK(close_to(engine.stats(table.files.open(), {.per = Per::array}),
                   exact_stats(values, Per::array)));
  });
}

TEST_CASE("a pipe feeds kernels once it has been stored, and a small file stays on the host",
          "[text]") {
  const PlainTable table;
  const TestArray values = content_of(Engine({.device = "cpu"}).download(table.files.open()));
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine();
    RunReport report;
    const FedPipe pipe(read_file(table.files.paths[0]));
    CHECK(same_bits(content_of(rig, engine.upload(open(pipe.path()), {}, {.report = &report})),
                    values));
    CHECK(report.gpu_blocks > 0);
    std::ignore = engine.upload(open(write_file(table.folder / "small.csv", "a\n1.5\n")), {},
                                {.report = &report});
    CHECK((report.gpu_blocks == 0 && report.path == "staged"));
  });
}

TEST_CASE("kernels parse a pipe as it arrives, and leave the host what they are unsure of",
          "[text][sanitize]") {
  Engine cpu({.device = "cpu"});
  // A comment, rows with no value, a code, an integer that would round, a long row and a fault.
  for (const auto& [middle, is_sound] : std::vector<std::pair<std::string, bool>>{
           {"", true},
           {"# a \"comment\n", true},
           {repeated(",,,\n", 3000), true},
           {"1.5,007,1,1\n", false},
           {"1.5,9007199254740993,1,1\n", false},
           {"1.5,2,3,4" + std::string(30'000, ' ') + "\n", true},
           {"first,1,2,3\n" + repeated("1,later,2,3\n", 5000) + "\"", false}}) {
    CAPTURE(middle.substr(0, 30));
    const PlainTable table(middle);
    const std::string text = read_file(table.files.paths[0]);
    const auto outcome = [&](Engine& engine, RunReport* report) {
      const FedPipe pipe(text);
      const TextFiles files{{pipe.path()}, {}, {.block = 8 * kib, .min_for_gpu = 0}};
      std::string all = stream_outcome(engine, files, report);
      for (std::size_t at = 0; (at = all.find(pipe.path())) != std::string::npos;) {
        all.erase(at, pipe.path().size());
      }
      return all;
    };
    const std::string expected = outcome(cpu, nullptr);
    CHECK(expected.starts_with("error") != is_sound);
    on_each(gpu_targets(), [&](Rig& rig) {
      Engine engine = rig.engine({.threads = 3, .chunk = 100 * kib});
      RunReport report;
      CHECK(Verdict{difference_of(outcome(engine, &report), expected)});
      if (is_sound) {
        CHECK((report.path == "decoded" && report.gpu_blocks > 70));
        CHECK((report.host_blocks == 0) == middle.empty());
      }
      CHECK(holds_nothing(engine));
    });
  }
}

TEST_CASE("an epoch over text that a GPU parses goes on from its state", "[text]") {
  const PlainTable table("# a comment\n");
  Engine cpu({.device = "cpu"});
  const auto rest_of = [](Engine& engine, Epoch epoch) {
    std::vector<TestArray> rest;
    while (const std::optional<std::vector<DeviceArray>> batch = epoch.next()) {
      rest.push_back(content_of(engine.download(batch->front())));
    }
    return rest;
  };
  for (const bool shuffle : {false, true}) {
    const BatchOptions options{
        .batch_size = 900, .shuffle = shuffle, .shuffle_rows = 4000, .rank = 1, .world_size = 2};
    Batches whole = cpu.batches({table.files.open()}, options);
    whole.set_epoch(3);
    const std::vector<TestArray> expected = rest_of(cpu, whole.next_epoch());
    on_each(gpu_targets(), [&](Rig& rig) {
      constexpr std::size_t taken = 7;
      Engine engine = rig.engine();
      Batches stopped = engine.batches({table.files.open()}, options);
      stopped.set_epoch(3);
      Epoch begun = stopped.next_epoch();
      for (std::size_t batch = 0; batch < taken; ++batch) {
        REQUIRE(begun.next());
      }
      RunReport report;
      Batches resumed = engine.batches({table.files.open()}, options, {.report = &report});
      resumed.load_state_dict(stopped.state_dict());
      const std::vector<TestArray> rest = rest_of(engine, resumed.next_epoch());
      REQUIRE(rest.size() == expected.size() - taken);
      for (std::size_t batch = 0; batch < rest.size(); ++batch) {
        CHECK(same_bits(rest[batch], expected[taken + batch]));
      }
      CHECK((report.gpu_blocks > 20 && report.host_blocks <= 1));
    });
  }
}

TEST_CASE("kernels parse a part whose columns are counted in their own types", "[text]") {
  const TemporaryFolder folder;
  std::string text = "id,x\n";
  for (std::int64_t row = 0; row < 20'000; ++row) {
    text += fmt::format("{},{}.5\n", (std::int64_t{1} << 60U) + (row * row % 9973), row % 101);
  }
  const auto path = write_file(folder / "t.csv", text);
  const ScalerOptions robust{.method = Method::robust};
  Engine cpu({.device = "cpu"});
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine();
    SplitFit fit(cpu.stats(open(path)), robust);
    int rounds = 0;
    for (; const auto query = fit.query(); ++rounds) {
      RunReport report;
      fit.narrow(SplitFit::count(engine, *query, open(path), {.report = &report}));
      CHECK((report.gpu_blocks > 0 && report.host_blocks == 0));
    }
    CHECK(rounds >= 2);
    Scaler expected(robust);
    cpu.fit(expected, open(path));
    CHECK(same_bits(content_of(rig, cpu.transform(fit.scaler(), open(path))),
                    content_of(rig, cpu.transform(expected, open(path)))));
  });
}

TEST_CASE("several GPUs parse their own chunks, and throw the first fault", "[text]") {
  Engine cpu({.device = "cpu"});
  const PlainTable sound("\n");
  const PlainTable faulty("first,1,2,3\n" + repeated("1,later,2,3\n", 5000));
  const TestArray values = content_of(cpu.download(sound.files.open()));
  const NormalizeOptions zscore{.method = Method::zscore};
  for (const Target target : gpu_targets()) {
    Rig rig(target, {.gpus = 3, .slowness = {7, 1, 2}});
    Engine engine =
        rig.engine({.device = rig.is_simulated() ? "cuda:all" : "cuda:0,0", .chunk = 50 * kib});
    RunReport report;
    CHECK(
        close_to(content_of(rig, engine.normalize(sound.files.open(), zscore, {.report = &report})),
                 exact_normalized(values, zscore)));
    CHECK((report.device.size() > 6 && report.gpu_blocks > 70 && report.host_blocks == 1));
    CHECK(report.wire_bytes < (2 * values.size() * 4U) + (3 * sound.bytes));
    CHECK(fails_with(ErrorKind::data, "line 20002, column \"a\"",
                     [&] { std::ignore = engine.stats(faulty.files.open()); }));
    CHECK(holds_nothing(engine));
  }
}

TEST_CASE("the device auto takes an open GPU for much text", "[text]") {
  const TemporaryFolder folder;
  const std::string row = "1.5," + std::string(1000, 'x') + "\n";
  const auto large = write_file(folder / "large.csv", "a,b\n" + repeated(row, 9000));
  const auto small = write_file(folder / "small.csv", "a,b\n" + repeated(row, 900));
  for (const bool is_open : {false, true}) {
    Rig rig(Target::simulated, {.contexts_exist = is_open});
    Engine engine = rig.engine({.device = "auto"});
    RunReport report;
    CHECK(engine.stats(open(small), {}, {.report = &report}).rows() == 900);
    CHECK(report.device == "cpu");
    CHECK(engine.stats(open(large), {}, {.report = &report})[0].sum == 13'500);
    CHECK(report.device == (is_open ? "cuda:0" : "cpu"));
  }
}

}  // namespace
}  // namespace gpuferry::testing
