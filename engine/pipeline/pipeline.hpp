#pragma once

#include <exception>
#include <mutex>
#include <optional>

#include "engine/pipeline/download_stage.hpp"
#include "engine/pipeline/step.hpp"
#include "engine/pipeline/thread_pool.hpp"
#include "engine/pipeline/upload_stage.hpp"
#include "engine/pipeline/waiting.hpp"

namespace gpuferry::detail {

/// Everything that a pipeline borrows.
struct PipelineSpec {
  UploadSpec upload;
  Step* step = nullptr;                  ///< With none, a chunk of input is the output as it lies.
  std::optional<DownloadSpec> download;  ///< With none, the step yields no output.
  const char* name = "step";             ///< Of the step's work, in a timeline.
};

/// Moves a source's chunks through a step to a sink on one device, with all stages overlapped:
///
///     source -> ring -> upload stream -> slots -> step -> slots -> download stream -> ring -> sink
///
/// Workers fill and drain the rings from the moment it is made. One thread drives it: that thread
/// queues the steps and the copies, and takes slices too unless many workers share a short
/// transfer. No method waits, so the driver can serve several pipelines. While it is away the
/// workers go on until the ring and the slots are full.
///
/// A failure on any thread is thrown to the driver. Once a pipeline is destroyed no thread is
/// inside it, but work may remain on the lane's streams, which their leases drain.
class Pipeline final : private WorkItem {
 public:
  Pipeline(const Lane& lane, ThreadPool& workers, const PipelineSpec& spec);

  /// Records that the driver is present, and throws what has failed on any thread.
  void check_in();
  /// Queues the step for the next chunk, if that is on its way and has room for its output.
  bool try_step();
  /// Retires the copies that are done, and queues those that are ready.
  void pump();
  /// Pumps, and fills or drains one slice. Returns whether there was anything to do. `idle` is for
  /// how long the driver has had nothing to do.
  bool try_help(Clock::duration idle);
  /// From now on the pipeline queues a copy for all that its ring holds, however slow the link is.
  void send_ahead() noexcept { upload_.send_ahead(); }

  /// In place of a step: the next chunk, if it is on its way. Work that is queued on the compute
  /// stream from now on may read it.
  [[nodiscard]] std::optional<InputChunk> pull();
  /// Gives that chunk's slot back, for when the work queued by now is done.
  void release();

  /// Every chunk has been through the step, though its work may still be running.
  [[nodiscard]] bool has_queued_all() const noexcept { return !waiting_ && upload_.exhausted(); }
  /// Every copy is done too, and the sink has all of the output.
  [[nodiscard]] bool is_settled() const noexcept;
  [[nodiscard]] std::int64_t helpers() const noexcept { return helpers_; }
  void dismiss_workers();

  /// Of the chunks that have been taken so far.
  [[nodiscard]] std::uint64_t input_bytes() const noexcept { return upload_.taken_bytes(); }
  /// The bytes that count as done in a progress report.
  [[nodiscard]] std::uint64_t progress_bytes() const noexcept;

  /// Dismisses the workers. `tail` is how long the driver waited for the compute stream once
  /// the pipeline had settled.
  [[nodiscard]] Counters counters(Clock::duration tail);

 private:
  enum class Tasks : std::uint8_t { copies, slices, all };

  bool help() noexcept override;
  bool work(Tasks tasks) noexcept;
  bool do_tasks(Tasks tasks);
  bool try_lending();
  void record_driver_poll() noexcept;
  void throw_if_failed() const;
  void run_step(const InputChunk& input);

  const Lane& lane_;
  ThreadPool& workers_;
  const PipelineSpec& spec_;
  std::int64_t helpers_;
  /// The driver has only this pipeline, on a GPU, so it can queue all copies itself.
  bool has_own_driver_ = lane_.device.info().is_gpu() && spec_.upload.chunk_queue == nullptr;
  bool spares_driver_;
  UploadStage upload_;
  std::optional<DownloadStage> download_;
  std::optional<InputChunk> waiting_;  ///< For an output slot.
  StreamTimer step_timer_{lane_.timing, Track::compute, lane_.compute};
  Clock::duration step_time_{};  ///< On the host.

  /// Until then the driving thread queues the copies.
  alignas(cache_line) std::atomic<Clock::time_point> driver_present_until_{};
  /// A worker has got something done since the driving thread's patience last ran out.
  std::atomic<bool> is_helped_ = false;

  std::atomic<bool> failed_ = false;
  std::once_flag first_failure_;
  std::exception_ptr failure_;
  std::optional<ThreadPool::Posting> posting_;  ///< Last, so that the workers leave first.
};

}  // namespace gpuferry::detail
