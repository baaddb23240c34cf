#pragma once

#include <memory>
#include <optional>

#include "engine/exec/narrow_input.hpp"
#include "engine/exec/pass/pass.hpp"
#include "engine/ops/batches/batch_input.hpp"
#include "engine/ops/batches/pinned_rows.hpp"

namespace gpuferry::detail {

/// The rows of one input that an epoch reads, in its order, as the input of a pass. Rows that the
/// device reads where they lie, or gathers from pinned memory, need no pass. It borrows its
/// arguments.
class EpochInput {
 public:
  /// A table's reader may hold `table_memory`. So many `inputs` share the budgets.
  EpochInput(Job& job, const BatchInput& stored, const EpochOrder& order, std::size_t table_memory,
             std::size_t inputs);
  EpochInput(const EpochInput&) = delete;
  EpochInput& operator=(const EpochInput&) = delete;

  /// Of a row as it crosses the link, unless it is packed. Zero where it has no pass.
  [[nodiscard]] std::size_t link_row_bytes() const noexcept;
  /// Plans its pass for chunks of so many rows, and returns the memory that this takes.
  MemoryNeed lay_out(std::int64_t chunk_rows, std::int64_t max_slots);

  /// The first element so far, in the epoch's order, that did not fit the type it was narrowed to.
  [[nodiscard]] std::optional<std::int64_t> fault() const noexcept {
    return narrowing_ ? narrowing_->fault() : std::nullopt;
  }

 private:
  friend class InputCursor;

  Job& job_;
  const BatchInput& stored_;
  const EpochOrder& order_;
  std::optional<PinnedRows> pinned_;
  std::optional<JobInput> input_;
  std::optional<InputNarrowing> narrowing_;
  std::optional<PassSpec> spec_;
  std::optional<PassPlanner> planner_;
  const PassPlan* plan_ = nullptr;
};

/// Rows that work on the compute stream may read: `order(first)` to `order(first + count - 1)`.
struct ReadyRows {
  RowSet rows{};
  Permutation order{};
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// Pulls an `EpochInput`'s rows from its pass. Nothing but `finish` waits.
class InputCursor {
 public:
  /// `memory` is what `lay_out` last asked for. All is borrowed.
  InputCursor(const EpochInput& input, const LaneMemory& memory, Stream compute);

  /// The next rows, or none while they have yet to be read. There have to be more.
  [[nodiscard]] ReadyRows peek();
  /// Steps over rows that `peek` gave, once the work that reads them has been queued.
  void skip(std::int64_t rows);

  bool try_help() { return pass_ && pass_->try_help(); }
  [[nodiscard]] Path path() const noexcept { return input_.job_.report().path(); }

  /// After the last row. Throws if the source has more.
  void finish();
  /// The workers stop reading ahead.
  [[nodiscard]] Counters counters();

 private:
  [[nodiscard]] InputChunk gather_chunk();

  const EpochInput& input_;
  const LaneMemory& memory_;
  Stream compute_;
  std::optional<StreamTimer> gather_timer_;
  std::int64_t taken_ = 0;
  std::optional<InputChunk> chunk_;
  std::optional<Pass> pass_;
};

}  // namespace gpuferry::detail
