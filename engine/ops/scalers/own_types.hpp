#pragma once

#include <functional>
#include <span>

#include "engine/ops/scalers/fitter.hpp"
#include "kernels/scale/rule.hpp"

// A table's columns cross as one array of their common type. That is exact but for one case: 64-bit
// integers beyond 2^53, such as ids or nanoseconds, whose common type with other columns is
// float64. Nearly every table has integers beside floats and hardly any has such values, so a job
// takes the common type first, and pays for these functions only once it has met one.

namespace gpuferry::detail {

/// Passes over whatever the job's input is when it is called.
using Learn = std::function<FitStats()>;

/// What `first` returns, unless it meets such integers. Then the columns of each type become the
/// input of `again` in turn, and the result has `column_dtypes`.
[[nodiscard]] FitStats learn_in_own_types(Job& job, Per per, const Learn& first,
                                          const Learn& again);

/// Whether a column has values beyond 2^53.
[[nodiscard]] bool has_long_values(const StatsState& stats);

/// Has the job's 64-bit integers centred as they are read, before they become float64, and takes
/// that step out of their maps. The table's types must be settled.
void centre_integers_on_host(Job& job, std::span<ColumnMap> maps);

}  // namespace gpuferry::detail
