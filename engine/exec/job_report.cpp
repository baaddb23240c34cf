#include "engine/exec/job_report.hpp"

#include <array>
#include <chrono>

#include "engine/core/notes.hpp"
#include "engine/trace/recorder.hpp"

namespace gpuferry::detail {
namespace {

constexpr std::ptrdiff_t max_recorded_names = 20;
constexpr std::array path_names{"resident", "managed", "direct",  "pinned",
                                "staged",   "packed",  "decoded", "two-pass"};

/// It has no destructor, so that a call may come as late as it likes in its thread's life.
struct LastRun {
  std::array<char, 128> device{};  ///< Ends with a zero.
  RunFigures figures;
};

thread_local LastRun last_of_thread;

}  // namespace

RunReport RunFigures::report_on(std::string device) const {
  const char* path_name = device == "cpu" ? "cpu" : path_names[static_cast<std::size_t>(path)];
  RunReport report{.device = std::move(device),
                   .path = path_name,
                   .bytes = bytes,
                   .seconds = seconds,
                   .wait_seconds = wait_seconds,
                   .threads = threads,
                   .peak_device_bytes = peak_device_bytes,
                   .gpu_blocks = blocks.on_gpu,
                   .host_blocks = blocks.on_host};
  explain(report, counters);
  return report;
}

void RunFigures::keep_as_last_run(std::string_view device) const noexcept {
  LastRun& last = last_of_thread;
  last.device[device.copy(last.device.data(), last.device.size() - 1)] = 0;
  last.figures = *this;
}

bool JobReport::is_read() const noexcept { return wanted_ != nullptr || is_recording(); }

std::optional<Progress> JobReport::progress(std::uint64_t bytes) {
  const Clock::time_point now = Clock::now();
  if (now - last_progress_ < progress_interval) {
    return std::nullopt;
  }
  last_progress_ = now;
  const std::uint64_t done = passed_bytes_ + (bytes * narrowed_by_);
  const std::uint64_t total = figures_.bytes * static_cast<std::uint64_t>(passes_);
  return Progress{.bytes = total == 0 ? done : std::min(done, total), .total_bytes = total};
}

void JobReport::add_pass(const Counters& counters, std::uint64_t input_bytes) {
  figures_.counters += counters;
  figures_.bytes = input_bytes * narrowed_by_;
  passed_bytes_ += figures_.bytes;
}

void JobReport::add_source_time(Clock::duration time) {
  figures_.counters += {.source_seconds = to_seconds(time), .pass_seconds = to_seconds(time)};
}

void JobReport::add_sink_time(Clock::duration time) {
  figures_.counters += {.sink_seconds = to_seconds(time), .pass_seconds = to_seconds(time)};
}

void JobReport::publish(const std::string& device, int threads, const JobInput* input,
                        const Sink* sink) {
  figures_.seconds = to_seconds(Clock::now() - start_);
  figures_.threads = threads;
  if (wanted_ == nullptr) {
    figures_.keep_as_last_run(device);
  }
  if (!is_read()) {
    return;
  }
  RunReport report = figures_.report_on(device);
  if (input != nullptr) {
    report.skipped_columns = input->info.skipped_columns;
    report.notes = input->notes();
  }
  if (sink != nullptr) {
    append(report.notes, sink->notes());
  }
  if (is_recording()) {
    RecordedRun run{.call = call_, .start = start_, .report = report};
    if (input != nullptr) {
      const std::vector<std::string>& names = input->info.column_names;
      run.input = input->name;
      run.columns.assign(names.begin(),
                         names.begin() + std::min(std::ssize(names), max_recorded_names));
      run.column_count = names.size();
    }
    record_run(std::move(run));
  }
  if (wanted_ != nullptr) {
    *wanted_ = std::move(report);
  }
}

}  // namespace gpuferry::detail

std::optional<gpuferry::RunReport> gpuferry::last_run() {
  const detail::LastRun& last = detail::last_of_thread;
  return last.device[0] != 0 ? std::optional(last.figures.report_on(last.device.data()))
                             : std::nullopt;
}
