#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <tuple>

#include "tests/support/scenario.hpp"

namespace gpuferry::testing {
namespace {

/// An array in pinned memory and one in pageable memory, with the same values.
class Twins {
 public:
  Twins(Rig& rig, TestArray array)
      : pageable_(std::move(array)), pinned_(rig, Form::pinned, pageable_) {}

  /// Of the array whose shape, strides and offset from the first element these are.
  [[nodiscard]] MutableHostView view(bool is_pinned, const Shape& shape, const Strides& strides,
                                     std::int64_t offset = 0) {
    const MutableHostView whole = view(is_pinned);
    return {static_cast<std::byte*>(whole.data) + offset, whole.dtype, shape, strides};
  }
  [[nodiscard]] MutableHostView view(bool is_pinned) {
    return is_pinned ? pinned_.host_view() : pageable_.view();
  }

  [[nodiscard]] Verdict agree() { return same_bits(pinned_.content(), pageable_); }

 private:
  TestArray pageable_;
  Placed pinned_;
};

/// Twins, of which a job gets a part: along each axis with steps, backwards or not.
struct SlicedTwins {
  SlicedTwins(Scenario& with, DType dtype, Shape part) : shape(std::move(part)) {
    Dice& dice = with.dice;
    Shape whole;
    std::vector<std::int64_t> steps;
    for (const std::int64_t extent : shape) {
      steps.push_back(dice.pick({1, 1, 1, 2, -1}));
      whole.push_back((extent * std::abs(steps.back())) + dice.pick({0, 0, 1, 4}));
    }
    const Layout layout = dice.one_in(3) ? Layout::columns : Layout::rows;
    twins.emplace(with.rig,
                  TestArray::random(dtype, whole, layout, {.seed = dice.seed(), .small = true}));
    strides = dense_strides(whole, dtype, layout);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      offset += steps[axis] < 0 ? (whole[axis] - 1) * strides[axis] : 0;
      strides[axis] *= steps[axis];
    }
  }

  [[nodiscard]] MutableHostView view(bool is_pinned) {
    return twins->view(is_pinned, shape, strides, offset);
  }

  Shape shape;
  Strides strides;
  std::int64_t offset = 0;
  std::optional<Twins> twins;
};

TEST_CASE("any view of pinned memory gives the bits that pageable memory does",
          "[pinned][sanitize]") {
  for_each_scenario(150, Shapes::any, [](Scenario& with) {
    Dice& dice = with.dice;
    const DType dtype = dice.pick({DType::uint8, DType::float16, DType::float32, DType::float64});
    Shape shape{dice.between(2, 150), dice.pick<std::int64_t>({1, 3, 16, 160})};
    shape = dice.pick<Shape>({shape, shape, {shape[0]}, {shape[0] / 2, 3, shape[1]}});
    Engine engine = with.rig.engine(
        {.threads = dice.pick({1, 3, 6}), .chunk = dice.pick<std::size_t>({3000, 20'000, mib})});
    SlicedTwins in(with, dtype, shape);

    TransferOptions options{.layout = dice.pick(both_layouts)};
    if (shape.size() > 1 && dice.one_in(3)) {
      shape.back() = dice.pick({1, 2, 70});
      for (std::int64_t left = shape.back(); left > 0; --left) {
        options.columns.push_back(std::to_string(dice.below(in.shape.back())));
      }
    }
    options.dtype = dice.one_in(3) ? std::optional(DType::float32) : std::nullopt;
    CHECK(same_bits(content_of(with.rig, engine.upload(in.view(true), options)),
                    content_of(with.rig, engine.upload(in.view(false), options))));
    CHECK(engine.stats(in.view(true)).to_bytes() == engine.stats(in.view(false)).to_bytes());

    SlicedTwins out(with, DType::float32, shape);
    const NormalizeOptions zscore{.method = Method::zscore, .columns = options.columns};
    const DeviceArray resident = engine.upload(in.view(false), {.columns = options.columns});
    const bool scales = dice.one_in(2);
    for (const bool is_pinned : {true, false}) {
      scales ? engine.normalize(in.view(is_pinned), out.view(is_pinned), zscore)
             : engine.copy(resident, out.view(is_pinned));
    }
    CHECK(out.twins->agree());
    for (const bool is_pinned : {true, false}) {
      engine.normalize(out.view(is_pinned), out.view(is_pinned));
    }
    CHECK(out.twins->agree());
  });
}

TEST_CASE("pinned memory has no ring, unless workers copy or narrow it faster", "[pinned]") {
  constexpr std::int64_t rows = 20'000;
  constexpr std::int64_t width = 160;
  on_each(gpu_targets(), [&](Rig& rig) {
    Twins table(rig, TestArray::random(DType::float32, {rows, width}));
    Twins other(rig, TestArray(DType::float32, {rows, width}));
    const auto part = [&](Twins& of, std::int64_t columns) {
      return of.view(true, {rows, columns}, {4 * width, 4});
    };
    const auto turned = [&](Twins& of) { return of.view(true, {rows, width}, {4, 4 * rows}); };
    for (const int threads : {2, 16}) {
      CAPTURE(threads);
      const auto is_ringless = [&](const auto& call) {
        Engine engine = rig.engine({.threads = threads});
        call(engine);
        return engine.memory().host_working_peak == 0;
      };
      const auto uploads = [&](const MutableHostView& view, const TransferOptions& options = {}) {
        return is_ringless([&](Engine& engine) { std::ignore = engine.upload(view, options); });
      };
      const auto scales = [&](const MutableHostView& in, const MutableHostView& out) {
        return is_ringless([&](Engine& engine) { engine.normalize(in, out); });
      };
      CHECK(uploads(part(table, 128)));
      CHECK(uploads(table.view(true), {.layout = Layout::columns}));
      CHECK(uploads(turned(table)));
      CHECK(uploads(table.view(true, {rows, 8, 20}, {}), {.layout = Layout::columns}));
      CHECK(scales(part(table, 128), part(other, 128)));
      CHECK(scales(table.view(true), turned(other)));

      CHECK(uploads(part(table, 5)));
      CHECK(uploads(part(table, 5), {.dtype = DType::float16}) == (threads == 2));
      CHECK(uploads(table.view(true), {.columns = {"7", "1"}}));
      CHECK(uploads(turned(table), {.columns = {"7", "1"}}));
      CHECK(scales(part(table, 16), part(other, 16)));
      CHECK(scales(part(table, 17), part(other, 17)) == (threads == 2));
      CHECK_FALSE(scales(part(table, 5), part(other, 5)));
    }
  });
}

TEST_CASE("a kernel picks pinned columns in tiles that it transposes", "[pinned]") {
  TransferOptions options{.layout = Layout::columns};
  for (int column = 0; column < 300; ++column) {
    options.columns.push_back(std::to_string(column * 7 % 310));
  }
  on_each(gpu_targets(), [&](Rig& rig) {
    Twins table(rig, TestArray::random(DType::float32, {500, 310}));
    Engine engine = rig.engine({.threads = 2, .chunk = 40 * kib});
    RunReport report;
    CHECK(same_bits(content_of(rig, engine.upload(table.view(true), options, {.report = &report})),
                    content_of(rig, engine.upload(table.view(false), options))));
    CHECK(report.path == "pinned");
  });
}

}  // namespace
}  // namespace gpuferry::testing
