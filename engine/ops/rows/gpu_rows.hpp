#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "engine/exec/segments.hpp"
#include "engine/ops/rows/row_list.hpp"
#include "kernels/copy_rows/kernel.hpp"

namespace gpuferry::detail {

/// An array, and the rows that a copy takes of it.
struct IndexedRows {
  const MemoryView& memory;
  RowList& list;

  /// `rows` is the list, in memory that whoever copies can read.
  [[nodiscard]] RowSide side(const std::int64_t* rows) const;
};

/// A GPU's part in `copy_rows`: it gathers the source's rows, scatters the output's, or does both
/// at once. Its first launch is preceded by the lists' upload or check, and all launches go on one
/// stream. If a check fails, none of them writes anything.
class GpuRows final : public ResultSegments {
 public:
  /// A side that the GPU does not touch is null. It takes all the memory that it needs.
  GpuRows(Job& job, const IndexedRows* source, const IndexedRows* out, std::int64_t row_bytes);

  [[nodiscard]] bool is_callers() const override { return true; }
  void gather(std::size_t offset, std::span<std::byte> dense, Stream stream) override;
  void scatter(std::size_t offset, std::span<const std::byte> dense, Stream stream) override;
  void copy_across(std::int64_t bytes, Stream stream);

  /// Has the job's pending work throw if a check has failed.
  void report_bad_index() const;

 private:
  /// For a copy with pinned memory that gains by it: has the sides use ordered lists.
  void plan_order();
  void launch(RowCopy copy, const RowBounds& bounds, Stream stream);

  Job& job_;
  const IndexedRows* source_;
  const IndexedRows* out_;
  std::int64_t row_bytes_;
  RowSide from_;
  RowSide to_;
  std::uint64_t* fault_ = nullptr;
  std::shared_ptr<HostBlock> fault_on_host_;
  std::optional<RowSort> order_;
  bool has_lists_ = false;
};

}  // namespace gpuferry::detail
