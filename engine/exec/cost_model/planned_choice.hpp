#pragma once

#include <optional>

#include "engine/exec/cost_model/model.hpp"
#include "engine/exec/job_input.hpp"
#include "engine/exec/runtime.hpp"

namespace gpuferry::detail {

[[nodiscard]] Workload::Side side_of(const MemoryView& memory, Layout layout);

/// For an input of known length, and a result that is returned, in the usual type.
[[nodiscard]] Workload workload_of(Work work, const JobInput& input);

struct PlannedChoice {
  bool takes_gpu = false;
  int threads = 0;
};

/// What "auto" takes for a job from host to host, by a calibration that is there already. It starts
/// the driver only for a job that some measured GPU would win even so.
[[nodiscard]] PlannedChoice plan_host_job(Runtime& runtime, Stream stream, const Workload& asked);

/// The size of a dataset that is all text in plain files. Else zero.
[[nodiscard]] std::size_t plain_text_bytes(Dataset& dataset);

/// Whether a GPU gets through so much text sooner than so many threads. It needs no calibration, as
/// the two are far apart.
[[nodiscard]] bool gpu_parses_sooner(std::size_t text_bytes, int threads, bool has_context);

/// Whether "auto" takes a GPU for a job from this table to the host. If so, it has opened that GPU.
[[nodiscard]] bool takes_gpu_for_text(Runtime& runtime, Stream stream, Dataset& dataset);

}  // namespace gpuferry::detail
