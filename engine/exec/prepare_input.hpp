#pragma once

#include "engine/exec/job_output.hpp"

namespace gpuferry::detail {

/// Reads a serial input to its end, into a temporary file that becomes the job's input. Its length
/// is then known, and it can be read again and in any order.
void spill_input(Job& job);

/// Makes the job read its input in the given order.
void read_input_as(Job& job, Layout layout);

/// Reconciles the input's layout with the target's. Returns true if a kernel is to transpose each
/// chunk; otherwise both now have the same order. `computes` says that the pass has a body.
[[nodiscard]] bool match_layouts(Job& job, JobOutput& target, bool computes);

}  // namespace gpuferry::detail
