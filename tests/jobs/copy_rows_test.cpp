#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cstring>
#include <numeric>
#include <ranges>

#include "gpuferry/gpuferry.hpp"
#include "tests/support/frameworks.hpp"

namespace gpuferry::testing {
namespace {

using Rows = std::vector<std::int64_t>;

constexpr std::array memory_forms{Form::pageable, Form::pinned, Form::partly_pinned,
                                  Form::strided,  Form::device, Form::device_strided};

TestArray indices_of(const Rows& rows, DType dtype = DType::int64) {
  return TestArray::of(dtype, {std::ssize(rows)}, {rows.begin(), rows.end()});
}

Rows first_rows(std::int64_t count) {
  Rows rows(static_cast<std::size_t>(count));
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

/// Some of so many rows, each once.
Rows draw_distinct(Dice& dice, std::int64_t rows, std::int64_t count) {
  Rows all = first_rows(rows);
  for (std::int64_t at = 0; at < count; ++at) {
    std::iter_swap(all.begin() + at, all.begin() + dice.between(at, rows - 1));
  }
  all.resize(static_cast<std::size_t>(count));
  return all;
}

TestArray with_rows_copied(const TestArray& source, const Rows& from, TestArray out,
                           const Rows& to) {
  for (std::size_t at = 0; at < from.size(); ++at) {
    const std::int64_t bytes = std::ssize(out.bytes()) / out.shape().front();
    std::copy_n(source.bytes().begin() + (from[at] * bytes), bytes,
                out.bytes().begin() + (to[at] * bytes));
  }
  return out;
}

/// A strided array that happens to be in the other byte order is drawn again.
void place_natively(std::optional<Placed>& placed, Scenario& with, const TestArray& array) {
  do {
    placed.emplace(with.rig, with.dice.pick(memory_forms), array, with.dice.seed());
  } while (placed->host_view().byte_swapped);
}

TEST_CASE("rows are copied by index between any two forms of memory", "[rows][sanitize]") {
  for_each_scenario(300, Shapes::any, [](Scenario& with) {
    Dice& dice = with.dice;
    Engine engine = with.engine_for_own_shapes();
    const Shape row = dice.pick<Shape>({{}, {0}, {1}, {3}, {64}, {2, 8}, {3, 1, 5}, {1000}});
    const std::int64_t count = dice.pick<std::int64_t>({0, 1, 9, 70});
    const bool gathers = !dice.one_in(4);
    const bool scatters = !dice.one_in(4);
    const auto draw = [&](std::int64_t rows) {
      Shape shape = row;
      shape.insert(shape.begin(), rows);
      return TestArray::random(with.dtype, shape, Layout::rows, {.seed = dice.seed()});
    };
    const TestArray source = draw(gathers ? dice.between(1, 90) : count);
    const TestArray before = draw(scatters ? count + dice.below(40) : count);
    Rows from = first_rows(count);
    for (std::int64_t& index : from) {
      index = gathers ? dice.below(source.shape().front()) : index;
    }
    const Rows to =
        scatters ? draw_distinct(dice, before.shape().front(), count) : first_rows(count);

    std::optional<Placed> in;
    std::optional<Placed> out;
    place_natively(in, with, source);
    place_natively(out, with, before);
    const auto index_type = [&] { return dice.pick({DType::int64, DType::int32, DType::uint8}); };
    Placed from_list(with.rig, dice.pick(memory_forms), indices_of(from, index_type()),
                     dice.seed());
    Placed to_list(with.rig, dice.pick(memory_forms), indices_of(to, index_type()), dice.seed());
    engine.copy_rows(in->input(), out->output(),
                     {gathers ? std::optional(from_list.input()) : std::nullopt,
                      scatters ? std::optional(to_list.input()) : std::nullopt},
                     {.non_blocking = dice.one_in(2)});
    engine.synchronize();
    CHECK(same_bits(out->content(), with_rows_copied(source, from, before, to)));
    CHECK(holds_nothing(engine));
  });
}

TEST_CASE("many pageable rows wrap the ring, and long pinned ones are plain copies", "[rows]") {
  const auto [rows, width] = GENERATE(std::pair(3000, 77), std::pair(3, 300'000));
  const Form host = GENERATE(Form::pageable, Form::pinned);
  const TestArray table = TestArray::random(DType::float32, {rows, width});
  const TestArray zeros(table.dtype(), table.shape());
  Dice dice(1);
  const Rows order = draw_distinct(dice, rows, rows);
  const TestArray list = indices_of(order);
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine(tight_options());
    Placed start(rig, host, table);
    Placed middle(rig, Form::device, zeros);
    Placed end(rig, host, zeros);
    engine.copy_rows(start.input(), middle.output(), {.source = list.view()});
    CHECK(same_bits(middle.content(), with_rows_copied(table, order, zeros, first_rows(rows))));
    engine.copy_rows(middle.input(), end.output(), {.out = list.view()});
    CHECK(same_bits(end.content(), table));
  });
}

TEST_CASE("a long list of short rows is checked and ordered by the GPU", "[rows][sanitize]") {
  constexpr std::int64_t rows = 1'100'000;  // Of 128 bytes, so more than 128 MiB.
  constexpr std::int64_t count = 9001;
  const DType index_type = GENERATE(DType::int64, DType::int32);
  const bool has_slots = GENERATE(false, true);
  Dice dice(3);
  Rows chosen = draw_distinct(dice, rows, count);
  const Rows slots = has_slots ? draw_distinct(dice, count, count) : first_rows(count);
  const TestArray values = TestArray::random(DType::int64, {count, 16});
  const TestArray zeros(values.dtype(), values.shape());
  const TestArray slot_list = indices_of(slots, index_type);
  const std::optional<Input> pool_rows =
      has_slots ? std::optional<Input>(slot_list.view()) : std::nullopt;
  const TestArray list = indices_of(chosen, index_type);
  chosen[8000] = chosen[7];
  chosen[8001] = rows;
  const TestArray bad_list = indices_of(chosen, index_type);
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine();
    HostArray table = engine.pinned_empty({rows, 16}, DType::int64);
    Placed pool(rig, Form::device, values);
    Placed back(rig, Form::device, zeros);
    engine.copy_rows(pool.input(), table, {pool_rows, list.view()});
    const auto row_is_there = [&](std::size_t at) {
      return std::memcmp(static_cast<const std::byte*>(table.data()) + (chosen[at] * 128),
                         &values.bytes()[static_cast<std::size_t>(slots[at]) * 128], 128) == 0;
    };
    CHECK(std::ranges::all_of(std::views::iota(0U, 8000U), row_is_there));
    CHECK(fails_with(ErrorKind::argument, "again, out_rows[8001] is 1100000",
                     [&] { engine.copy_rows(back.input(), table, {pool_rows, bad_list.view()}); }));
    engine.copy_rows(table, back.output(), {list.view(), pool_rows});
    CHECK(same_bits(back.content(), values));
  });
}

TEST_CASE("rows within one array are all read before any is written", "[rows][sanitize]") {
  const Form form = GENERATE(Form::pageable, Form::device);
  const TestArray table = sample_table(500);
  Dice dice(2);
  const Rows from = draw_distinct(dice, 500, 400);
  const Rows to = draw_distinct(dice, 500, 400);
  const TestArray from_list = indices_of(from);
  const TestArray to_list = indices_of(to);
  on_each(targets(), [&](Rig& rig) {
    Placed array(rig, form, table);
    rig.engine().copy_rows(array.input(), array.output(), {from_list.view(), to_list.view()});
    CHECK(same_bits(array.content(), with_rows_copied(table, from, table, to)));
  });
}

TEST_CASE("bad row indices are named, and nothing is written", "[rows][sanitize]") {
  const Form source_form = GENERATE(Form::pageable, Form::pinned, Form::device);
  const Form out_form = GENERATE(Form::pageable, Form::pinned, Form::device);
  const Form list_form = GENERATE(Form::pageable, Form::device);
  CAPTURE(source_form, out_form, list_form);
  on_each(targets(), [&](Rig& rig) {
    Engine engine = rig.engine();
    const TestArray zeros(DType::float32, {6, 8});
    Placed source(rig, source_form, sample_table(4));
    Placed out(rig, out_form, zeros);
    const auto refuses = [&](const Rows& from, const Rows& to, std::string_view words,
                             bool non_blocking = false) {
      Placed from_list(rig, list_form, indices_of(from));
      Placed to_list(rig, list_form, indices_of(to));
      return fails_with(ErrorKind::argument, words, [&] {
        engine.copy_rows(source.input(), out.output(), {from_list.input(), to_list.input()},
                         {.non_blocking = non_blocking});
        engine.synchronize();
      });
    };
    CHECK(refuses({0, 4, -1}, {0, 1, 2}, "source_rows[1] is 4, source_rows[2] is -1"));
    CHECK(refuses({0, 1, 2}, {5, 6, 5}, "out_rows[1] is 6, out_rows[2] is 5 again"));
    CHECK(refuses({0, 1}, {0}, "as many"));
    CHECK(refuses({0, 4}, {0, 1}, "source_rows[1]", true));
    CHECK(refuses({0, 1}, {2, 2}, "out_rows[", true));
    engine.synchronize();
    CHECK(same_bits(out.content(), zeros));
  });
}

TEST_CASE("a copy of rows that does not wait takes indices that are yet to be written", "[rows]") {
  const Form form = GENERATE(Form::pageable, Form::pinned, Form::device);
  Embedding with;
  const TestArray table = sample_table(1);
  Placed source(with.rig, form, table);
  DeviceArray out = with.engine.upload(sample_table(1, 2).view());
  const TestArray bad = indices_of({99});
  DeviceArray list = with.engine.upload(bad.view());
  with.rig.simulated().hold(with.side.get());
  with.fill(list.data(), list.bytes(), 0, with.side.get());
  with.engine.copy_rows(source.input(), out, {.out = list},
                        {.stream = with.side.get(), .non_blocking = true});
  CHECK_FALSE(out.ready());
  with.rig.simulated().release(with.side.get());
  CHECK(same_bits(content_of(with.engine.download(out)), table));
}

TEST_CASE("rows are copied after the work that writes them", "[rows][streams]") {
  const bool pinned = GENERATE(false, true);
  in_each_order([&](Embedding& with) {
    DeviceArray source = with.filled(4096, 1);
    HostArray out = pinned ? with.engine.pinned_empty({4096}, DType::uint8)
                           : with.engine.host_empty({4096}, DType::uint8);
    with.fill(source.data(), source.bytes(), 2, with.side.get());
    with.engine.copy_rows(source, out, {}, with_current({lasting(with.side.get())}));
    CHECK(value_of(out) == 2);
  });
}

}  // namespace
}  // namespace gpuferry::testing
