#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/memory/segment_list.hpp"
#include "engine/ops/transfer/job_series.hpp"

namespace gpuferry::detail {

/// Downloads arrays into `outputs`, or with none into new ones that it returns. All outputs are
/// checked first. The arrays take the same ways as those of `upload_items`, in reverse.
[[nodiscard]] std::vector<HostArray> run_download_many(
    const std::shared_ptr<Runtime>& runtime, std::span<const Input> inputs,
    std::optional<std::span<const Output>> outputs, const ManyOptions& options,
    const CallOptions& call);

/// Puts each input and its output into `arrays`, and returns what `check_outputs` does.
[[nodiscard]] std::vector<bool> locate_downloads(Runtime& runtime, std::span<const Input> inputs,
                                                 std::span<const Output> outputs,
                                                 const ManyOptions& options,
                                                 std::vector<Operands>& arrays);

/// What the copying kernel needs of a run's segments for its widest loads.
inline constexpr std::size_t segment_alignment = 16;

/// Arrays on one GPU, as one run of elements of the type `from`, in which each array is the
/// segment of `list` with its index. No element of an array may straddle two of the run's.
struct DeviceRun {
  std::span<const Operands* const> arrays;
  const SegmentList& list;
  DType from;
};

/// One job that writes the run to a sink of one dimension, as the type `to`. It follows the
/// caller's work on the arrays, and on those of their outputs that are pinned. What the
/// sink gets between the segments is undefined.
void download_run(JobSeries& series, const DeviceRun& run, DType to, Sink& sink);

}  // namespace gpuferry::detail
