#include <catch2/catch_test_macros.hpp>
#include <cstring>
#include <tuple>

#include "engine/codec/narrowing_tuner.hpp"
#include "tests/support/packable.hpp"
#include "tests/support/scenario.hpp"

namespace gpuferry::testing {
namespace {

TestArray labels(std::int64_t count) {
  TestArray array(DType::int64, {count});
  for (std::int64_t index = 0; index < count; ++index) {
    const std::int64_t value = (index * 7919 % 60'000) - 1'700'000'000'000;
    std::memcpy(&array.bytes()[static_cast<std::size_t>(index) * sizeof value], &value,
                sizeof value);
  }
  return array;
}

TEST_CASE("the smaller of two types is the one that crosses", "[narrowing][sanitize]") {
  const TestArray table = sample_table(5000);
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine(tight_options());
    for (const Form form :
         {Form::pageable, Form::pinned, Form::strided, Form::indexed, Form::serial}) {
      for (const DType dtype : {DType::bfloat16, DType::float64}) {
        CAPTURE(form, name_of(dtype));
        Placed from(rig, form, table);
        RunReport report;
        const DeviceArray result = engine.upload(from.input(), {dtype}, {.report = &report});
        CHECK(same_values(content_of(rig, result), table.converted(dtype)));
        CHECK(report.bytes == table.bytes().size());
        CHECK(report.wire_bytes ==
              (form == Form::pinned ? report.bytes : std::min(report.bytes, result.bytes())));
      }
    }
    Placed pinned(rig, Form::pinned, table);
    RunReport report;
    const DeviceArray result =
        rig.engine({.threads = 12}).upload(pinned.input(), {DType::bfloat16}, {.report = &report});
    CHECK(same_values(content_of(rig, result), table.converted(DType::bfloat16)));
    CHECK(report.wire_bytes == result.bytes());
  });
}

TEST_CASE("the first integer that does not fit is named, whatever the input", "[narrowing]") {
  TestArray table = TestArray::random(DType::int64, {9000, 3}, Layout::rows, {.small = true});
  table.set((7001 * 3) + 2, 32'768);
  table.set(8500 * 3, -40'000);
  on_each(targets(), [&](Rig& rig) {
    Engine engine = rig.engine(tight_options());
    for (const Form form : {Form::pageable, Form::device, Form::indexed, Form::serial}) {
      CAPTURE(form);
      Placed from(rig, form, table);
      CHECK(fails_with(ErrorKind::data, "row 7001, column 2 does not fit int16",
                       [&] { std::ignore = engine.upload(from.input(), {DType::int16}); }));
    }
    // A sink that takes rows in order needs no length, so this input is never spilled.
    Placed from(rig, Form::serial, table);
    Placed to(rig, Form::serial, TestArray(DType::int16, table.shape()));
    CHECK(fails_with(ErrorKind::data, "row 7001, column 2",
                     [&] { engine.copy(from.input(), to.output(), {DType::int16}, {}); }));
  });
}

TEST_CASE("narrowed integers arrive bit for bit", "[narrowing][property]") {
  for_each_scenario(100, Shapes::any, [](Scenario& s) {
    const DType dtype = s.dice.pick({DType::int16, DType::uint32, DType::int64, DType::uint64});
    const Shape shape = s.dice.one_in(2) ? s.shape : Shape{s.dice.between(1, 60'000)};
    const TestArray array = packable(dtype, shape, s.dice.seed(), s.dice.pick(all_textures), false);
    Placed to(s.rig, s.to, TestArray(dtype, shape, s.layout), s.dice.seed());
    Placed from(s.rig, s.dice.pick({Form::pageable, Form::strided, Form::indexed}), array,
                s.dice.seed());
    s.rig.engine(s.options).copy(from.input(), to.output(), {.compress = true}, {});
    CHECK(same_bits(to.content(), array));
  });
}

TEST_CASE("only the slices of small range are narrowed", "[narrowing][sanitize]") {
  TestArray array = labels(200'000);
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine(tight_options());
    const auto wire_bytes = [&](bool compress) {
      RunReport report;
      const DeviceArray result =
          engine.upload(array.view(), {.compress = compress}, {.report = &report});
      CHECK(same_bits(content_of(rig, result), array));
      return report.wire_bytes;
    };
    const long double held = array.get(100'000);
    CHECK(wire_bytes(false) == 1'600'000);
    CHECK(wire_bytes(true) == 400'000);
    array.set(100'000, 1e18);
    CHECK(wire_bytes(true) > 400'000);
    CHECK(wire_bytes(true) < 420'000);
    array.set(100'000, held);
  });
}

TEST_CASE("a long pass narrows integers unasked, if its ring is pinned", "[narrowing]") {
  const TestArray array = labels(1'100'000);
  on_each(gpu_targets(), [&](Rig& rig) {
    RunReport report;
    const Stats stats =
        rig.engine({.chunk = 1'000'000}).stats(array.view(), {}, {.report = &report});
    CHECK(close_to(stats, exact_stats(array)));
    CHECK(report.wire_bytes == report.bytes / 4);
  });
  Rig rig(Target::simulated, {.refuse_pin = true, .refuse_allocate_pinned = true});
  RunReport report;
  CHECK(same_bits(content_of(rig, rig.engine().upload(array.view(), {}, {.report = &report})),
                  array));
  CHECK(report.wire_bytes == report.bytes);
}

TEST_CASE("integers are narrowed only while that is faster", "[narrowing]") {
  detail::NarrowingTuner choice;
  const auto narrowed_of = [&](int windows, double narrowed_rate) {
    int count = 0;
    for (int window = 0; window < windows; ++window) {
      const bool narrows = choice.narrows(1024 * mib);
      choice.record(1024 * mib, narrows, narrows ? narrowed_rate : 50);
      count += narrows ? 1 : 0;
    }
    return count;
  };
  CHECK(narrowed_of(128, 90) == 126);
  CHECK(narrowed_of(128, 30) <= 10);
  CHECK(narrowed_of(128, 90) >= 110);
  CHECK(narrowed_of(1, 20) + narrowed_of(7, 90) == 8);
  CHECK(choice.narrows(10 * mib));
}

}  // namespace
}  // namespace gpuferry::testing
