#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gpuferry/array.hpp"
#include "gpuferry/checkpoint.hpp"
#include "gpuferry/chunk.hpp"
#include "gpuferry/files.hpp"
#include "gpuferry/managed.hpp"
#include "gpuferry/operand.hpp"
#include "gpuferry/options.hpp"
#include "gpuferry/packed.hpp"
#include "gpuferry/plan.hpp"
#include "gpuferry/prefetch.hpp"
#include "gpuferry/report.hpp"
#include "gpuferry/scaler.hpp"
#include "gpuferry/stats.hpp"
#include "gpuferry/task.hpp"

namespace gpuferry {

class Batches;
struct BatchOptions;

namespace detail {
class Runtime;
}

/// Owns the threads, streams and pools that move data. It touches a GPU only when a call needs
/// one. Any number of threads may call it at once, and so may a step.
///
/// A call returns once its input may be overwritten or freed, its host output is complete, and its
/// device output is ready for work queued on `CallOptions::stream`, unless it is given
/// `CallOptions::non_blocking`. A call that throws leaves no work in flight, and the engine works
/// again.
class Engine {
 public:
  explicit Engine(const EngineOptions& options = {});
  Engine(Engine&&) noexcept = default;
  Engine& operator=(Engine&&) noexcept = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() = default;

  [[nodiscard]] DeviceArray upload(const Input& input, const TransferOptions& options = {},
                                   const CallOptions& call = {});

  /// Sends many arrays in one transfer. Each result is aligned to 256 bytes and in row order. Small
  /// neighbours share an allocation of up to 2 MiB.
  [[nodiscard]] std::vector<DeviceArray> upload_many(std::span<const HostView> inputs,
                                                     const CallOptions& call = {});
  [[nodiscard]] std::vector<DeviceArray> upload_many(std::span<const HostView> inputs,
                                                     const ManyOptions& options,
                                                     const CallOptions& call);

  /// The same into the caller's arrays on one device, each converted to its output's type. All are
  /// checked before any is written. Outputs may be the same array, which then gets the last of its
  /// inputs, but may not overlap each other, or the inputs, in any other way. An input may be on
  /// that device already.
  void upload_many(std::span<const Input> inputs, std::span<const Output> outputs,
                   const ManyOptions& options, const CallOptions& call = {});

  /// The way back, for arrays on any device.
  [[nodiscard]] std::vector<HostArray> download_many(std::span<const Input> inputs,
                                                     const ManyOptions& options = {},
                                                     const CallOptions& call = {});
  void download_many(std::span<const Input> inputs, std::span<const Output> outputs,
                     const ManyOptions& options, const CallOptions& call = {});

  /// `out[rows.out] = source[rows.source]`, between any two of host and GPU memory. An index that
  /// is out of range, or repeated in `rows.out`, is an error, and then nothing is written.
  void copy_rows(const Input& source, const Output& out, const RowIndices& rows,
                 const CallOptions& call = {});

  /// Uploads what `open` would open or, unless one is chosen, all arrays of npz and safetensors
  /// files, in the files' order. They are allocated as those of `upload_many` are.
  [[nodiscard]] std::vector<NamedArray> load(const Paths& paths, const LoadOptions& options = {},
                                             const CallOptions& call = {});

  /// The same into memory from the caller's allocator, which is asked once for each array.
  [[nodiscard]] std::vector<NamedAllocation> load(const Paths& paths, const OutputFactory& allocate,
                                                  const LoadOptions& options,
                                                  const CallOptions& call = {});

  /// The same into the caller's arrays, each converted to its output's type. All names and shapes
  /// are checked before anything is written.
  void load(const Paths& paths, std::span<const NamedOutput> outputs, const LoadOptions& options,
            const CallOptions& call = {});

  /// Writes arrays on any device as a safetensors checkpoint, which replaces an old one only when
  /// it is whole. Arrays that are the same view of one memory are tied, and are written once.
  void save(std::span<const NamedInput> arrays, const std::filesystem::path& path,
            const SaveOptions& options = {}, const CallOptions& call = {});

  /// Returns once it has a copy of the values, which lies outside `host_memory`. It throws what it
  /// finds until then. The engine's next save first waits for its files.
  Task<void> save_async(std::span<const NamedInput> arrays, const std::filesystem::path& path,
                        const SaveOptions& options = {}, const CallOptions& call = {});

  /// Calls `upload_many` on the producer's items, on a thread of its own that stays a bounded
  /// number of items ahead. It fills in no report.
  [[nodiscard]] Prefetcher prefetch(Producer producer, const PrefetchOptions& options = {},
                                    const CallOptions& call = {});

  /// Cuts inputs of one length into batches on the device (gpuferry/batches.hpp). The result
  /// borrows the inputs, and keeps `call` for all its epochs. A table may be read once here.
  [[nodiscard]] Batches batches(std::vector<Input> inputs, const BatchOptions& options,
                                const CallOptions& call = {});

  [[nodiscard]] HostArray download(const Input& input, const TransferOptions& options = {},
                                   const CallOptions& call = {});

  /// An upload or download into the caller's memory or a sink, converted to the output's type
  /// and layout.
  void copy(const Input& input, const Output& output, const CallOptions& call = {});

  /// The same for some of the columns, or into a sink as another type.
  void copy(const Input& input, const Output& output, const TransferOptions& options,
            const CallOptions& call);

  /// Compresses the input once, for data that will be sent many times. The work is the CPU's, and
  /// the memory is pinned if the call's device is a GPU.
  [[nodiscard]] Packed pack(const Input& input, const PackOptions& options = {},
                            const CallOptions& call = {});

  [[nodiscard]] Stats stats(const Input& input, const StatsOptions& options = {},
                            const CallOptions& call = {});

  /// NaN is skipped in the statistics and kept. An infinity or an empty input is an error, raised
  /// before any output is written.
  [[nodiscard]] Array normalize(const Input& input, const NormalizeOptions& options = {},
                                const CallOptions& call = {});
  void normalize(const Input& input, const Output& output, const NormalizeOptions& options = {},
                 const CallOptions& call = {});

  /// `fit` replaces what the scaler has learnt, and `partial_fit` adds rows to it, which robust
  /// cannot do. A call that throws leaves the scaler as it was.
  void fit(Scaler& scaler, const Input& input, const CallOptions& call = {});
  void partial_fit(Scaler& scaler, const Input& input, const CallOptions& call = {});

  /// `fit` and `transform` in one job, whose input crosses once where there is room, and may be a
  /// pipe. `options.columns` must be empty: the scaler's own are taken.
  [[nodiscard]] Array fit_transform(Scaler& scaler, const Input& input,
                                    const TransformOptions& options = {},
                                    const CallOptions& call = {});
  void fit_transform(Scaler& scaler, const Input& input, const Output& output,
                     const TransformOptions& options = {}, const CallOptions& call = {});

  /// Applies a fitted scaler, or undoes it, in one pass. Columns match by name where both sides
  /// have names, else by position, and one dimension of the scaler's width is one row. An infinity
  /// or a result that its type cannot hold is an error, by when output may have been written.
  [[nodiscard]] Array transform(const Scaler& scaler, const Input& input,
                                const TransformOptions& options = {}, const CallOptions& call = {});
  void transform(const Scaler& scaler, const Input& input, const Output& output,
                 const TransformOptions& options = {}, const CallOptions& call = {});
  [[nodiscard]] Array inverse_transform(const Scaler& scaler, const Input& input,
                                        const TransformOptions& options = {},
                                        const CallOptions& call = {});
  void inverse_transform(const Scaler& scaler, const Input& input, const Output& output,
                         const TransformOptions& options = {}, const CallOptions& call = {});

  /// Runs a step over the input chunk by chunk, with the copies overlapped around it. The step is
  /// called in order, on the calling thread, with no lock held.
  [[nodiscard]] Array map_chunks(const Input& input, const Steps& steps,
                                 const MapOptions& options = {}, const CallOptions& call = {});
  void map_chunks(const Input& input, const Output& output, const Steps& steps,
                  const MapOptions& options = {}, const CallOptions& call = {});

  /// The same with no output, for a reduction of the caller's own. The work of each chunk is
  /// ordered after that of the one before, and all of it is done when the call returns. Where
  /// several GPUs are named, it uses only one: the stream's, else the first.
  void for_each_chunk(const Input& input, const Steps& steps, const ChunkOptions& options = {},
                      const CallOptions& call = {});

  /// The same calls, returning at once. Each is ordered after the work queued on its stream so
  /// far, and its output may be used once `Task::get` has returned.
  Task<DeviceArray> upload_async(const Input& input, const TransferOptions& options = {},
                                 const CallOptions& call = {});
  Task<void> copy_async(const Input& input, const Output& output, const CallOptions& call = {});
  Task<Stats> stats_async(const Input& input, const StatsOptions& options = {},
                          const CallOptions& call = {});
  Task<Array> normalize_async(const Input& input, const NormalizeOptions& options = {},
                              const CallOptions& call = {});
  Task<void> normalize_async(const Input& input, const Output& output,
                             const NormalizeOptions& options = {}, const CallOptions& call = {});
  Task<Array> map_chunks_async(const Input& input, const Steps& steps,
                               const MapOptions& options = {}, const CallOptions& call = {});
  Task<void> map_chunks_async(const Input& input, const Output& output, const Steps& steps,
                              const MapOptions& options = {}, const CallOptions& call = {});

  /// These take the values of GPU memory as they are at this point of the stream, so later work may
  /// overwrite them. They pass through pinned memory, and block where it cannot hold the result.
  Task<HostArray> download_async(const Input& input, const TransferOptions& options = {},
                                 const CallOptions& call = {});
  Task<void> download_async(const Input& input, const Output& output,
                            const TransferOptions& options = {}, const CallOptions& call = {});

  /// The same for many arrays. It throws at once for outputs that `download_many` would refuse, and
  /// copies an array that is on the host already before it returns.
  Task<void> download_many_async(std::span<const Input> inputs, std::span<const Output> outputs,
                                 const ManyOptions& options = {}, const CallOptions& call = {});

  /// Waits for the calls that did not, and for the files of `save_async`. It throws the oldest
  /// error that such calls have found and nobody has been told of. An engine that ends with such an
  /// error passes it to `EngineOptions::warn`.
  void synchronize(const CallOptions& call = {});

  /// Predicts a call's time on each device, for an input or for so many bytes of float32. It reads
  /// no more of the input than it takes to learn its size, and calibrates if that has not been
  /// done.
  [[nodiscard]] Plan plan(const Input& input, const PlanOptions& options = {},
                          const CallOptions& call = {});
  [[nodiscard]] Plan plan(std::size_t bytes, const PlanOptions& options = {},
                          const CallOptions& call = {});

  /// Times the CPU and the call's GPU anew, for some seconds and in about four times `host_memory`.
  /// "auto" goes by the result, in later processes too; without one it keeps host jobs on the CPU.
  void calibrate(const CallOptions& call = {});

  /// Uninitialized arrays from the engine's pools. With no GPU all three are ordinary memory.
  [[nodiscard]] DeviceArray device_empty(const Shape& shape, DType dtype,
                                         const CallOptions& call = {});
  [[nodiscard]] HostArray host_empty(const Shape& shape, DType dtype);
  [[nodiscard]] HostArray pinned_empty(const Shape& shape, DType dtype);

  /// Uninitialized unified memory, which nothing else allocates. More than the GPU has free is
  /// refused, since that can hang a shared one. With no GPU it is ordinary memory.
  [[nodiscard]] ManagedArray managed_empty(const Shape& shape, DType dtype,
                                           const ManagedOptions& options = {},
                                           const CallOptions& call = {});

  /// Pins the caller's memory, so that transfers skip the ring. Pinning takes longer than one
  /// transfer: it pays for a buffer that is reused. With no GPU it does nothing.
  [[nodiscard]] Pinned pin(const MutableHostView& view);

  /// The same for memory that may be read-only, such as a mapped file.
  [[nodiscard]] Pinned pin(const HostView& view);

  /// Returns once the work that a call on this input would follow is done, so that the host may
  /// touch pinned or unified memory.
  void wait_for_users(const Input& input, const CallOptions& call = {});

  /// Gives all idle memory back to the system, after waiting for the work that still uses it.
  void trim(const CallOptions& call = {});

  [[nodiscard]] MemoryUse memory() const;
  [[nodiscard]] int threads() const;

  /// The usable GPUs. It creates no CUDA context.
  [[nodiscard]] std::vector<GpuInfo> gpus() const;

 private:
  friend struct detail::Access;
  explicit Engine(std::shared_ptr<detail::Runtime> runtime);

  std::shared_ptr<detail::Runtime> runtime_;
};

/// "0.1.0"
[[nodiscard]] std::string_view version() noexcept;

/// False for a CPU-only build.
[[nodiscard]] bool built_with_cuda() noexcept;

}  // namespace gpuferry
