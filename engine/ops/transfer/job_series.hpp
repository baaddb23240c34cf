#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/exec/job.hpp"

namespace gpuferry::detail {

/// Jobs that run one after another, which the caller sees as one call with one report.
///
///     JobSeries series(runtime, "load", call);
///     Job job(runtime, series.request(Place::device));
///     ...
///     series.finish(job);
///     series.publish();
class JobSeries {
 public:
  /// It borrows `runtime` and `call`. `name` is a literal.
  JobSeries(const std::shared_ptr<Runtime>& runtime, const char* name, const CallOptions& call);
  JobSeries(const JobSeries&) = delete;
  JobSeries& operator=(const JobSeries&) = delete;
  ~JobSeries() = default;

  [[nodiscard]] const std::shared_ptr<Runtime>& runtime() const noexcept { return runtime_; }
  [[nodiscard]] const CallOptions& call() const noexcept { return call_; }

  /// Adds to the input of all jobs, which progress and the report go by. With none, the jobs' own
  /// figures stand.
  void expect_bytes(std::uint64_t bytes) noexcept { total_bytes_ += bytes; }

  /// For a job that only moves data. The caller adds its operands.
  [[nodiscard]] JobRequest request(Place to) const;

  /// The same from host to host, which needs no GPU whatever device the call names.
  [[nodiscard]] JobRequest request_on_cpu();

  /// As `Job::tick`, for a wait and for a run of jobs that are each too short to report progress.
  void tick();

  /// In place of `job.finish()`.
  void finish(Job& job);

  /// Fills in the caller's report.
  void publish(const std::vector<Message>& notes = {});

 private:
  const std::shared_ptr<Runtime>& runtime_;
  const char* name_;
  const CallOptions& call_;
  CallOptions part_call_;
  std::optional<CallOptions> cpu_call_;
  RunReport part_;
  RunReport longest_;  ///< Of the parts. Without a report for the caller, it has only the device.
  RunFigures whole_;
  std::uint64_t total_bytes_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_progress_ = start_;
};

}  // namespace gpuferry::detail
