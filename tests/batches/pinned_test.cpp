#include <catch2/catch_test_macros.hpp>
#include <tuple>

#include "tests/batches/epochs.hpp"

namespace gpuferry::testing {
namespace {

TEST_CASE("a kernel gathers pinned rows in the order that workers gather others",
          "[batches][sanitize]") {
  for_each_scenario(40, Shapes::any, [](Scenario& with) {
    Dice& dice = with.dice;
    const std::int64_t rows = dice.between(2, 3000);
    const TestArray table =
        TestArray::random(dice.pick({DType::uint8, DType::float16, DType::int64}),
                          {rows, dice.pick<std::int64_t>({2, 7, 64})}, Layout::rows,
                          {.seed = dice.seed(), .small = true});
    const TestArray labels = numbered_rows({rows});
    BatchOptions options{.batch_size = dice.between(1, 700),
                         .arrays = {{.input = 0}, {.input = 1}},
                         .shuffle = true,
                         .seed = dice.seed(),
                         .rank = 0,
                         .world_size = dice.pick({1, 2})};
    if (dice.one_in(3)) {
      options.arrays[0] = {.columns = {"1", "0"}, .dtype = DType::float64};
    }
    Engine engine =
        with.rig.engine({.threads = 2, .chunk = dice.pick<std::size_t>({4 * kib, mib})});
    Placed pinned(with.rig, Form::pinned, table);
    Placed beside(with.rig, dice.pick({Form::pinned, Form::pageable, Form::device}), labels);
    const auto epoch_of = [&](std::vector<Input> inputs) {
      return rest_of(engine.batches(std::move(inputs), options).next_epoch());
    };
    const std::vector<Batch> expected = epoch_of({table.view(), labels.view()});
    const std::vector<Batch> got = epoch_of({pinned.input(), beside.input()});
    CHECK(same_bits(joined(with.rig, got), joined(with.rig, expected)));
    CHECK(ids_of(with.rig, got, 1) == ids_of(with.rig, expected, 1));
  });
}

TEST_CASE("a kernel gathers pinned rows with gaps", "[batches]") {
  TestArray table = TestArray::random(DType::float32, {900, 12});
  const HostView odd{table.bytes().data() + 4, DType::float32, {900, 6}, {48, 8}};
  const BatchOptions options{.batch_size = 100, .shuffle = true};
  on_each(gpu_targets(), [&](Rig& rig) {
    for (const int threads : {2, 16}) {
      Engine engine = rig.engine({.threads = threads});
      const std::vector<Batch> expected = rest_of(engine.batches({odd}, options).next_epoch());
      const auto pin = engine.pin(table.view());
      RunReport report;
      const auto got = rest_of(engine.batches({odd}, options, {.report = &report}).next_epoch());
      CHECK(same_bits(joined(rig, got), joined(rig, expected)));
      CHECK(report.path == "pinned");
    }
  });
}

TEST_CASE("a shuffled epoch of pinned rows has no ring, for as long as the pin lasts",
          "[batches]") {
  TestArray table = numbered_rows({5000, 16});
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine({.threads = 2});
    std::optional pin(engine.pin(table.view()));
    RunReport report;
    Batches batches = engine.batches({std::as_const(table).view()},
                                     {.batch_size = 300, .shuffle = true}, {.report = &report});
    CHECK(sorted(next_ids(rig, batches)) == counting(5000));
    CHECK(report.path == "pinned");
    CHECK(report.wire_bytes == table.bytes().size());
    CHECK(engine.memory().host_working_peak == 0);

    Epoch running = batches.next_epoch();
    pin.reset();
    const std::vector<Batch> rest = rest_of(std::move(running));
    CHECK(sorted(ids_of(rig, rest)) == counting(5000));
    CHECK(sorted(next_ids(rig, batches)) == counting(5000));
    CHECK(report.path == "staged");
  });
}

}  // namespace
}  // namespace gpuferry::testing
