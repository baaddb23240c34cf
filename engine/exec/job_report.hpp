#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/codec/encoded_source.hpp"
#include "engine/exec/job_input.hpp"
#include "engine/trace/counters.hpp"
#include "gpuferry/options.hpp"
#include "gpuferry/report.hpp"
#include "gpuferry/sink.hpp"

namespace gpuferry::detail {

inline constexpr std::chrono::milliseconds progress_interval{50};

/// How a job's data travelled, from the quickest way to the slowest. `RunReport::path` names it.
enum class Path : std::uint8_t {
  resident,
  managed,
  direct,
  pinned,
  staged,
  packed,
  decoded,
  two_pass
};

/// What a call has measured. A `RunReport` is worked out from it, if anyone asks.
struct RunFigures {
  Path path = Path::resident;
  std::uint64_t bytes = 0;
  double seconds = 0;
  double wait_seconds = 0;
  int threads = 0;
  std::size_t peak_device_bytes = 0;
  BlockCounts blocks;
  Counters counters;

  [[nodiscard]] RunReport report_on(std::string device) const;
  /// For `last_run` on this thread.
  void keep_as_last_run(std::string_view device) const noexcept;
};

/// What a job has done so far: the figures behind its progress calls and its `RunReport`.
class JobReport {
 public:
  /// `call` is a literal. `wanted` is the caller's report, or null.
  JobReport(const char* call, RunReport* wanted) : call_(call), wanted_(wanted) {}

  /// Whether a whole report is wanted. Nothing is timed on the GPU otherwise.
  [[nodiscard]] bool is_read() const noexcept;
  /// For a job that its caller has left, whose report may be gone.
  void forget_caller() noexcept { wanted_ = nullptr; }

  /// The size of the job's input. Each pass that ends sets it again.
  void expect_bytes(std::uint64_t input_bytes) noexcept { figures_.bytes = input_bytes; }
  [[nodiscard]] std::uint64_t input_bytes() const noexcept { return figures_.bytes; }
  void expect_passes(int passes) noexcept { passes_ = passes; }
  void expect_another_pass() noexcept { ++passes_; }
  /// From now on each byte that a pass reads stands for so many of the job's input.
  void record_narrowing(std::uint64_t factor) noexcept { narrowed_by_ = factor; }

  /// What to tell the caller, if that is due. `bytes` is how much the current pass has read.
  [[nodiscard]] std::optional<Progress> progress(std::uint64_t bytes);

  void add_pass(const Counters& counters, std::uint64_t input_bytes);
  /// For a pass that surveys the input, and so is no part of the progress.
  void add_survey(const Counters& counters) { figures_.counters += counters; }
  void record_blocks(const BlockCounts& blocks) noexcept { figures_.blocks = blocks; }
  /// For time spent on the input or the output outside any pass.
  void add_source_time(Clock::duration time);
  void add_sink_time(Clock::duration time);
  [[nodiscard]] const RunFigures& figures() const noexcept { return figures_; }

  /// The job reports the slowest path that any of its data took.
  void record_path(Path path) noexcept { figures_.path = std::max(figures_.path, path); }
  [[nodiscard]] Path path() const noexcept { return figures_.path; }

  /// For the peak: the device memory of a pass that starts, and that which stays to the job's end.
  void record_pass_memory(std::size_t bytes) noexcept {
    figures_.peak_device_bytes = std::max(figures_.peak_device_bytes, kept_bytes_ + bytes);
  }
  void record_kept_memory(std::size_t bytes) noexcept { kept_bytes_ += bytes; }
  void record_freed_memory(std::size_t bytes) noexcept { kept_bytes_ -= bytes; }

  /// The work that the caller had queued has been seen to end.
  void record_caller_done() noexcept { figures_.wait_seconds = to_seconds(Clock::now() - start_); }

  /// Completes the figures. If a report is wanted, it fills in the caller's and adds it to a
  /// recording. `input` and `sink` may be null.
  void publish(const std::string& device, int threads, const JobInput* input, const Sink* sink);

 private:
  const char* call_;
  RunReport* wanted_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_progress_ = start_;
  int passes_ = 1;
  std::uint64_t passed_bytes_ = 0;
  std::uint64_t narrowed_by_ = 1;
  RunFigures figures_;
  std::size_t kept_bytes_ = 0;
};

}  // namespace gpuferry::detail
