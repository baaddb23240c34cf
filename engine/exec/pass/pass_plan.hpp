#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>

#include "engine/codec/pinned_view.hpp"
#include "engine/exec/job_output.hpp"
#include "engine/exec/pass/chunk_op.hpp"
#include "engine/exec/pass/workspace.hpp"
#include "engine/pipeline/load_balancer.hpp"

namespace gpuferry::detail {

struct PassPlan;

/// What a pass's chunks have to be like. By default the planner is free.
struct ChunkLimits {
  /// Rows of the matrix in a chunk: exactly so many, or at least so many.
  std::optional<std::int64_t> rows{};
  std::int64_t min_rows = 1;
  bool whole_rows = false;  ///< Even where the pass transposes.
  /// The chunk size where nothing has to cross or be staged.
  std::size_t resident_bytes = std::numeric_limits<std::size_t>::max();
  /// Its tiles are to be no larger than those of this plan, and of their kind.
  const PassPlan* within = nullptr;
  /// They leave room for so many arrays of their own size, as far as the budget allows.
  std::size_t scratch_arrays = 0;
};

/// One trip over an input that is not empty: where the elements are, what is done to each chunk,
/// and where the result goes. All is borrowed.
struct PassSpec {
  const char* name = "";
  const JobInput& input;
  Matrix matrix;
  ChunkOp* op = nullptr;  ///< With none, the values stay as they are.
  /// With neither an op nor a target, the caller pulls the chunks.
  const JobOutput* target = nullptr;
  Matrix out_matrix{};  ///< Where its layout differs from the input's, the pass transposes.
  ChunkLimits limits{};

  /// The input's place on each lane's device, if the job keeps it there between passes. `is_cached`
  /// says that an earlier pass has filled it, in the very tiles of `limits.within`.
  std::span<CachedChunks> cache{};
  bool is_cached = false;

  std::optional<bool> compress{};  ///< As `TransferOptions::compress`.
};

/// How one side of a pass gets to or from the op. Those from `straight` on need slots.
enum class Route : std::uint8_t {
  none,       ///< Of the output: there is none.
  resident,   ///< Dense in the device's memory.
  scattered,  ///< `DeviceSegments`: in the device's memory but not dense.
  straight,   ///< In host memory that is copied, or moved by a kernel, without staging.
  on_cpu,     ///< Read into, or written from, the CPU device's own memory.
  staged,     ///< Through a ring.
  packed,     ///< Of the input: copied as it lies, and unpacked by the GPU.
  decoded,    ///< Of the input: an `EncodedSource`, through a ring.
};

/// How a pass will run. Its chunks depend on the job and the budgets' limits, never on what is free
/// or on the thread count, so a call gives the same bits each time.
struct PassPlan {
  Route in = Route::resident;
  Route out = Route::none;
  bool transposes = false;
  /// False where the copies alone do it all, or the caller pulls the chunks.
  bool has_step = false;
  bool is_pulled = false;
  /// The job's team shares the chunks, and each of its lanes needs `memory`.
  bool is_shared = false;
  std::size_t summary_bytes = 0;  ///< Of a chunk. Summaries take the output's slots and ring.
  /// The input lands in the output's memory, so there is nothing left to do.
  bool lands_in_target = false;
  /// The input is resident in unified memory, and each chunk is migrated ahead of its step.
  bool migrates = false;
  /// The input is integers that workers may narrow on their way into the ring.
  bool has_integers = false;
  /// The output is packed into the ring, if that turns out to be pinned. What does not shrink
  /// takes the route `out`.
  bool packs = false;

  TileRule rule;
  Tiling tiling;
  std::size_t out_granule = 1;  ///< The bytes of which the sink takes multiples.

  MemoryNeed memory;
  Area in_slots;
  Area out_slots;
  Area wire_slots;  ///< Where packed or encoded input lands.
  Area decoder;     ///< What `EncodedSource::memory_bytes` asks for.
  // A chunk's dense values before the op and after it, where they need a place of their own. An op
  // that works in place has at most one of the two.
  Area gathered;
  Area op_output;
  // What `DeviceSegments::list_bytes` and `ChunkOp::memory_bytes` ask for.
  Area in_list;
  Area out_list;
  Area op;

  /// A row for each chunk.
  [[nodiscard]] Matrix summary_matrix() const noexcept { return {summary_bytes, tiling.count()}; }
};

/// Plans every pass. It chooses the routes when it is made, and then the chunks and their memory.
/// It borrows its arguments.
class PassPlanner {
 public:
  /// `limit` is the device memory of a lane. With `branches`, one for each lane, the pass is
  /// shared.
  PassPlanner(Runtime& runtime, DeviceState& device, std::size_t limit, const PassSpec& spec,
              std::span<const std::unique_ptr<ChunkOp>> branches = {});

  /// Chooses the chunks. Throws if the budgets cannot hold even the smallest.
  [[nodiscard]] PassPlan plan();

  /// The plan for chunks that the caller chooses, with at most so many slots on each side. It may
  /// exceed the budgets.
  const PassPlan& lay_out(const Tiling& tiling, std::int64_t max_slots);

 private:
  void plan_rings();
  void skip_rings_for_pinned_memory();
  [[nodiscard]] std::int64_t elements_in(std::size_t bytes) const;
  [[nodiscard]] std::size_t wanted_chunk() const;
  [[nodiscard]] std::size_t op_bytes(const Tiling& tiling) const;

  Runtime& runtime_;
  DeviceState& device_;
  std::size_t limit_;
  const PassSpec& spec_;
  std::span<const std::unique_ptr<ChunkOp>> branches_;
  PassPlan plan_;
};

/// For one device.
[[nodiscard]] PassPlan plan_pass(Runtime& runtime, DeviceState& device, const PassSpec& spec);
/// For the job's team if the pass can be shared, and else for its device.
[[nodiscard]] PassPlan plan_pass(Job& job, const PassSpec& spec);

/// Chunks take this part of the device's budget, to leave room for other calls.
inline constexpr std::size_t budget_shares = 4;

/// Halves a chunk size from `wanted` on, until its memory is within what the `smallest` chunks need
/// and a share of the rest of `limit`. `lay_out` returns the memory for a size, and is called last
/// with the one that is chosen.
void fit_chunks(std::size_t limit, std::size_t wanted, std::size_t smallest,
                const std::function<std::size_t(std::size_t)>& lay_out);

/// What one worker takes at a time, a multiple of `granule`. `ring` is zero where there is none.
[[nodiscard]] std::size_t slice_bytes(const Matrix& matrix, std::size_t ring, std::size_t granule);

/// The target's memory, if that is pinned and kernels can write it.
[[nodiscard]] std::optional<PinnedView> pinned_output(const PassSpec& spec);

/// Whether the device reads or writes it where it lies.
[[nodiscard]] bool is_resident(const JobInput& input, const DeviceState& device);
[[nodiscard]] bool is_resident(const JobOutput& target, const DeviceState& device);

}  // namespace gpuferry::detail
