#include "engine/ops/transfer/job_series.hpp"

#include <algorithm>
#include <utility>

#include "engine/core/notes.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {

JobSeries::JobSeries(const std::shared_ptr<Runtime>& runtime, const char* name,
                     const CallOptions& call)
    : runtime_(runtime), name_(name), call_(call), part_call_(call) {
  part_call_.report = call.report != nullptr ? &part_ : nullptr;
  if (call.progress) {
    part_call_.progress = [this](const Progress& part) {
      call_.progress(total_bytes_ == 0 ? part
                                       : Progress{std::min(whole_.bytes + part.bytes, total_bytes_),
                                                  total_bytes_});
    };
  }
}

JobRequest JobSeries::request(Place to) const {
  return {.name = name_, .call = part_call_, .to = to, .needs = {.only_moves = true}};
}

JobRequest JobSeries::request_on_cpu() {
  if (!cpu_call_) {
    cpu_call_.emplace(part_call_).device = "cpu";
  }
  return {.name = name_, .call = *cpu_call_, .to = Place::host, .needs = {.only_moves = true}};
}

void JobSeries::tick() {
  if (call_.stop.stop_requested()) {
    throw Error(ErrorKind::cancelled, "the job was cancelled.");
  }
  if (const Clock::time_point now = Clock::now();
      call_.progress && now - last_progress_ >= progress_interval) {
    last_progress_ = now;
    part_call_.progress({});
  }
}

// The longest job says how the data travelled.
void JobSeries::finish(Job& job) {
  job.finish();
  const RunFigures& part = job.report().figures();
  const std::uint64_t bytes = whole_.bytes + part.bytes;
  const Counters counters = whole_.counters += part.counters;
  if (part.seconds >= whole_.seconds) {
    whole_ = part;
    std::swap(longest_, part_);
    longest_.device = job.devices().name();
  }
  whole_.bytes = bytes;
  whole_.counters = counters;
}

void JobSeries::publish(const std::vector<Message>& notes) {
  whole_.bytes = total_bytes_ > 0 ? total_bytes_ : whole_.bytes;
  whole_.seconds = to_seconds(Clock::now() - start_);
  if (call_.report == nullptr) {
    whole_.keep_as_last_run(longest_.device);
    return;
  }
  RunReport& report = *call_.report = whole_.report_on(std::move(longest_.device));
  report.skipped_columns = std::move(longest_.skipped_columns);
  report.notes = std::move(longest_.notes);
  append(report.notes, notes);
}

}  // namespace gpuferry::detail
