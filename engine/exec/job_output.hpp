#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "engine/exec/job.hpp"
#include "engine/exec/job_executor.hpp"
#include "engine/exec/segments.hpp"

namespace gpuferry::detail {

/// Where a job's result goes: the caller's memory, a sink, or an array that is made for it.
///
/// A job that does not wait may write a **stand-in** instead, from which `commit` queues the last
/// move: GPU memory while the caller's is still in use, or pinned memory for a pageable output.
class JobOutput {
 public:
  /// The job's own output, checked against `info`. A result that is returned takes `info.layout`,
  /// or goes into `many`.
  JobOutput(Job& job, ArrayInfo info, ResultSegments* many = nullptr);

  /// A sink of the engine's own.
  JobOutput(std::shared_ptr<Sink> sink, ArrayInfo info);

  /// Memory of the engine's own.
  explicit JobOutput(MemoryView memory)
      : info_{memory.dtype(), memory.shape()}, memory_(std::move(memory)) {}

  /// The segments are borrowed.
  JobOutput(DeviceSegments& segments, ArrayInfo info)
      : info_(std::move(info)), segments_(&segments) {}
  JobOutput(const JobOutput&) = delete;
  JobOutput& operator=(const JobOutput&) = delete;

  /// Aborts an output that was begun and not committed.
  ~JobOutput();

  [[nodiscard]] const ArrayInfo& info() const noexcept { return info_; }

  /// One of the three is set.
  [[nodiscard]] DeviceSegments* segments() const noexcept { return segments_; }
  [[nodiscard]] const std::optional<MemoryView>& memory() const noexcept { return memory_; }
  [[nodiscard]] const std::shared_ptr<Sink>& sink() const noexcept { return sink_; }

  /// Its memory, if a kernel or a plain copy can write it as it lies.
  [[nodiscard]] std::byte* plain() const;

  [[nodiscard]] bool needs_rows_in_order() const noexcept { return in_order_; }

  /// Whether the array was made for the job, so that it is free to use until the job ends.
  [[nodiscard]] bool is_fresh() const noexcept { return fresh_; }

  /// Has memory written in this order, whatever its strides.
  void prefer(Layout layout) noexcept { info_.layout = memory_ ? layout : info_.layout; }

  /// Call before the first write.
  void begin();

  /// Call after the last. `rows` is the length that a source of unknown length turned out to have.
  /// Returns the array that was made, or an empty one.
  Array commit(std::int64_t rows);

 private:
  void take_sink(std::shared_ptr<Sink> sink, Layout source_layout);
  /// Returns whether the sink passes the input's other columns through.
  bool attach_table(Job& job, bool replaces_input);
  void make_array(Job& job);
  void allocate_from_caller(Job& job);
  void take_many(Job& job, ResultSegments& many);
  /// Nothing where the job need not, or cannot, write a stand-in for the caller's GPU memory.
  [[nodiscard]] std::optional<MemoryView> stand_in_on_gpu(Job& job) const;
  void map_to_gpu(Job& job);
  void queue_last_move();

  Job* job_ = nullptr;  ///< Null for a sink that is not the job's output.
  ArrayInfo info_;
  std::optional<JobExecutor> executor_;
  std::optional<MemoryView> memory_;
  std::optional<MemoryView> stood_in_for_;
  DeviceSegments* stood_in_segments_ = nullptr;
  std::shared_ptr<HostBlock> pinned_stand_in_;
  std::shared_ptr<Sink> sink_;
  DeviceSegments* segments_ = nullptr;
  Array array_;
  bool in_order_ = false;
  bool fresh_ = false;
  bool open_ = false;
};

/// Whether the job's output has to know its length before the first write.
[[nodiscard]] bool output_needs_length(const Job& job);

/// The output's type: that of the caller's array, which `asked` may not contradict, else `asked`,
/// else `fallback`.
[[nodiscard]] DType output_dtype(const Job& job, std::optional<DType> asked, DType fallback);

/// An uninitialized array on the device, whose memory is reused only after `stream`'s work.
[[nodiscard]] DeviceArray make_device_array(Runtime& runtime, DeviceState& device,
                                            const ArrayInfo& info, Stream stream);

[[nodiscard]] HostArray make_host_array(const std::shared_ptr<std::byte>& block,
                                        const ArrayInfo& info);

}  // namespace gpuferry::detail
