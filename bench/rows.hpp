#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "bench/report.hpp"
#include "bench/sources.hpp"
#include "bench/timing.hpp"
#include "gpuferry/engine.hpp"

namespace gpuferry::bench {

struct Settings {
  std::optional<int> threads{};
  std::optional<std::size_t> chunk{};
  std::filesystem::path cache_dir{};  ///< Empty, so that no calibration of the user's counts.
  bool plain = true;                  ///< Whether the plain peers run too.

  /// Every row makes an engine of its own, so that its first call is a cold one.
  [[nodiscard]] EngineOptions on(const std::string& device) const {
    return {.device = device, .threads = threads, .chunk = chunk, .cache_dir = cache_dir};
  }
  [[nodiscard]] EngineOptions on_gpu() const { return on("cuda:0"); }
};

/// In bytes a second.
struct GpuCeilings {
  double up = 0;
  double down = 0;
  double both_ways = 0;         ///< Each way, while the other is busy too.
  double device_to_device = 0;  ///< Read plus written.
};

/// What the rows share.
struct Bench {
  Settings settings;
  Sources sources{2 * gibibyte_of_floats};
  GpuCeilings ceilings{};
  Report report{};

  [[nodiscard]] std::optional<Timing> measure_plain(int repeats, const Trial& trial) const {
    return settings.plain ? std::optional(measure(repeats, trial)) : std::nullopt;
  }
};

void describe_host(Bench& bench);
void measure_host_ceilings(Bench& bench);
void cpu_row(Bench& bench);
void plan_rows(Bench& bench);
void trace_rows(Bench& bench);

/// What a child process of `plan_rows` does.
void time_fresh_call(const Settings& settings, const std::string& device, std::size_t bytes);

// The rest is defined in a build with CUDA only.

void measure_gpu_ceilings(Bench& bench);
void upload_row(Bench& bench);
void upload_40mb_row(Bench& bench);
void upload_4kib_row(Bench& bench);
void upload_cores_rows(Bench& bench);
void download_rows(Bench& bench);
void zscore_row(Bench& bench);
void minmax_row(Bench& bench);
void out_of_core_row(Bench& bench);
void growth_rows(Bench& bench);
void resident_rows(Bench& bench);
void start_rows(Bench& bench);
void bandwidth_row(Bench& bench);

/// What a child process of `start_rows` does.
void time_first_call(const Settings& settings, const std::string& row);

}  // namespace gpuferry::bench
