#include "tests/support/scenario.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <optional>
#include <string>

namespace gpuferry::testing {
namespace {

std::optional<int> number_from(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::optional(std::stoi(text)) : std::nullopt;
}

Shape draw_shape(Dice& dice, Shapes shapes) {
  const std::int64_t most = dice.one_in(8) ? 200'000 : dice.pick({40, 3000, 30'000});
  Shape shape(dice.pick<std::size_t>({0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 4, 4}));
  std::int64_t row = 1;
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    shape[axis] = shape.size() == 2 ? dice.pick({1, 2, 3, 4, 7, 8, 16, 33, 64, 257, 1000, 30'000})
                                    : dice.between(1, 7);
    row *= shape[axis];
  }
  if (!shape.empty()) {
    shape[0] = dice.between(1, std::max<std::int64_t>(most / row, 3));
    if (shapes == Shapes::any && dice.one_in(12)) {
      shape[static_cast<std::size_t>(dice.between(0, std::ssize(shape) - 1))] = 0;
    }
  }
  return shape;
}

EngineOptions draw_options(Dice& dice, const Shape& shape, DType dtype) {
  const std::size_t bytes = byte_count(shape, dtype);
  const std::int64_t rows = shape.empty() ? 1 : std::max<std::int64_t>(shape[0], 1);
  const bool narrow = element_count(shape) / rows <= 64 && (shape.size() < 2 || shape.back() <= 64);
  EngineOptions options{.threads = dice.pick({1, 2, 3, 5, 9})};
  if (!dice.one_in(4)) {
    const std::size_t chunks = dice.pick<std::size_t>({2, 5, 17, 100});
    options.chunk = std::max<std::size_t>(bytes / chunks, 1);
  }
  for (std::optional<std::size_t>* budget : {&options.host_memory, &options.device_memory}) {
    if (dice.one_in(2)) {
      *budget = narrow ? dice.pick({64 * kib, 300 * kib, 2 * mib}) : 32 * mib;
    }
  }
  return options;
}

void draw_team(Dice& dice, Target target, std::size_t bytes, EngineOptions& options,
               SimulatedOptions& machine) {
  const auto lanes = static_cast<std::size_t>(dice.between(2, 8));
  machine.gpus = target == Target::cuda || dice.one_in(4) ? 1 : static_cast<int>(lanes);
  options.device = "cuda:0";
  for (int lane = 0; std::cmp_less(lane, lanes); ++lane) {
    machine.slowness.push_back(dice.pick({1, 1, 3, 20}));
    options.device += lane == 0 ? "" : fmt::format(",{}", lane % machine.gpus);
  }
  options.chunk = std::max<std::size_t>(bytes / dice.pick<std::size_t>({2, 5, 17, 60}), 1);
  if (options.host_memory) {
    *options.host_memory *= lanes;
  }
  if (options.device_memory && machine.gpus == 1) {
    *options.device_memory *= lanes;
  }
}

void run_scenario(Target target, std::uint64_t seed, Shapes shapes, bool has_team,
                  const std::function<void(Scenario&)>& test) {
  Dice dice(seed);
  const DType dtype = dice.one_in(3) ? dice.pick(float_dtypes) : dice.pick(all_dtypes);
  const Shape shape = draw_shape(dice, shapes);
  const Layout layout = dice.pick({Layout::rows, Layout::rows, Layout::columns});
  EngineOptions options = draw_options(dice, shape, dtype);
  const auto draw_form = [&] {
    const Form form = dice.pick(all_forms);
    return has_team && is_on_device(form) ? Form::serial : form;
  };
  const Form from = draw_form();
  const Form to = draw_form();
  SimulatedOptions machine{.seed = seed};
  if (has_team) {
    draw_team(dice, target, byte_count(shape, dtype), options, machine);
  }
  INFO(target << " " << options.device << ", seed " << seed << ": " << name_of(dtype)
              << to_string(shape) << (layout == Layout::rows ? " in rows" : " in columns")
              << ", from " << from << ", to " << to << ", threads " << *options.threads
              << ", chunk " << options.chunk.value_or(0) << ", budgets "
              << options.host_memory.value_or(0) << " and " << options.device_memory.value_or(0));
  Rig rig(target, machine);
  Scenario scenario{rig, dice, options, dtype, shape, layout, from, to};
  CHECK_NOTHROW(test(scenario));
}

void run_scenarios(const std::vector<Target>& chosen, int count, Shapes shapes, bool has_team,
                   const std::function<void(Scenario&)>& test) {
  const std::optional<int> only = number_from("GPUFERRY_TEST_SEED");
  for (const Target target : chosen) {
    const int usual = sanitized || target == Target::cuda ? count / 4 : count;
    const int last = only.value_or(number_from("GPUFERRY_TEST_SCENARIOS").value_or(usual));
    for (int seed = only.value_or(1); seed <= last; ++seed) {
      run_scenario(target, static_cast<std::uint64_t>(seed), shapes, has_team, test);
    }
  }
}

}  // namespace

Engine Scenario::engine_for_own_shapes() const {
  EngineOptions own = options;
  if (own.chunk && rig.target() == Target::cuda) {
    own.chunk = std::max<std::size_t>(*own.chunk, 5000);
  }
  return rig.engine(own);
}

EngineOptions tight_options(int threads) {
  return {
      .threads = threads, .chunk = 16 * kib, .host_memory = 256 * kib, .device_memory = 128 * kib};
}

TestArray sample_table(std::int64_t rows, std::uint64_t seed) {
  return TestArray::random(DType::float32, {rows, 8}, Layout::rows, {.seed = seed});
}

Verdict holds_nothing(const Engine& engine) {
  const MemoryUse use = engine.memory();
  if (use.host_working == 0 && use.device_working == 0 && use.device_in_use == 0) {
    return {};
  }
  return {fmt::format("{} bytes are reserved on the host and {} on GPUs, where {} are in use",
                      use.host_working, use.device_working, use.device_in_use)};
}

void on_each(const std::vector<Target>& chosen, const std::function<void(Rig&)>& test) {
  for (const Target target : chosen) {
    CAPTURE(target);
    Rig rig(target);
    CHECK_NOTHROW(test(rig));
  }
}

TestArray Scenario::draw_array(double missing, bool small) {
  return TestArray::random(dtype, shape, layout,
                           {.seed = dice.seed(), .missing = missing, .small = small});
}

void for_each_scenario(int count, Shapes shapes, const std::function<void(Scenario&)>& test) {
  run_scenarios(targets(), count, shapes, false, test);
}

void for_each_team_scenario(int count, const std::function<void(Scenario&)>& test) {
  run_scenarios(gpu_targets(), count, Shapes::not_empty, true, test);
}

}  // namespace gpuferry::testing
