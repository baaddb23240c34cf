#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/device/queued_work.hpp"
#include "engine/ops/transfer/job_series.hpp"
#include "gpuferry/array.hpp"

namespace gpuferry::detail {

/// One of many arrays to upload: a host view, a device view or a source. The views are borrowed.
struct UploadItem {
  const HostView* view = nullptr;
  const Input* resident = nullptr;
  std::shared_ptr<Source> source{};
  DType to{};  ///< Of a result that is returned. An output keeps its own type.
};

struct ManyUpload {
  std::span<const UploadItem> items{};

  /// One for each item. Unset: the results are allocated, and returned.
  std::optional<std::span<const Output>> outputs{};
  /// The same outputs, if the caller has located them already. They are moved from.
  std::span<Operands> located{};
  const ManyOptions& options;

  /// A prefetcher gives what its consumer had queued when it last took an item.
  const QueuedWork* consumers = nullptr;

  /// The outputs are host memory, whatever device the call names.
  bool is_on_cpu = false;
};

/// Uploads the items in as few jobs as it can, mostly one. All outputs are checked first.
///
/// - Pinned arrays are copied from where they lie, if they are large or the call does not wait.
/// - The others cross as a segment list, in one pass for each pair of types.
/// - A list of a few hundred KiB needs no pass: one kernel reads a pinned copy of it.
/// - An array that fits neither way, such as one that is on the GPU or is read in order, gets a job
///   of its own.
[[nodiscard]] std::vector<DeviceArray> upload_items(JobSeries& series, const ManyUpload& upload);

/// The whole call for views. `upload.items` is left empty.
[[nodiscard]] std::vector<DeviceArray> run_upload_many(const std::shared_ptr<Runtime>& runtime,
                                                       std::span<const HostView> inputs,
                                                       ManyUpload upload, const CallOptions& call);

/// The whole call into the caller's arrays.
void run_upload_many(const std::shared_ptr<Runtime>& runtime, std::span<const Input> inputs,
                     std::span<const Output> outputs, const ManyOptions& options,
                     const CallOptions& call);

}  // namespace gpuferry::detail
