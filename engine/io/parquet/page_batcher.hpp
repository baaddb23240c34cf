#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/io/parquet/arrow_chunks.hpp"
#include "engine/io/parquet/page_batch.hpp"

namespace gpuferry::detail {

/// The memory that a `PageDecoder` works in.
struct PageBudget {
  std::size_t device_bytes = 0;
  std::size_t ring_bytes = 0;       ///< At least.
  std::size_t arrow_bytes = 0;      ///< What Arrow may hold, for the spans that it decodes.
  std::size_t cell_bytes = 0;       ///< For what it makes of single column chunks.
  std::size_t max_zstd_saving = 0;  ///< As in `PageLimits`.
};

/// Cuts a plan's runs into batches, as workers read their page headers a little ahead. A row group
/// that would take more than half of the device's memory is cut where its pages end. It is Arrow's
/// if even one row would take more than all.
///
/// Workers also have Arrow decode the chunks that the kernels do not know. Runs get room for those
/// cells in order, and give it back when their last batch ends. No batch may outlive the batcher.
class PageBatcher {
 public:
  /// It starts at this row among those that are read, and borrows the plan. With `prefers_whole`
  /// it cuts only the row groups that the device's memory does not hold, since a file is registered
  /// much faster in long pieces.
  PageBatcher(const PagePlan& plan, const PageBudget& budget, std::int64_t position,
              bool prefers_whole);

  /// Has Arrow decode a column chunk, or reads the headers of some, if any are due. For any thread.
  bool work() { return decode_chunk() || read_headers(); }

  // The rest is for one thread at a time.

  /// Closed. Null at the end, and while workers are not done with its runs.
  [[nodiscard]] std::unique_ptr<PageBatch> next();
  [[nodiscard]] bool has_ended() const noexcept { return run_ == plan_.runs.size(); }

 private:
  struct RunPages {
    const GroupRun& run;
    std::vector<ChunkPages> chunks;
    std::size_t claimed = 0;  ///< Of the chunks.
    std::size_t finished = 0;
    bool is_arrows = false;

    // Once all headers have been read.
    std::size_t cell_bytes = 0;
    std::vector<std::size_t> for_arrow{};  ///< The chunks that no worker has claimed.
    std::size_t undecoded = 0;
    std::shared_ptr<void> room{};  ///< It gives `cell_bytes` back.
  };

  bool read_headers();
  void list_chunks_for_arrow(RunPages& pages);
  bool decode_chunk();
  [[nodiscard]] RunPages* run_for_arrow();
  [[nodiscard]] RunPages* run_with_work();
  [[nodiscard]] bool is_done(const RunPages& pages);
  [[nodiscard]] const RunPages* run_with_headers();
  [[nodiscard]] std::int64_t rows_that_fit(const RunPages& pages, RowRange rows) const;
  [[nodiscard]] bool is_slow() const;
  [[nodiscard]] bool try_add_span(const RunPages& pages);

  const PagePlan& plan_;
  PageBudget budget_;
  bool prefers_whole_;
  ArrowChunks arrow_{plan_, budget_.cell_bytes / 16};
  std::atomic<std::size_t> held_cell_bytes_ = 0;
  std::atomic<std::size_t> unclaimed_chunks_ = 0;  ///< For Arrow.

  std::int64_t position_;
  std::size_t run_;  ///< That has `position_`.
  std::unique_ptr<PageBatch> batch_;
  std::size_t batch_bytes_ = 0;
  std::size_t batch_cell_bytes_ = 0;

  std::atomic<bool> may_have_work_ = true;  ///< It keeps idle workers off the lock.
  std::mutex mutex_;                        ///< For the rest.
  std::deque<RunPages> ahead_;
  std::size_t ahead_bytes_ = 0;
  std::size_t next_run_;
};

}  // namespace gpuferry::detail
