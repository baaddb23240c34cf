#include <catch2/catch_test_macros.hpp>
#include <tuple>

#include "tests/batches/epochs.hpp"

namespace gpuferry::testing {
namespace {

TEST_CASE("batches of a smaller type cross the link in that type", "[batches][sanitize]") {
  const TestArray table = numbered_rows({6000, 5}, DType::float64);
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine({.threads = 3, .chunk = 16 * kib});
    for (const Form form : {Form::pageable, Form::strided, Form::indexed}) {
      for (const bool shuffle : {false, true}) {
        CAPTURE(form, shuffle);
        Placed from(rig, form, table);
        BatchOptions options{.batch_size = 256, .shuffle = shuffle, .rank = 1, .world_size = 2};
        const Ids wide = ids_of(rig, rest_of(engine.batches({from.input()}, options).next_epoch()));

        options.arrays = {{.dtype = DType::float32}};
        RunReport report;
        const std::vector<Batch> epoch =
            rest_of(engine.batches({from.input()}, options, {.report = &report}).next_epoch());
        CHECK(same_bits(joined(rig, epoch), rows_of(table, wide).converted(DType::float32)));
        CHECK(report.bytes == table.bytes().size() / 2);
        CHECK(report.wire_bytes == report.bytes / 2);
      }
    }
  });
}

TEST_CASE("a value that is too large for the smaller type ends the epoch at its batch",
          "[batches]") {
  TestArray table = numbered_rows({3000, 4}, DType::int64);
  table.set((1234 * 4) + 2, 40'000);
  table.set(2500 * 4, -40'000);
  on_each(targets(), [&](Rig& rig) {
    Engine engine = rig.engine({.threads = 3, .chunk = 8 * kib});
    for (const bool cache : {false, true}) {
      const BatchOptions options{
          .batch_size = 100, .arrays = {{.dtype = DType::int16}}, .cache = cache};
      Batches batches = engine.batches({table.view()}, options);
      for (int round = 0; round < 2; ++round) {
        Epoch epoch = batches.next_epoch();
        for (int batch = 0; batch < 12; ++batch) {
          REQUIRE(epoch.next().has_value());
        }
        CHECK(fails_with(ErrorKind::data, "row 1234, column 2 does not fit int16",
                         [&] { std::ignore = epoch.next(); }));
      }
    }
    const BatchOptions others{.batch_size = 100,
                              .arrays = {{.columns = {"1", "3"}, .dtype = DType::int16}}};
    CHECK(ids_of(rig, rest_of(engine.batches({table.view()}, others).next_epoch())) ==
          counting(3000));

    TestArray once = table;
    once.set(2500 * 4, 0);
    const BatchOptions shuffled{
        .batch_size = 100, .arrays = {{.dtype = DType::int16}}, .shuffle = true};
    CHECK(fails_with(ErrorKind::data, "row 1234, column 2 does not fit int16", [&] {
      std::ignore = rest_of(engine.batches({once.view()}, shuffled).next_epoch());
    }));
  });
}

TEST_CASE("batches in order narrow integers of small range", "[batches][sanitize]") {
  const TestArray table = numbered_rows({40'000, 32}, DType::int64);
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine({.threads = 3, .chunk = mib});
    RunReport report;
    Batches batches = engine.batches({table.view()}, {.batch_size = 1000}, {.report = &report});
    batches.set_epoch(0, 3);
    const Ids all = counting(40'000);
    CHECK(same_bits(joined(rig, rest_of(batches.next_epoch())),
                    rows_of(table, Ids(all.begin() + 3000, all.end()))));
    CHECK(report.wire_bytes <= report.bytes / 4);
  });
}

TEST_CASE("so do shuffled batches, of any array", "[batches][sanitize]") {
  const TestArray table = numbered_rows({40'000, 32}, DType::int64);
  on_each(gpu_targets(), [&](Rig& rig) {
    for (const Form form : {Form::pageable, Form::strided, Form::indexed}) {
      CAPTURE(form);
      Engine engine = rig.engine({.threads = 3, .chunk = mib});
      Placed from(rig, form, table);
      RunReport report;
      const BatchOptions options{.batch_size = 1000, .shuffle = true};
      const std::vector<Batch> epoch =
          rest_of(engine.batches({from.input()}, options, {.report = &report}).next_epoch());
      const Ids ids = ids_of(rig, epoch);
      CHECK(sorted(ids) == counting(40'000));
      CHECK(same_bits(joined(rig, epoch), rows_of(table, ids)));
      CHECK(report.wire_bytes <= report.bytes / 4);
    }
  });
}

}  // namespace
}  // namespace gpuferry::testing
