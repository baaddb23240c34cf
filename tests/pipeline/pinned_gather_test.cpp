#include <catch2/catch_test_macros.hpp>

#include "tests/support/scenario.hpp"

namespace gpuferry::testing {
namespace {

TEST_CASE("a kernel reads a strided view of pinned memory", "[pinned][sanitize]") {
  for_each_scenario(30, Shapes::any, [](Scenario& with) {
    Dice& dice = with.dice;
    const DType dtype = dice.pick({DType::uint8, DType::float16, DType::float32});
    const Shape shape{dice.between(2, 9), dice.between(2, 5), 4 * dice.between(135, 225)};
    Placed whole(
        with.rig, Form::pinned,
        TestArray::random(dtype, shape, Layout::rows, {.seed = dice.seed(), .small = true}));
    TestArray copy = whole.content();
    const auto part_of = [&, cut = 4 * dice.between(1, 5)](const void* data) {
      const Strides strides = dense_strides(shape, dtype);
      // The first axis runs backwards, and each of the others loses some indices.
      return HostView{
          static_cast<const std::byte*>(data) + ((shape[0] - 1) * strides[0]) + (cut * strides[2]),
          dtype,
          {shape[0], shape[1] - 1, shape[2] - cut},
          {-strides[0], strides[1], strides[2]}};
    };
    const HostView pinned = part_of(whole.host_view().data);
    const HostView pageable = part_of(copy.bytes().data());
    Engine engine = with.rig.engine({.threads = 2, .chunk = dice.pick<std::size_t>({5000, mib})});
    RunReport report;
    const DeviceArray got = engine.upload(pinned, {}, {.report = &report});
    CHECK(same_bits(content_of(with.rig, got), content_of(with.rig, engine.upload(pageable))));
    const bool has_whole_words = reinterpret_cast<std::uintptr_t>(pinned.data) % 4 == 0;
    CHECK((report.path == "pinned") == (with.rig.is_gpu() && has_whole_words));
    CHECK(engine.stats(pinned).to_bytes() == engine.stats(pageable).to_bytes());
  });
}

}  // namespace
}  // namespace gpuferry::testing
