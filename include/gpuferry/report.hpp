#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gpuferry/message.hpp"

namespace gpuferry {

/// How far a call has come. Input that is passed over twice counts twice.
struct Progress {
  std::uint64_t bytes = 0;
  std::uint64_t total_bytes = 0;  ///< Zero while it is unknown.
};

struct RunReport {
  std::string device;  ///< "cuda:0" or "cpu".

  /// How the data travelled: "staged" (through the pinned ring), "pinned" (straight from or to the
  /// caller's pinned memory), "direct" (one small copy), "resident" (it stayed on the GPU),
  /// "packed", "decoded" (text or Parquet that the GPU decoded), "managed" (its pages migrated),
  /// "two-pass" (the input crossed twice) or "cpu".
  std::string path;

  std::uint64_t bytes = 0;       ///< Of the input.
  std::uint64_t wire_bytes = 0;  ///< That crossed the link, both ways together.
  double seconds = 0;

  /// "link", "source" (reading or copying the input), "sink", "compute", or "latency" when fixed
  /// costs took most of the time.
  std::string limited_by;

  /// A table's columns that were left out, as they are not numeric.
  std::vector<std::string> skipped_columns;

  /// Of a load into outputs that was not strict: the outputs that the files have no array for, and
  /// the arrays that have no output.
  std::vector<std::string> missing{};
  std::vector<std::string> unexpected{};

  /// All that the call left out, assumed or altered unasked: those columns, files of a folder, rows
  /// with no value and the like.
  std::vector<Message> notes;

  /// The time for which each stage was busy. Stages overlap, and one that threads share counts
  /// their mean. Times on the GPU are estimated from samples, except while a `Trace` records.
  double source_seconds = 0;
  double upload_seconds = 0;
  double compute_seconds = 0;
  double download_seconds = 0;
  double sink_seconds = 0;  ///< For an epoch of batches, its consumer.

  double setup_seconds = 0;  ///< Outside all stages: opening the GPU, allocating, pinning.
  double wait_seconds = 0;   ///< Until the work that the caller had queued before the call ended.
  double gpu_seconds = 0;    ///< For which the call's kernels ran.
  double stall_seconds = 0;  ///< For which the link stood still, between its first copy and last.

  double link_use = 0;  ///< The share of `seconds` in which the link was copying.
  double overlap = 0;   ///< The share of the stages' time that was hidden behind other stages.
  int threads = 0;      ///< The most that the call could use.

  /// The most working memory that the call held on its device at one time, results aside.
  std::uint64_t peak_device_bytes = 0;

  /// Of text or Parquet on a GPU: the blocks or the column chunks that its kernels decoded,
  /// and those that they left to the host.
  std::uint64_t gpu_blocks = 0;
  std::uint64_t host_blocks = 0;
};

/// Of this thread's last call that was given no `CallOptions::report`. Such a call only leaves a
/// few figures, from which this is worked out now. So it has no notes, and no times by the GPU's
/// clock.
[[nodiscard]] std::optional<RunReport> last_run();

/// One line: "cuda:0 (staged): 1 GiB in 21.3 ms, 50.4 GB/s, limited by link", and the stages.
[[nodiscard]] std::string to_string(const RunReport& report);

/// An engine's memory, in bytes.
struct MemoryUse {
  std::size_t host_working = 0;  ///< Reserved by running calls, against `host_memory`.
  std::size_t host_working_peak = 0;
  std::size_t host_idle = 0;       ///< Rings, pinned arrays and results that wait for reuse.
  std::size_t pinned = 0;          ///< Locked by the engine's pools, in use or idle.
  std::size_t device_working = 0;  ///< Reserved against `device_memory`, over all GPUs.
  std::size_t device_working_peak = 0;
  std::size_t device_in_use = 0;  ///< Results and working memory, over all GPUs.

  /// All else that the engine holds on GPUs: dropped arrays that wait for queued work or for reuse,
  /// and the rest of the driver's pool.
  std::size_t device_idle = 0;
};

struct GpuInfo {
  std::string device;   ///< "cuda:0"
  std::string product;  ///< "NVIDIA H200"
  std::size_t memory = 0;
  std::string uuid{};         ///< "GPU-8f6f0c2e-…", as nvidia-smi prints it.
  std::string pci_address{};  ///< "0000:1b:00.0"
};

}  // namespace gpuferry
