#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "engine/device/stream_timer.hpp"
#include "engine/exec/caller_order.hpp"
#include "engine/exec/job_devices.hpp"
#include "engine/exec/job_report.hpp"
#include "engine/exec/operands.hpp"
#include "engine/exec/pending_work.hpp"
#include "gpuferry/chunk.hpp"

namespace gpuferry::detail {

/// What a call asks for, as far as its device and its ordering depend on it.
struct JobRequest {
  const char* name;  ///< Of the call; a literal.
  const Input* input = nullptr;
  const Output* output = nullptr;
  const CallOptions& call;

  /// Where a returned result goes. Unset: where the input is.
  std::optional<Place> to{};
  JobNeeds needs{};

  /// What the call reads of the caller's memory, where `input` does not show that.
  CallerMemory memory{};
  InCapture in_capture = InCapture::refused;
  Queueing queueing = Queueing::none;  ///< What it asks for. `Job::is_queued` says what it got.
  bool is_task = false;                ///< Its start has looked at the retire queue already.
  bool is_loader = false;              ///< It runs beside the work that it feeds.

  /// For an operation that can honour `CallOptions::non_blocking`.
  void allow_non_blocking() noexcept {
    queueing = call.non_blocking ? Queueing::non_blocking : Queueing::none;
  }
};

/// One call, from its checks to its report. An operation gets a job, and runs passes with it:
///
///     Job job(runtime, {.name = "upload", .input = &input, .call = call, .to = Place::device});
///     Array result = run_transfer(job, options);
///     job.finish();
///
/// Making it checks the operands, chooses the device and records events on the caller's streams, so
/// that is done on the caller's thread. It may then run on another.
///
/// A job that is asked not to wait **is queued** if a GPU can read its input without the host:
/// device memory, pinned memory, or a few kilobytes that it has copied there. All its work then
/// goes on one stream, as `pending()` work. Any other input crosses in an ordinary pass, of which
/// only the last move into the caller's memory is left pending.
class Job {
 public:
  Job(std::shared_ptr<Runtime> runtime, const JobRequest& request);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() = default;

  [[nodiscard]] Runtime& runtime() const noexcept { return *runtime_; }
  [[nodiscard]] const Operands& operands() const noexcept { return operands_; }
  [[nodiscard]] JobDevices& devices() noexcept { return devices_; }
  [[nodiscard]] CallerOrder& order() noexcept { return order_; }
  [[nodiscard]] JobReport& report() noexcept { return report_; }
  [[nodiscard]] PendingWork& pending() noexcept { return pending_; }
  [[nodiscard]] const char* name() const noexcept { return name_; }

  [[nodiscard]] bool is_queued() const noexcept { return is_queued_; }
  /// Makes it an ordinary job, which waits. Nothing may have been queued yet.
  void stop_queueing();
  /// Waits for the pending work, unless the job is queued.
  void settle();

  /// Of a job that has one. Choosing columns or spilling changes it.
  [[nodiscard]] JobInput& input() { return operands_.input.value(); }
  /// For a job that was made with none, as its input needs the job's device.
  void set_input(JobInput input) { operands_.input.emplace(std::move(input)); }
  [[nodiscard]] DeviceState& device() const noexcept { return devices_.first(); }
  /// The devices that may share its passes. Ask once the input's size is known.
  [[nodiscard]] const Team& team() { return devices_.team(*runtime_, input()); }
  /// Where a returned result goes, and the stream that it is for.
  [[nodiscard]] Place result_place() const noexcept { return result_place_; }
  [[nodiscard]] Stream stream() const noexcept { return call_.stream; }
  /// How much of its work on this device is timed.
  [[nodiscard]] GpuTiming timing(DeviceState& device) const noexcept;

  /// Orders one of the job's streams after what the caller had queued.
  void follow_caller(Stream stream);
  /// The same for the host, before it touches memory that the caller's queued work may be using.
  void await_caller();
  /// Waits on the host for all of that work, after which no stream of any GPU has to.
  void catch_up_with_caller();

  /// Whether it is no loader's, its caller is waiting for it, and no work is queued on its GPU.
  [[nodiscard]] bool has_gpu_to_itself();

  /// Waits for earlier calls that may yet refuse a value of its input, and throws if one has.
  void require_sound_input() { require_sound_input(operands_); }
  /// The same for one of many arrays, which are not the job's own operands.
  void require_sound_input(const Operands& operands);

  /// Says which memory its result is in.
  void record_result(ByteRange written) noexcept { written_ = written; }
  /// Tells the mirrors of the output's memory that it has been written, whole or in part.
  void announce_write() const;

  void also_stop_on(std::stop_token token) { second_stop_ = std::move(token); }
  /// For any thread.
  void throw_if_cancelled() const;
  /// Every wait calls this: it throws if the call is cancelled, and reports progress when that is
  /// due. `bytes` is how much input the current pass has dealt with.
  void tick(std::uint64_t bytes = 0);

  /// Hands over its pending work, fills in the caller's report, and adds it to a recording.
  Completion finish();

 private:
  void await_caller_work();
  void watch_caller();
  [[nodiscard]] bool can_queue(Queueing queueing) const;
  [[nodiscard]] bool gpu_can_read_input() const;
  void await_room_in_flight();
  void map_input();

  const char* name_;
  JobReport report_;
  std::shared_ptr<Runtime> runtime_;
  CallOptions call_;
  std::stop_token second_stop_;
  Operands operands_;
  Place result_place_;
  JobDevices devices_;
  CallerOrder order_;
  PendingWork pending_{*runtime_, device(), order_, [this] { tick(); }};
  ByteRange written_;
  bool is_queued_ = false;
  bool has_user_step_;
  bool is_loader_;
  bool is_behind_caller_ = false;  ///< Watched only for the report.
};

}  // namespace gpuferry::detail
