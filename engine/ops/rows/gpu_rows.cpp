#include "engine/ops/rows/gpu_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

/// A fault is a position in source_rows, or this plus one in out_rows.
constexpr std::uint64_t out_rows_base = std::uint64_t{1} << 62U;

/// Where `RowSort` is used. Rows of 512 bytes gained by it in a table of 2 GiB, but not in one of
/// 128 MiB, and rows of 4 KiB had no need of it. The bounds between those are estimates.
constexpr std::size_t max_unordered_table = 128 * mib;
constexpr std::int64_t max_ordered_row = 2048;
constexpr std::int64_t min_ordered_rows = 4096;

}  // namespace

RowSide IndexedRows::side(const std::int64_t* rows) const {
  RowSide side = rows_of(memory.data(), memory.dtype(), memory.shape(), memory.strides());
  side.rows = rows;
  return side;
}

GpuRows::GpuRows(Job& job, const IndexedRows* source, const IndexedRows* out,
                 std::int64_t row_bytes)
    : job_(job), source_(source), out_(out), row_bytes_(row_bytes) {
  const auto needs_check = [](const IndexedRows* rows) {
    return rows != nullptr && rows->list.needs_check();
  };
  if (needs_check(source) || needs_check(out)) {
    fault_on_host_ = job.pending().stage(sizeof *fault_);
    if (fault_on_host_) {
      fault_ = reinterpret_cast<std::uint64_t*>(job.pending().scratch(sizeof *fault_)->data());
    }
  }
  for (const auto& [rows, side] : {std::pair(source, &from_), std::pair(out, &to_)}) {
    if (rows != nullptr) {
      if (fault_ == nullptr) {
        rows->list.check_on_host();
      }
      *side = rows->side(rows->list.prepare_on_gpu(job));
    }
  }
  if (source != nullptr && out != nullptr) {
    plan_order();
  }
}

void GpuRows::plan_order() {
  const bool is_upload = !source_->memory.gpu();
  const IndexedRows& on_host = is_upload ? *source_ : *out_;
  const std::int64_t count = on_host.list.count();
  const std::size_t bytes = static_cast<std::size_t>(count) * sizeof(std::int64_t);
  if (on_host.memory.gpu() || !on_host.list.is_given() || row_bytes_ > max_ordered_row ||
      on_host.memory.span().bytes <= max_unordered_table || count < min_ordered_rows ||
      bytes > std::min(job_.device().budget->limit() / 8, gib)) {
    return;
  }
  const auto new_list = [&] {
    return reinterpret_cast<std::int64_t*>(job_.pending().scratch(bytes)->data());
  };
  RowSide& keyed = is_upload ? from_ : to_;
  RowSide& other = is_upload ? to_ : from_;
  order_ = {keyed.rows, other.rows, count, on_host.memory.shape().front(), new_list(), new_list()};
  keyed.rows = order_->ordered_keys;
  other.rows = order_->ordered_others;
}

void GpuRows::launch(RowCopy copy, const RowBounds& bounds, Stream stream) {
  Device& device = *job_.device().device;
  if (!std::exchange(has_lists_, true)) {
    if (fault_ != nullptr) {
      device.fill(fault_, 0xFF, sizeof *fault_, stream);
    }
    if (source_ != nullptr) {
      source_->list.queue_on_gpu(device, stream, {fault_, 0});
    }
    if (out_ != nullptr) {
      out_->list.queue_on_gpu(device, stream, {fault_, out_rows_base});
    }
    if (order_) {
      sort_rows(device, stream, *order_);
    }
    if (fault_ != nullptr) {
      device.copy(fault_on_host_->data(), fault_, sizeof *fault_, Direction::download, stream);
    }
  }
  copy.fault = fault_;
  copy_rows(device, stream, copy, bounds);
}

void GpuRows::gather(std::size_t offset, std::span<std::byte> dense, Stream stream) {
  launch(to_dense(from_, row_bytes_, offset, dense),
         {source_->memory.span(), {dense.data(), dense.size()}}, stream);
}

void GpuRows::scatter(std::size_t offset, std::span<const std::byte> dense, Stream stream) {
  launch(from_dense(to_, row_bytes_, offset, dense),
         {{dense.data(), dense.size()}, out_->memory.span()}, stream);
}

void GpuRows::copy_across(std::int64_t bytes, Stream stream) {
  launch(
      {from_, to_, row_bytes_, 0, bytes},
      {source_->memory.span(), out_->memory.span(), !source_->memory.gpu() || !out_->memory.gpu()},
      stream);
}

void GpuRows::report_bad_index() const {
  if (fault_ == nullptr) {
    return;
  }
  job_.pending().when_done([&device = *job_.device().device, block = fault_on_host_] {
    device.declare({block->data(), sizeof(std::uint64_t)}, HostAccess::read);
    const std::uint64_t fault = *reinterpret_cast<const std::uint64_t*>(block->data());
    if (fault != no_fault) {
      throw Error(ErrorKind::argument,
                  fault < out_rows_base
                      ? fmt::format("source_rows[{}] is out of range. Nothing was copied.", fault)
                      : fmt::format("out_rows[{}] is out of range or repeated. Nothing was copied.",
                                    fault - out_rows_base));
    }
  });
}

}  // namespace gpuferry::detail
