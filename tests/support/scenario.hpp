#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "tests/support/devices.hpp"
#include "tests/support/dice.hpp"
#include "tests/support/failures.hpp"   // IWYU pragma: export
#include "tests/support/placed.hpp"     // IWYU pragma: export
#include "tests/support/reference.hpp"  // IWYU pragma: export

namespace gpuferry::testing {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool sanitized = true;
#else
inline constexpr bool sanitized = false;
#endif

/// Chunks and budgets so small that `sample_table()` wraps every ring and reuses every slot.
[[nodiscard]] EngineOptions tight_options(int threads = 3);

/// Of float32, with 8 columns: 32 bytes a row.
[[nodiscard]] TestArray sample_table(std::int64_t rows = 20'000, std::uint64_t seed = 1);

/// No call holds working memory, and no array holds a GPU's.
[[nodiscard]] Verdict holds_nothing(const Engine& engine);

/// Runs a test on each target in turn, with a rig of its own.
void on_each(const std::vector<Target>& chosen, const std::function<void(Rig&)>& test);

/// One case of a property test. All of it follows from its seed.
struct Scenario {
  Rig& rig;
  Dice dice;
  EngineOptions options;
  DType dtype;
  Shape shape;
  Layout layout;
  Form from;
  Form to;

  [[nodiscard]] TestArray draw_array(double missing = 0, bool small = false);

  /// For a test that draws shapes of its own. `options` may have chunks of one byte, and so many
  /// launches take minutes on a real GPU under compute-sanitizer.
  [[nodiscard]] Engine engine_for_own_shapes() const;
};

enum class Shapes : std::uint8_t { any, not_empty };

/// Runs `count` scenarios on each target: fewer under a sanitizer or on a real GPU. A failure
/// prints its seed, and $GPUFERRY_TEST_SEED runs that one alone. $GPUFERRY_TEST_SCENARIOS replaces
/// the count.
void for_each_scenario(int count, Shapes shapes, const std::function<void(Scenario&)>& test);

/// The same with inputs and outputs on the host, and an engine that names 2 to 8 simulated GPUs of
/// unequal speed, or the real one as often.
void for_each_team_scenario(int count, const std::function<void(Scenario&)>& test);

}  // namespace gpuferry::testing
