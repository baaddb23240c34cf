#include "engine/exec/cost_model/planned_choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "engine/exec/device_choice.hpp"
#include "engine/io/csv/kernel_rules.hpp"
#include "engine/memory/sizes.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

/// A job that gains less than an engine's first call costs stays on the CPU, until such jobs have
/// lost that much between them.
bool is_worth_opening(Runtime& runtime, int ordinal, const CpuModel& cpu, const GpuModel& gpu,
                      const Workload& job) {
  if (runtime.has_opened(ordinal)) {
    return true;
  }
  const GpuOffer open{.model = gpu, .device_memory = runtime.settings().device_memory};
  return runtime.forgo(cpu_seconds(cpu, job) - streamed_seconds(open, job)) >=
         gpu.first_call_seconds;
}

/// Opens the GPU. The CPU can do the job, so one that is full or taken is no reason to fail it.
bool has_room(Runtime& runtime, int ordinal, double bytes,
              const std::function<bool(std::size_t budget)>& is_enough) {
  try {
    const DeviceState& state = runtime.gpu(ordinal);
    const std::size_t budget = state.budget->limit();
    // Asking what is free takes too long for a small job, which needs little.
    const bool is_small = bytes < static_cast<double>(8 * mib);
    return is_enough(budget) && (is_small || static_cast<double>(state.device->free_memory()) >=
                                                 std::min(static_cast<double>(budget), 2 * bytes));
  } catch (const Error& error) {
    runtime.settings().warn(fmt::format("{} Running on the CPU.", error.what()));
    return false;
  }
}

}  // namespace

Workload::Side side_of(const MemoryView& memory, Layout layout) {
  if (!memory.is_plain(layout)) {
    return Workload::Side::copied;
  }
  return memory.kind() == MemoryKind::pinned ? Workload::Side::pinned : Workload::Side::pageable;
}

Workload workload_of(Work work, const JobInput& input) {
  const ArrayInfo& info = input.info;
  return {.work = work,
          .elements = static_cast<double>(element_count(info.shape)),
          .in_size = static_cast<double>(size_of(info.dtype)),
          .out_size = static_cast<double>(size_of(default_scaled_dtype(info))),
          .in = input.memory ? side_of(*input.memory, info.layout) : Workload::Side::copied};
}

PlannedChoice plan_host_job(Runtime& runtime, Stream stream, const Workload& asked) {
  const Workload job = asked.repeated(runtime.settings().result_cache);
  const PlannedChoice unplanned{.threads = runtime.settings().threads};
  if (job.bytes() < min_planned_bytes(true)) {
    return unplanned;
  }
  const int ordinal = default_gpu(runtime.platform(), stream);
  const bool has_context = runtime.platform().has_context(ordinal);
  const auto calibration =
      job.bytes() < min_planned_bytes(has_context) ? nullptr : runtime.calibration().get();
  if (!calibration) {
    return unplanned;
  }
  const auto could_win = [&](const GpuModel& gpu) {
    return gpu_is_quicker(calibration->cpu, {gpu, has_context, runtime.settings().device_memory},
                          job);
  };
  if (std::ranges::any_of(calibration->gpus, could_win) && ordinal < runtime.census().count) {
    const GpuModel* gpu =
        calibration->find(runtime.describe(ordinal).uuid, runtime.census().driver);
    if (gpu != nullptr && could_win(*gpu) &&
        (!has_context || is_worth_opening(runtime, ordinal, calibration->cpu, *gpu, job)) &&
        has_room(runtime, ordinal, job.bytes(), [&](std::size_t budget) {
          return gpu_is_quicker(calibration->cpu, {.model = *gpu, .device_memory = budget}, job);
        })) {
      return {true, threads_for(*gpu, job)};
    }
  }
  return {false, threads_for(calibration->cpu, job)};
}

std::size_t plain_text_bytes(Dataset& dataset) {
  std::size_t bytes = 0;
  for (const TextPart& part : (dataset.whole() ? *dataset.whole() : dataset).text_parts({})) {
    bytes += static_cast<std::size_t>(part.table->stored_bytes());
  }
  return bytes;
}

bool gpu_parses_sooner(std::size_t text_bytes, int threads, bool has_context) {
  // What a thread parses while a CUDA context is created.
  constexpr std::size_t worth_a_start = 128 * mib;
  return text_bytes >= (has_context ? 8 * mib : static_cast<std::size_t>(threads) * worth_a_start);
}

bool takes_gpu_for_text(Runtime& runtime, Stream stream, Dataset& dataset) {
  const std::size_t bytes = plain_text_bytes(dataset);
  const int threads = runtime.settings().threads;
  if (!gpu_parses_sooner(bytes, threads, true)) {
    return false;
  }
  const int ordinal = default_gpu(runtime.platform(), stream);
  // Its records take up to four times as much as the text.
  return gpu_parses_sooner(bytes, threads, runtime.platform().has_context(ordinal)) &&
         ordinal < runtime.census().count &&
         has_room(
             runtime, ordinal, 2 * static_cast<double>(bytes),
             [](std::size_t budget) { return budget >= 64 * mib; });
}

}  // namespace gpuferry::detail
