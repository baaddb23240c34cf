#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "engine/codec/narrowing_tuner.hpp"
#include "engine/device/fork_guard.hpp"
#include "engine/device/gpu_clock.hpp"
#include "engine/device/platform.hpp"
#include "engine/exec/cost_model/calibration_cache.hpp"
#include "engine/exec/process_state.hpp"
#include "engine/exec/settings.hpp"
#include "engine/memory/budget.hpp"
#include "engine/memory/constant_cache.hpp"
#include "engine/memory/device_buffer.hpp"
#include "engine/memory/host_pool.hpp"
#include "engine/pipeline/memcpy_tuner.hpp"
#include "engine/pipeline/thread_pool.hpp"

namespace gpuferry::detail {

/// What an engine holds for one device.
struct DeviceState {
  DeviceState(std::shared_ptr<Device> opened, std::shared_ptr<Budget> working_budget)
      : device(std::move(opened)),
        events(*device),
        streams(*device),
        clock(*device),
        budget(std::move(working_budget)) {}

  [[nodiscard]] bool is_gpu() const noexcept { return device->info().is_gpu(); }

  std::shared_ptr<Device> device;
  Events events;
  Streams streams;
  GpuClock clock;
  std::shared_ptr<Budget> budget;          ///< On the CPU it is the host's.
  std::shared_ptr<DevicePool> pool;        ///< Null on the CPU.
  std::optional<ConstantCache> constants;  ///< Likewise.
};

/// What the calls of one engine share: threads, pools, budgets and devices. Thread-safe.
class Runtime {
 public:
  Runtime(const EngineOptions& options, std::shared_ptr<Platform> platform,
          std::shared_ptr<ProcessState> process);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime();

  /// The second throws in a forked child, which has none of the threads.
  [[nodiscard]] bool is_inherited() const noexcept { return fork_guard_.forked(); }
  void require_own_process() const;

  [[nodiscard]] const Settings& settings() const noexcept { return settings_; }
  [[nodiscard]] Platform& platform() const noexcept { return *platform_; }
  [[nodiscard]] ProcessState& process() const noexcept { return *process_; }
  [[nodiscard]] ThreadPool& workers() const noexcept { return *workers_; }
  [[nodiscard]] Budget& host_budget() const noexcept { return *host_budget_; }
  [[nodiscard]] HostPool& working_pool() const noexcept { return *working_pool_; }
  [[nodiscard]] HostPool& result_pool() const noexcept { return *result_pool_; }
  [[nodiscard]] const std::shared_ptr<RetireQueue>& retired() const noexcept { return retired_; }
  [[nodiscard]] MemcpyTuner& loops() noexcept { return loops_; }
  /// A reader that pulls sets the pace of its pass, so such passes are judged apart from the rest.
  /// So are inputs that the workers have to read or gather first.
  [[nodiscard]] NarrowingTuner& narrowing(bool is_pulled, bool is_dense) noexcept {
    return narrowing_[is_pulled ? 1 : 0][is_dense ? 1 : 0];
  }
  [[nodiscard]] CalibrationCache& calibration() noexcept { return calibration_; }

  /// Adds to the time that jobs have lost by staying off a GPU that is not open, and returns the
  /// sum.
  double forgo(double seconds) noexcept { return forgone_seconds_ += seconds; }

  /// Set while the files of a `save_async` are being written.
  [[nodiscard]] std::atomic<bool>& is_saving() noexcept { return is_saving_; }

  [[nodiscard]] const std::shared_ptr<Platform>& shared_platform() const noexcept {
    return platform_;
  }

  /// Starts the driver on first use.
  [[nodiscard]] const GpuCensus& census();

  /// Says, once, that a GPU is present and unusable.
  void warn_of_unusable_gpu();

  [[nodiscard]] DeviceState& cpu() noexcept { return cpu_; }

  /// Throws if there is no such GPU.
  void require_gpu(int ordinal);

  /// Opens the GPU on first use. Throws if there is no such one.
  [[nodiscard]] DeviceState& gpu(int ordinal);
  [[nodiscard]] bool has_opened(int ordinal);

  /// Throws if there is no such GPU. It creates no context.
  [[nodiscard]] const GpuInfo& describe(int ordinal);

  /// Memory for results, which no budget counts.
  [[nodiscard]] std::shared_ptr<std::byte> host_result(std::size_t bytes);
  [[nodiscard]] std::shared_ptr<DeviceBuffer> device_result(
      DeviceState& on, std::size_t bytes, DevicePool::Kind kind = DevicePool::Kind::plain);

  /// Declares that a result is for work on the stream of the call that made it.
  void record_call_stream(DeviceBuffer& result, Stream stream) const;

  /// Has the next call that may do so fence all that was dropped, however little.
  void ask_for_fences();
  void trim();
  [[nodiscard]] MemoryUse memory();

 private:
  std::vector<DeviceState*> open_gpus();
  void warn_of_unheard_errors() noexcept;

  ForkGuard fork_guard_;
  Settings settings_;
  std::shared_ptr<Platform> platform_;
  std::shared_ptr<ProcessState> process_;
  std::shared_ptr<ThreadPool> workers_;
  std::shared_ptr<RetireQueue> retired_ = std::make_shared<RetireQueue>();
  std::shared_ptr<Budget> host_budget_;
  std::shared_ptr<HostPool> working_pool_;
  std::shared_ptr<HostPool> result_pool_;
  MemcpyTuner loops_{settings_.threads};
  std::array<std::array<NarrowingTuner, 2>, 2> narrowing_;
  CalibrationCache calibration_{
      settings_.cache_dir,
      {settings_.cores, settings_.threads, settings_.chunk, settings_.host_memory}};
  std::atomic<double> forgone_seconds_ = 0;
  std::atomic<bool> is_saving_ = false;
  DeviceState cpu_;

  std::mutex mutex_;
  std::optional<GpuCensus> census_;
  std::atomic<bool> warned_ = false;
  std::map<int, GpuInfo> descriptions_;
  std::map<int, std::unique_ptr<DeviceState>> gpus_;
};

/// Throws for an engine that has been moved from, or that a forked child inherited.
const std::shared_ptr<Runtime>& usable(const std::shared_ptr<Runtime>& runtime);

}  // namespace gpuferry::detail
