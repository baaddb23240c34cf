#include <fmt/format.h>

#include <cmath>

#include "engine/diagnostics/planner/calibrate.hpp"
#include "engine/exec/columns.hpp"
#include "engine/exec/cost_model/planned_choice.hpp"
#include "engine/exec/runtime.hpp"
#include "gpuferry/engine.hpp"

namespace gpuferry {
namespace {

using namespace detail;

Work work_for(const PlanOptions& options) {
  if (options.kernel_seconds &&
      !(*options.kernel_seconds >= 0 && std::isfinite(*options.kernel_seconds))) {
    throw Error(ErrorKind::argument, "a kernel's time must be finite, and zero or more.");
  }
  if (options.call == PlannedCall::normalize) {
    return work_of(options.method);
  }
  return options.call == PlannedCall::stats ? Work::stats : Work::transform;
}

/// A job, and a machine's calibration.
class PlanBuilder {
 public:
  /// `is_planned` is false for a table, for which "auto" goes by `text_bytes` and not by the times.
  PlanBuilder(Runtime& runtime, const CallOptions& call, const PlanOptions& options, Workload job,
              bool is_planned, std::size_t text_bytes = 0)
      : settings_(runtime.settings()),
        machine_(calibrate(runtime, call, Calibrating::if_missing)),
        job_(job),
        is_planned_(is_planned),
        text_bytes_(text_bytes) {
    using Side = Workload::Side;
    if (options.pinned && job.in == Side::pageable) {
      job_.in = Side::pinned;
    }
    if (job.work == Work::stats) {
      job_.out = Side::none;
    } else if (options.to == Place::device && machine_.model != nullptr) {
      job_.out = Side::device;
    } else if (options.pinned) {
      job_.out = Side::pinned;
    } else if (job.in == Side::copied) {
      job_.out = Side::copied;
    }
  }

  [[nodiscard]] Plan plan(std::optional<double> kernel_seconds) const {
    Plan plan{.bytes = static_cast<std::size_t>(job_.bytes()),
              .warm = forecast(true),
              .fresh = forecast(false),
              .omits_decoding = !is_planned_};
    if (const GpuModel* gpu = machine_.model) {
      const double upload = upload_seconds(*gpu, job_);
      const double resident = resident_seconds(*gpu, job_);
      const double kernel = kernel_seconds.value_or(resident);
      plan.gpu = {.info = *machine_.gpu,
                  .start_seconds = GpuOffer{.model = *gpu, .has_context = false}.start_seconds(),
                  .resident_seconds = resident,
                  .upload_seconds = upload,
                  .kernel_seconds = kernel,
                  .overlap_gain = overlap_gain(upload, kernel)};
    }
    return plan;
  }

 private:
  // The choice is made as a job makes it, which counts on fresh pages only for a result that the
  // cache cannot keep.
  [[nodiscard]] Forecast forecast(bool is_warm) const {
    const CpuModel& cpu = machine_.all->cpu;
    const Workload chosen_for = job_.repeated(settings_.result_cache);
    const Workload timed = is_warm ? chosen_for : job_.repeated(0);
    const bool picks_threads =
        is_planned_ && job_.bytes() >= min_planned_bytes(is_warm && machine_.gpu);
    Forecast forecast{.device = "cpu",
                      .threads = picks_threads ? threads_for(cpu, job_) : settings_.threads,
                      .cpu_seconds = cpu_seconds(cpu, timed) + (is_warm ? 0 : cpu.start_seconds)};
    if (machine_.model == nullptr) {
      return forecast;
    }
    const GpuOffer gpu{*machine_.model, is_warm, settings_.device_memory};
    forecast.streamed_seconds = streamed_seconds(gpu, timed);
    if (job_.out == Workload::Side::device) {
      forecast.device = machine_.gpu->device;
      forecast.threads = settings_.threads;
      forecast.gpu_from_bytes = 0;
    } else if (is_planned_) {
      const SizeRange sizes = gpu_sizes(cpu, gpu, job_, settings_.result_cache);
      forecast.gpu_from_bytes = sizes.from;
      forecast.gpu_below_bytes = sizes.below;
      if (gpu_is_quicker(cpu, gpu, chosen_for)) {
        forecast.device = machine_.gpu->device;
        forecast.threads = threads_for(gpu.model, job_);
      }
    } else if (gpu_parses_sooner(text_bytes_, settings_.threads, is_warm)) {
      forecast.device = machine_.gpu->device;
    }
    return forecast;
  }

  const Settings& settings_;
  Calibrated machine_;
  Workload job_;
  bool is_planned_;
  std::size_t text_bytes_;
};

}  // namespace

Plan Engine::plan(const Input& input, const PlanOptions& options, const CallOptions& call) {
  const Work work = work_for(options);
  if (JobInput(input, usable(runtime_)->platform()).gpu()) {
    throw Error(
        ErrorKind::argument,
        "the data is on a GPU, and its jobs stay there. For their time, plan its size in bytes.");
  }
  const CallOptions on_cpu{.device = "cpu", .stop = call.stop, .progress = call.progress};
  Job job(runtime_, {.name = "plan", .input = &input, .call = on_cpu, .to = Place::host});
  const JobInput& job_input = job.input();
  const std::size_t text_bytes = job_input.dataset ? plain_text_bytes(*job_input.dataset) : 0;
  choose_columns(job, {}, false);
  if (!job_input.knows_length()) {
    throw Error(
        ErrorKind::argument,
        fmt::format("{}the input's size is unknown until it has been read. Plan a size in bytes.",
                    job_input.prefix()));
  }
  return PlanBuilder(*runtime_, call, options, workload_of(work, job_input), !job_input.dataset,
                     text_bytes)
      .plan(options.kernel_seconds);
}

Plan Engine::plan(std::size_t bytes, const PlanOptions& options, const CallOptions& call) {
  if (bytes > static_cast<std::size_t>(max_array_bytes)) {
    throw Error(ErrorKind::argument, fmt::format("no array has {} bytes. Plan at most {}.", bytes,
                                                 format_size(max_array_bytes)));
  }
  const Workload job{.work = work_for(options),
                     .elements = static_cast<double>(bytes) / sizeof(float)};
  return PlanBuilder(*usable(runtime_), call, options, job, true).plan(options.kernel_seconds);
}

void Engine::calibrate(const CallOptions& call) {
  detail::calibrate(*usable(runtime_), call, Calibrating::anew);
}

}  // namespace gpuferry
