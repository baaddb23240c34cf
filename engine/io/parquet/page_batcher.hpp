#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/io/parquet/page_batch.hpp"

namespace gpuferry::detail {

/// The memory that a `PageDecoder` works in.
struct PageBudget {
  std::size_t device_bytes = 0;
  std::size_t ring_bytes = 0;   ///< At least.
  std::size_t arrow_bytes = 0;  ///< What Arrow may hold, for the spans that it decodes.
};

/// Cuts a plan's runs into batches, as workers read their page headers a little ahead. The batches
/// depend only on the files and the budget. A row group that would take more than half of the
/// device's memory is cut where its pages end. It is Arrow's if even one row would take more than
/// all.
class PageBatcher {
 public:
  /// It starts at this row among those that are read, and borrows the plan.
  PageBatcher(const PagePlan& plan, const PageBudget& budget, std::int64_t position);

  /// Reads the headers of some column chunks, if any are due. For any thread.
  bool read_headers();

  // The rest is for one thread at a time.

  /// Closed. Null at the end, and while its headers are being read.
  [[nodiscard]] std::unique_ptr<PageBatch> next();
  [[nodiscard]] bool has_ended() const noexcept { return run_ == plan_.runs.size(); }

 private:
  struct RunPages {
    const GroupRun& run;
    std::vector<ChunkPages> chunks;
    std::size_t claimed = 0;  ///< Of the chunks.
    std::size_t finished = 0;
    bool is_arrows = false;
  };

  [[nodiscard]] RunPages* run_with_work();
  [[nodiscard]] const RunPages* finished_run();
  [[nodiscard]] std::int64_t rows_that_fit(const RunPages& pages, RowRange rows) const;
  [[nodiscard]] bool try_add_span(const RunPages& pages);

  const PagePlan& plan_;
  PageBudget budget_;

  std::int64_t position_;
  std::size_t run_;  ///< That has `position_`.
  std::unique_ptr<PageBatch> batch_;
  std::size_t batch_bytes_ = 0;

  std::atomic<bool> may_have_work_ = true;  ///< It keeps idle workers off the lock.
  std::mutex mutex_;                        ///< For the rest.
  std::deque<RunPages> ahead_;
  std::size_t ahead_bytes_ = 0;
  std::size_t next_run_;
};

}  // namespace gpuferry::detail
