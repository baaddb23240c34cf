#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <deque>
#include <tuple>

#include "gpuferry/gpuferry.hpp"
#include "tests/support/frameworks.hpp"

namespace gpuferry::testing {
namespace {

constexpr std::array host_forms{Form::pageable, Form::pinned, Form::partly_pinned, Form::strided};
constexpr std::array device_forms{Form::device, Form::device, Form::device_strided};

/// Arrays of mixed types and sizes, each with a place on the host, one on the device and a second
/// on the host. Some floats change their type on each leg.
struct MixedArrays {
  explicit MixedArrays(Scenario& with) {
    Dice& dice = with.dice;
    const auto retyped = [&dice](const TestArray& array) {
      const bool converts = is_float(array.dtype()) && dice.one_in(3);
      return array.converted(converts ? dice.pick(float_dtypes) : array.dtype());
    };
    const auto blank = [](const TestArray& like) { return TestArray(like.dtype(), like.shape()); };
    for (std::int64_t left = dice.between(0, 7); left > 0; --left) {
      const Shape shape = dice.pick<Shape>({{}, {0}, {1}, {7}, {33, 5}, {3, 4, 5}, {700, 9}});
      const TestArray sent = TestArray::random(dice.pick(all_dtypes), shape, Layout::rows,
                                               {.seed = dice.seed(), .small = true});
      on_device.push_back(retyped(sent));
      returned.push_back(retyped(on_device.back()));
      views.push_back(
          sources.emplace_back(with.rig, dice.pick(host_forms), sent, dice.seed()).host_view());
      Placed& middle = middles.emplace_back(with.rig, dice.pick(device_forms),
                                            blank(on_device.back()), dice.seed());
      Placed& end =
          ends.emplace_back(with.rig, dice.pick(host_forms), blank(returned.back()), dice.seed());
      device_outputs.push_back(middle.output());
      device_inputs.push_back(middle.input());
      host_outputs.push_back(end.output());
    }
  }

  std::deque<Placed> sources, middles, ends;
  std::vector<TestArray> on_device, returned;
  std::vector<HostView> views;
  std::vector<Input> device_inputs;
  std::vector<Output> device_outputs, host_outputs;
};

std::vector<Input> inputs_of(std::span<const HostView> views) {
  return {views.begin(), views.end()};
}

TEST_CASE("many arrays go into the caller's own and back, in any form", "[many][sanitize]") {
  for_each_scenario(60, Shapes::any, [](Scenario& with) {
    Engine engine = with.engine_for_own_shapes();
    MixedArrays arrays(with);
    engine.upload_many(inputs_of(arrays.views), arrays.device_outputs, {},
                       {.non_blocking = with.dice.one_in(2)});
    engine.download_many(arrays.device_inputs, arrays.host_outputs, {});
    const std::vector<HostArray> fresh = engine.download_many(arrays.device_inputs);
    REQUIRE(fresh.size() == arrays.views.size());
    for (std::size_t index = 0; index < fresh.size(); ++index) {
      CAPTURE(index);
      CHECK(same_bits(arrays.middles[index].content(), arrays.on_device[index]));
      CHECK(same_bits(arrays.ends[index].content(), arrays.returned[index]));
      CHECK(same_bits(content_of(fresh[index]), arrays.on_device[index]));
    }
  });
}

TEST_CASE("a type for many arrays converts only their floats", "[many]") {
  const TestArray floats = sample_table(GENERATE(10, 40'000));
  const TestArray ids = TestArray::of(DType::int64, {2}, {16'777'217, -1});
  on_each(targets(), [&](Rig& rig) {
    Engine engine = rig.engine({.threads = 3});
    const std::array views{floats.view(), ids.view()};
    const std::vector<DeviceArray> up = engine.upload_many(views, {.dtype = DType::bfloat16}, {});
    const std::vector<Input> inputs(up.begin(), up.end());
    const std::vector<HostArray> down = engine.download_many(inputs, {.dtype = DType::float64});
    CHECK(same_bits(content_of(down.at(0)),
                    floats.converted(DType::bfloat16).converted(DType::float64)));
    CHECK(same_bits(content_of(down.at(1)), ids));
  });
}

TEST_CASE("a large array that is listed twice crosses once, either way", "[many][sanitize]") {
  const TestArray table = sample_table(40'000);
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine({.threads = 3});
    RunReport report;
    const std::array views{table.view(), table.view()};
    const std::vector<DeviceArray> up = engine.upload_many(views, {.report = &report});
    CHECK(report.wire_bytes == table.bytes().size());
    CHECK(up.at(0).data() != up.at(1).data());
    const std::array inputs{Input(up.at(1)), Input(up.at(1))};
    const std::vector<HostArray> down = engine.download_many(inputs, {}, {.report = &report});
    CHECK(report.wire_bytes == table.bytes().size());
    CHECK(same_bits(content_of(down.at(0)), table));
    CHECK(same_bits(content_of(down.at(1)), table));
  });
}

TEST_CASE("bad outputs of many arrays are listed before any is written", "[many]") {
  on_each(targets(), [](Rig& rig) {
    Engine engine = rig.engine();
    const TestArray values = sample_table(10);
    const TestArray zeros(values.dtype(), {30, 8});
    const DeviceArray block = engine.upload(zeros.view());
    const std::array views{values.view(), values.view(), values.view()};
    const auto upload_to = [&](std::initializer_list<std::pair<int, int>> rows) {
      std::vector<Output> outputs;
      for (const auto& [first, count] : rows) {
        DeviceArray part = block.slice_rows(first, count);
        outputs.emplace_back(part);
      }
      engine.upload_many(inputs_of(views), outputs, {});
    };
    CHECK(fails_with(ErrorKind::argument, "array 2",
                     [&] { upload_to({{0, 10}, {10, 10}, {20, 9}}); }));
    CHECK(fails_with(ErrorKind::argument, "overlap",
                     [&] { upload_to({{0, 10}, {10, 10}, {15, 10}}); }));
    CHECK(fails_with(ErrorKind::argument, "outputs", [&] { upload_to({{0, 10}}); }));
    CHECK(same_bits(content_of(rig, block), zeros));

    upload_to({{10, 10}, {20, 10}, {10, 10}});
    CHECK(same_bits(content_of(rig, block.slice_rows(10, 10)), values));
  });
}

TEST_CASE("an input that is on the device already is not overwritten before it is read", "[many]") {
  on_each(targets(), [](Rig& rig) {
    Engine engine = rig.engine();
    const TestArray on_host = sample_table(10);
    const TestArray there = sample_table(10, 2);
    DeviceArray first = engine.upload(there.view());
    DeviceArray second = engine.upload(there.view());
    DeviceArray third = engine.upload(on_host.view());
    const std::array inputs{Input(on_host.view()), Input(first)};
    CHECK(fails_with(ErrorKind::argument, "overlap the inputs", [&] {
      engine.upload_many(inputs, std::array{Output(first), Output(second)}, {});
    }));
    engine.upload_many(inputs, std::array{Output(second), Output(third)}, {});
    CHECK(same_bits(content_of(rig, second), on_host));
    CHECK(same_bits(content_of(rig, third), there));
  });
}

TEST_CASE("a value that does not fit its output is named by its array", "[many]") {
  on_each(targets(), [](Rig& rig) {
    Engine engine = rig.engine();
    const TestArray fits = TestArray::of(DType::int64, {2}, {1, 2});
    const TestArray large = TestArray::of(DType::int64, {2}, {1, 300});
    DeviceArray first = engine.device_empty({2}, DType::int8);
    DeviceArray second = engine.device_empty({2}, DType::int8);
    const std::array views{fits.view(), large.view()};
    const std::array outputs{Output(first), Output(second)};
    const ManyOptions named{.name_of = [](std::size_t index) { return index == 0 ? "a" : "ids"; }};
    CHECK(fails_with(ErrorKind::data, "ids",
                     [&] { engine.upload_many(inputs_of(views), outputs, named); }));
  });
}

TEST_CASE("a call with no report leaves the figures of all its jobs", "[many]") {
  on_each(targets(), [](Rig& rig) {
    Engine engine = rig.engine();
    const TestArray floats = sample_table(100);
    const TestArray ids = TestArray::of(DType::int64, {2}, {1, 2});
    const std::array views{floats.view(), ids.view()};
    RunReport wanted;
    std::ignore = engine.upload_many(views, {.dtype = DType::float16}, {.report = &wanted});
    std::ignore = engine.upload_many(views, {.dtype = DType::float16}, {});
    const RunReport left = last_run().value();
    CHECK(left.bytes == floats.bytes().size() + ids.bytes().size());
    CHECK(left.wire_bytes == wanted.wire_bytes);
    CHECK(left.device == wanted.device);
  });
}

TEST_CASE("a few small arrays cross as one piece of work, which waits for nothing", "[many]") {
  Embedding with(Target::simulated, {.keep_log = true});
  TestArray table = sample_table(1000);
  const TestArray sent = table;
  std::deque<DeviceArray> arrays;
  std::vector<Output> outputs;
  outputs.reserve(3);
  for (int index = 0; index < 3; ++index) {
    outputs.emplace_back(arrays.emplace_back(with.engine.upload(sample_table(1000, 2).view())));
  }
  const std::vector<HostView> views(3, std::as_const(table).view());
  std::ignore = with.rig.simulated().take_log();
  with.rig.simulated().hold(with.side.get());
  with.engine.upload_many(inputs_of(views), outputs, {},
                          {.stream = with.side.get(), .non_blocking = true});
  std::ranges::fill(table.bytes(), std::byte{0});
  CHECK_FALSE(arrays.back().ready());
  with.rig.simulated().release(with.side.get());
  with.engine.synchronize();
  CHECK(with.rig.simulated().take_log().size() == 1);
  for (const DeviceArray& array : arrays) {
    CHECK(same_bits(content_of(with.rig, array), sent));
  }
}

TEST_CASE("many arrays are downloaded after the work that writes them", "[many][streams]") {
  const std::int64_t bytes = GENERATE(100, 1 << 20);
  const bool pinned = GENERATE(false, true);
  in_each_order([&](Embedding& with) {
    DeviceArray first = with.filled(bytes, 1);
    DeviceArray second = with.filled(bytes, 1);
    const auto empty = [&] {
      return pinned ? with.engine.pinned_empty({bytes}, DType::uint8) : with.engine.download(first);
    };
    std::array results{empty(), empty()};
    with.fill(first.data(), first.bytes(), 2, with.side.get());
    with.fill(second.data(), second.bytes(), 3, with.other.get());
    second.record_stream(with.other.get());
    with.engine.download_many(std::array{Input(first), Input(second)},
                              std::array{Output(results[0]), Output(results[1])}, {},
                              with_current({lasting(with.side.get())}));
    CHECK(value_of(results[0]) == 2);
    CHECK(value_of(results[1]) == 3);
    second = {};
    with.engine.trim();
  });
}

}  // namespace
}  // namespace gpuferry::testing
