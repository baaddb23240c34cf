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

}  // namespace

bool JobReport::is_read() const noexcept { return wanted_ != nullptr || is_recording(); }

std::optional<Progress> JobReport::progress(std::uint64_t bytes) {
  const Clock::time_point now = Clock::now();
  if (now - last_progress_ < progress_interval) {
    return std::nullopt;
  }
  last_progress_ = now;
  const std::uint64_t done = passed_bytes_ + (bytes * narrowed_by_);
  const std::uint64_t total = input_bytes_ * static_cast<std::uint64_t>(passes_);
  return Progress{.bytes = total == 0 ? done : std::min(done, total), .total_bytes = total};
}

void JobReport::add_pass(const Counters& counters, std::uint64_t input_bytes) {
  counters_ += counters;
  input_bytes_ = input_bytes * narrowed_by_;
  passed_bytes_ += input_bytes_;
}

void JobReport::add_source_time(Clock::duration time) {
  counters_ += {.source_seconds = to_seconds(time), .pass_seconds = to_seconds(time)};
}

void JobReport::add_sink_time(Clock::duration time) {
  counters_ += {.sink_seconds = to_seconds(time), .pass_seconds = to_seconds(time)};
}

void JobReport::publish(std::string device, int threads, const JobInput* input, const Sink* sink) {
  const char* path = device == "cpu" ? "cpu" : path_names[static_cast<std::size_t>(path_)];
  RunReport report{.device = std::move(device),
                   .path = path,
                   .bytes = input_bytes_,
                   .seconds = to_seconds(Clock::now() - start_),
                   .wait_seconds = wait_seconds_,
                   .threads = threads,
                   .peak_device_bytes = peak_bytes_,
                   .gpu_blocks = blocks_.on_gpu,
                   .host_blocks = blocks_.on_host};
  if (input != nullptr) {
    report.skipped_columns = input->info.skipped_columns;
    report.notes = input->notes();
  }
  if (sink != nullptr) {
    append(report.notes, sink->notes());
  }
  explain(report, counters_);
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
