#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <set>

#include "tests/batches/epochs.hpp"
#include "tests/support/sources.hpp"

namespace gpuferry::testing {
namespace {

TEST_CASE("the order follows from the seed and the epoch, on any engine", "[batches]") {
  const TestArray table = numbered_rows({5000, 3});
  for (const Form form : {Form::pageable, Form::indexed}) {
    BatchOptions options{.batch_size = 500, .shuffle = true, .seed = 7, .shuffle_rows = 1100};
    std::set<Ids> orders;
    on_each(targets(), [&](Rig& rig) {
      Placed input(rig, form, table);
      for (const int threads : {1, 4}) {
        Engine engine = rig.engine({.threads = threads, .chunk = threads == 1 ? mib : kib});
        for (options.seed = 7; options.seed < 9; ++options.seed) {
          Batches batches = engine.batches({input.input()}, options);
          for (int epoch = 0; epoch < 3; ++epoch) {
            orders.insert(next_ids(rig, batches));
          }
        }
      }
    });
    CHECK(orders.size() == 6);
  }
}

TEST_CASE("memory, a cache and a file that fits a window give one order", "[batches][sanitize]") {
  const TestArray table = numbered_rows({700, 4});
  on_each(targets(), [&](Rig& rig) {
    Engine engine = rig.engine();
    std::set<Ids> orders;
    for (const Form form : {Form::pageable, Form::device, Form::indexed}) {
      Placed input(rig, form, table);
      for (const bool cache : {false, true}) {
        Batches batches =
            engine.batches({input.input()}, {.batch_size = 256, .shuffle = true, .cache = cache});
        orders.insert(next_ids(rig, batches));
        orders.insert(next_ids(rig, batches));
      }
    }
    CHECK(orders.size() == 2);
  });
}

// A checkpoint holds only an epoch and a batch number, so a new version has to agree with the old.
TEST_CASE("the order never changes", "[batches]") {
  Rig rig(Target::cpu);
  Engine engine = rig.engine();
  const TestArray table = numbered_rows({100'000});
  ArraySource file(table);
  const auto start_of = [&](const Input& input) {
    Batches batches = engine.batches(
        {input}, {.batch_size = 5, .shuffle = true, .seed = 42, .shuffle_rows = 10'000});
    batches.set_epoch(3, 100);
    std::vector<Batch> first;
    first.push_back(batches.next_epoch().next().value());
    return ids_of(rig, first);
  };
  CHECK(start_of(table.view()) == Ids{40137, 136, 31628, 37808, 30970});
  CHECK(start_of(file) == Ids{58663, 56313, 20132, 84781, 82847});
}

TEST_CASE("a window mixes rows from all over a file", "[batches]") {
  Rig rig(Target::cpu);
  ArraySource file(numbered_rows({100'000}));
  Batches batches =
      rig.engine().batches({file}, {.batch_size = 500, .shuffle = true, .shuffle_rows = 5000});
  const Ids ids = next_ids(rig, batches);
  CHECK(sorted(ids) == counting(100'000));
  for (std::size_t first = 0; first < ids.size(); first += 500) {
    std::set<std::int64_t> tenths;
    int neighbours = 0;
    for (std::size_t index = first + 1; index < first + 500; ++index) {
      tenths.insert(ids[index] / 10'000);
      neighbours += ids[index] == ids[index - 1] + 1 ? 1 : 0;
    }
    CHECK(tenths.size() == 10);
    CHECK(neighbours < 6);
  }
}

TEST_CASE("ranks get equal shares that cover the rows, and resume anywhere", "[batches]") {
  for_each_scenario(60, Shapes::not_empty, [](Scenario& scenario) {
    Dice& dice = scenario.dice;
    const std::int64_t rows = dice.one_in(4) ? dice.between(1, 6) : dice.between(1, 4000);
    Placed input(scenario.rig, scenario.from, numbered_rows({rows, 2}), dice.seed());
    BatchOptions options{.batch_size = (rows / dice.between(1, 30)) + 1,
                         .shuffle = !dice.one_in(3),
                         .seed = dice.seed(),
                         .shuffle_rows = dice.pick<std::int64_t>({5, 530, 5000}),
                         .world_size = static_cast<int>(dice.between(1, 5)),
                         .drop_last = dice.one_in(2),
                         .cache = dice.one_in(3)};
    CAPTURE(rows, options.batch_size, options.shuffle, options.shuffle_rows, options.world_size,
            options.drop_last, options.cache);
    const std::int64_t ranks = options.world_size;
    const std::int64_t share = options.drop_last
                                   ? rows / ranks / options.batch_size * options.batch_size
                                   : (rows + ranks - 1) / ranks;
    const std::int64_t epoch = dice.between(0, 1000);
    Engine engine = scenario.rig.engine({.threads = 2, .chunk = dice.pick({kib, mib})});
    std::set<std::int64_t> seen;
    for (options.rank = 0; options.rank < ranks; ++options.rank) {
      Batches batches = engine.batches({input.input()}, options);
      REQUIRE(batches.size() == (share + options.batch_size - 1) / options.batch_size);
      const std::int64_t start = dice.between(0, batches.size());
      batches.set_epoch(epoch, start);
      const Ids resumed = next_ids(scenario.rig, batches);
      const Ids following = next_ids(scenario.rig, batches);
      batches.set_epoch(epoch);
      const Ids whole = next_ids(scenario.rig, batches);
      REQUIRE(std::ssize(whole) == share);
      CHECK(std::set(whole.begin(), whole.end()).size() == whole.size());
      CHECK(resumed ==
            Ids(whole.begin() + std::min(share, start * options.batch_size), whole.end()));
      CHECK(following == next_ids(scenario.rig, batches));
      seen.insert(whole.begin(), whole.end());
    }
    CHECK(std::ssize(seen) == (options.drop_last ? share * ranks : rows));
  });
}

TEST_CASE("without even each row goes to one rank, and any rank's state resumes all", "[batches]") {
  for_each_scenario(60, Shapes::not_empty, [](Scenario& scenario) {
    Dice& dice = scenario.dice;
    const std::int64_t ranks = dice.between(2, 5);
    const std::int64_t batch_size = dice.between(1, 300);
    // Some ranks then have a batch more than others, and some may have none.
    const std::int64_t rows = (ranks * batch_size * dice.between(0, 4)) + dice.between(1, ranks);
    Placed input(scenario.rig, scenario.from, numbered_rows({rows, 2}), dice.seed());
    BatchOptions options{.batch_size = batch_size,
                         .shuffle = !dice.one_in(3),
                         .shuffle_rows = dice.pick<std::int64_t>({5, 530, 5000}),
                         .world_size = static_cast<int>(ranks),
                         .cache = dice.one_in(3),
                         .even = false};
    CAPTURE(rows, ranks, batch_size, options.shuffle, options.shuffle_rows, options.cache);
    Engine engine = scenario.rig.engine({.threads = 2});
    Batches first = engine.batches({input.input()}, options);
    Epoch epoch = first.next_epoch();
    const std::int64_t taken = dice.one_in(2) ? first.size() : dice.between(0, first.size());
    for (std::int64_t batch = 0; batch < taken; ++batch) {
      REQUIRE(epoch.next());
    }
    Ids all;
    for (options.rank = 0; options.rank < ranks; ++options.rank) {
      Batches batches = engine.batches({input.input()}, options);
      const Ids own = next_ids(scenario.rig, batches);
      CHECK(batches.size() == (std::ssize(own) + batch_size - 1) / batch_size);
      CHECK(std::abs((std::ssize(own) * ranks) - rows) < ranks);
      batches.load_state_dict(first.state_dict());
      CHECK(next_ids(scenario.rig, batches) ==
            Ids(own.begin() + std::min(std::ssize(own), taken * batch_size), own.end()));
      all.insert(all.end(), own.begin(), own.end());
    }
    CHECK(sorted(all) == counting(rows));
  });
}

TEST_CASE("only the rank's rows are read, once, and not those that are skipped", "[batches]") {
  const TestArray table = numbered_rows({12'000, 2});
  on_each(targets(), [&](Rig& rig) {
    Engine engine = rig.engine(tight_options());
    const auto rows_read = [&](bool shuffle, bool cache, std::int64_t start, int epochs) {
      ArraySource file(table);
      Batches batches = engine.batches({file}, {.batch_size = 100,
                                                .arrays = {{.columns = {"0"}}, {.columns = {"1"}}},
                                                .shuffle = shuffle,
                                                .shuffle_rows = 1000,
                                                .rank = 1,
                                                .world_size = 3,
                                                .cache = cache});
      batches.set_epoch(0, start);
      for (int epoch = 0; epoch < epochs; ++epoch) {
        (void)rest_of(batches.next_epoch());
      }
      return file.bytes_read() / 8;
    };
    CHECK(rows_read(false, false, 0, 2) == 8000);
    CHECK(rows_read(true, false, 0, 2) == 8000);
    CHECK(rows_read(false, false, 25, 1) == 1500);
    CHECK(rows_read(true, false, 25, 1) == 2000);
    CHECK(rows_read(false, true, 0, 3) == 4000);
    CHECK(rows_read(true, true, 25, 3) == 4000);
  });
}

}  // namespace
}  // namespace gpuferry::testing
