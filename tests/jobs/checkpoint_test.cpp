#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <deque>
#include <map>
#include <stop_token>

#include "gpuferry/gpuferry.hpp"
#include "tests/support/fixtures.hpp"
#include "tests/support/frameworks.hpp"
#include "tests/support/test_data.hpp"

namespace gpuferry::testing {
namespace {

constexpr std::array array_forms{Form::pageable, Form::pinned, Form::partly_pinned,
                                 Form::strided,  Form::device, Form::device_strided};

TEST_CASE("arrays in any form are saved, and loaded into any form", "[checkpoint][sanitize]") {
  for_each_scenario(60, Shapes::any, [](Scenario& with) {
    Dice& dice = with.dice;
    const TemporaryFolder folder;
    Engine engine = with.engine_for_own_shapes();
    std::vector<TestArray> values;
    std::deque<Placed> sources;
    std::deque<Placed> targets;
    std::vector<NamedInput> inputs;
    std::vector<NamedOutput> outputs;
    for (std::int64_t left = dice.between(1, 7); left > 0; --left) {
      const Shape shape = dice.pick<Shape>({{}, {0}, {7}, {33, 5}, {3, 4, 5}, {700, 29}});
      const TestArray saved = TestArray::random(dice.pick(all_dtypes), shape, Layout::rows,
                                                {.seed = dice.seed(), .small = true});
      values.push_back(saved.converted(dice.one_in(3) ? dice.pick(float_dtypes) : saved.dtype()));
      const std::string name = "layer." + std::to_string(left);
      inputs.push_back(
          {name,
           sources.emplace_back(with.rig, dice.pick(array_forms), saved, dice.seed()).input()});
      outputs.push_back(
          {name, targets
                     .emplace_back(with.rig, dice.pick(array_forms),
                                   TestArray(values.back().dtype(), shape), dice.seed())
                     .output()});
    }
    const bool is_sharded = dice.one_in(2);
    const SaveOptions options{.metadata = {{"step", "7"}},
                              .shard_size = is_sharded ? std::optional(500U) : std::nullopt};
    const std::filesystem::path path = folder / (is_sharded ? "model" : "model.safetensors");
    dice.one_in(2) ? engine.save(inputs, path, options)
                   : engine.save_async(inputs, path, options).get();
    CHECK(inspect(path).metadata == options.metadata);
    engine.load(path, outputs, {});
    for (std::size_t index = 0; index < values.size(); ++index) {
      CAPTURE(index);
      CHECK(same_bits(targets[index].content(), values[index]));
    }
    CHECK(holds_nothing(engine));
  });
}

TEST_CASE("a load asks the caller's allocator once for each array that is not tied",
          "[checkpoint]") {
  const TemporaryFolder folder;
  const TestArray weight = sample_table(50);
  const TestArray steps = TestArray::random(DType::int32, {3});
  on_each(targets(), [&](Rig& rig) {
    Engine engine = rig.engine();
    const std::vector<NamedInput> saved{
        {"w", weight.view()}, {"steps", steps.view()}, {"tied", weight.view()}};
    engine.save(saved, folder / "model.safetensors");
    std::deque<DeviceArray> made;
    const OutputFactory allocate = [&](const ArrayInfo& result, int gpu) {
      CHECK(made.emplace_back(engine.device_empty(result.shape, result.dtype)).ordinal() == gpu);
      return made.back().view();
    };
    std::map<std::string, std::size_t> index_of;
    for (const NamedAllocation& each :
         engine.load(folder / "model.safetensors", allocate, {.dtype = DType::float64})) {
      index_of[each.name.value()] = each.index;
    }
    REQUIRE(made.size() == 2);
    CHECK(index_of.at("tied") == index_of.at("w"));
    for (const auto& [name, expected] :
         {std::pair("w", weight.converted(DType::float64)), std::pair("steps", steps)}) {
      TestArray found(made[index_of.at(name)].dtype(), made[index_of.at(name)].shape());
      engine.copy(made[index_of.at(name)], found.view());
      CHECK(same_bits(found, expected));
    }
  });
}

TEST_CASE("only a slice's bytes cross the link", "[checkpoint]") {
  const TemporaryFolder folder;
  const TestArray table = TestArray::random(DType::float32, {300, 4096});
  const auto [first, count] = GENERATE(std::pair(1024, 1024), std::pair(8, 4000));
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine(tight_options());
    engine.save(std::array{NamedInput{"w", table.view()}}, folder / "w.safetensors");
    RunReport report;
    const std::vector<NamedArray> loaded = engine.load(
        folder / "w.safetensors", {.slices = {{"w", {Slice::ellipsis(), {first, first + count}}}}},
        {.report = &report});
    const HostView part{static_cast<const float*>(table.view().data) + first,
                        DType::float32,
                        {300, count},
                        {4096 * 4, 4}};
    CHECK(same_bits(content_of(rig, loaded.at(0).array), TestArray::copy_of(part)));
    CHECK(report.wire_bytes == byte_count(part.shape, part.dtype));
  });
}

TEST_CASE("a checkpoint is saved after the work that writes it", "[checkpoint][streams]") {
  const std::int64_t bytes = GENERATE(100, 1 << 20);
  const bool waits = GENERATE(false, true);
  const TemporaryFolder folder;
  const std::filesystem::path path = folder / "w.safetensors";
  in_each_order([&](Embedding& with) {
    DeviceArray weight = with.filled(bytes, 1);
    with.fill(weight.data(), weight.bytes(), 2, with.side.get());
    const std::array arrays{NamedInput{"w", weight}};
    const CallOptions call = with_current({lasting(with.side.get())});
    if (waits) {
      with.engine.save(arrays, path, {}, call);
    } else {
      Task<void> task = with.engine.save_async(arrays, path, {}, call);
      with.fill(weight.data(), weight.bytes(), 3, with.side.get());
      task.get();
    }
    CHECK(value_of(with.engine.download(open(path))) == 2);

    with.fill(weight.data(), weight.bytes(), 4, with.side.get());
    with.engine.load(path, std::array{NamedOutput{"w", weight}}, {}, call);
    CHECK(value_of(with.engine.download(weight)) == 2);
  });
}

TEST_CASE("a save that is cancelled leaves the old checkpoint and nothing else", "[checkpoint]") {
  const bool is_sharded = GENERATE(false, true);
  const TestArray old = sample_table(10);
  const TestArray table = sample_table(20'000, 2);
  on_each(targets(), [&](Rig& rig) {
    const TemporaryFolder folder;
    const std::filesystem::path path = is_sharded ? folder.path() : folder / "model.safetensors";
    const SaveOptions options{.shard_size = is_sharded ? std::optional(1U) : std::nullopt};
    Engine engine = rig.engine(tight_options());
    engine.save(std::array{NamedInput{"w", old.view()}}, path, options);
    const std::vector<std::string> files = list_folder(folder.path());
    const DeviceArray weight = engine.upload(table.view());
    std::stop_source stop;
    stop.request_stop();
    CHECK(fails_with(ErrorKind::cancelled, [&] {
      engine.save(std::array{NamedInput{"w", weight}, NamedInput{"v", table.view()}}, path, options,
                  {.stop = stop.get_token()});
    }));
    CHECK(list_folder(folder.path()) == files);
    CHECK(same_bits(content_of(engine.download(open(path))), old));
  });
}

TEST_CASE("every type moves on each device, and the 8-bit floats widen exactly", "[checkpoint]") {
  std::vector<std::uint8_t> bytes(24 * 256);
  std::ranges::generate(bytes, [next = 0]() mutable { return static_cast<std::uint8_t>(next++); });
  const auto as = [&bytes](DType dtype) {
    return HostView{
        bytes.data(), dtype, {std::ssize(bytes) / static_cast<std::int64_t>(size_of(dtype))}};
  };
  const TemporaryFolder folder;
  on_each(targets(), [&](Rig& rig) {
    Engine engine = rig.engine(tight_options());
    for (const DType dtype : {DType::float8_e4m3fn, DType::float8_e5m2, DType::float8_e4m3fnuz,
                              DType::float8_e5m2fnuz, DType::float8_e8m0fnu, DType::complex64,
                              DType::float6_e2m3fn, DType::float6_e3m2fn, DType::float4_e2m1fn}) {
      CAPTURE(name_of(dtype));
      const DeviceArray array = engine.upload(as(dtype));
      engine.save(std::array{NamedInput{"w", array}}, folder / "w.safetensors");
      const HostArray back = engine.download(engine.load(folder / "w.safetensors").at(0).array);
      CHECK(back.dtype() == dtype);
      CHECK(std::ranges::equal(
          std::span(static_cast<const std::uint8_t*>(back.data()), back.bytes()), bytes));
      CHECK(fails_with(ErrorKind::argument, name_of(dtype),
                       [&] { std::ignore = engine.normalize(array); }));
      CHECK(fails_with(ErrorKind::argument, name_of(dtype),
                       [&] { std::ignore = engine.upload(as(DType::float32), {.dtype = dtype}); }));
    }
    const HostArray e4m3 =
        engine.download(engine.upload(as(DType::float8_e4m3fn)), {.dtype = DType::float32});
    const std::span<const float> values = e4m3.values<float>();
    CHECK((std::array{values[1], values[8], values[0x38], values[0xFE]} ==
           std::array{0x1p-9F, 0x1p-6F, 1.0F, -448.0F}));
    const Stats stats = engine.stats(engine.upload(as(DType::float8_e4m3fn)));
    CHECK((stats[0].min == -448 && stats[0].max == 448 && stats[0].missing == 2 * 24));
    CHECK(engine.stats(engine.upload(as(DType::float8_e5m2)))[0].missing == 6 * 24);
  });
}

}  // namespace
}  // namespace gpuferry::testing
