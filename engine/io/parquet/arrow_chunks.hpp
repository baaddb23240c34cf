#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>

#include "engine/io/parquet/page_plan.hpp"

namespace gpuferry::detail {

/// Has Arrow decode single column chunks that the kernels do not know, into the cells that those
/// would have left. For any thread.
class ArrowChunks {
 public:
  /// It borrows the plan. Each call holds about `batch_bytes` of Arrow's at most.
  ArrowChunks(const PagePlan& plan, std::size_t batch_bytes)
      : plan_(plan), batch_bytes_(batch_bytes) {}

  /// Fills `cells` with the column's values in the run's rows. False if Arrow refuses them.
  [[nodiscard]] bool decode(const GroupRun& run, const ColumnRead& read,
                            std::span<std::byte> cells);

 private:
  [[nodiscard]] std::shared_ptr<const ParquetFile> open(const ParquetPart& part);

  const PagePlan& plan_;
  std::size_t batch_bytes_;

  std::mutex mutex_;  ///< For the file that was opened last, whose footer Arrow has had to parse.
  const ParquetPart* part_ = nullptr;
  std::shared_ptr<const ParquetFile> file_;
};

}  // namespace gpuferry::detail
