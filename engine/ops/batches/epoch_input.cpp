#include "engine/ops/batches/epoch_input.hpp"

#include <algorithm>

#include "engine/codec/packed_source.hpp"
#include "engine/exec/matrices.hpp"
#include "engine/io/array/host_view_io.hpp"
#include "engine/pipeline/dense_memory.hpp"
#include "kernels/take_rows/kernel.hpp"

namespace gpuferry::detail {
namespace {

/// A longer row repays a read of its own.
constexpr std::int64_t max_scattered_row_bytes = 16 * kib;

/// The rows that an epoch reads, in its order, from host memory or an indexed source in row order.
class OrderedRows final : public IndexedSource {
 public:
  OrderedRows(const JobInput& input, const EpochOrder& epoch)
      : epoch_(epoch),
        stored_(input.indexed),
        info_{input.info.dtype, input.info.shape},
        matrix_(row_matrix(input.info)) {
    info_.shape.front() = epoch.read.count;
    if (!input.memory) {
      return;
    }
    const HostView view = input.memory->host_view();
    stored_ = input.plain() != nullptr
                  ? std::make_shared<DenseSource>(input.plain(), matrix_, CopyLoop::streaming)
                  : host_view_source(view, Layout::rows);
    const RowOrder& order = epoch.order;
    const auto row_bytes = static_cast<std::int64_t>(matrix_.bytes(matrix_.columns));
    if (order.computed() != nullptr && order.computed()->block() == 1 && !order.is_stored_order() &&
        !view.byte_swapped && row_bytes <= max_scattered_row_bytes) {
      whole_row_ = part_of_row(view.shape, view.strides, view.dtype);
      const RowSet rows{.data = input.memory->data(),
                        .stride = view.strides.empty() ? row_bytes : view.strides.front()};
      scattered_ = whole_row_.of(rows, whole_row_.offsets.data());
    }
  }

  [[nodiscard]] ArrayInfo info() const override { return info_; }

  void read(std::int64_t first, std::span<std::byte> target) const override {
    const std::int64_t width = matrix_.columns;
    while (!target.empty()) {
      const std::int64_t position = epoch_.read.first + (first / width);
      const std::int64_t inside = first % width;
      std::int64_t count = matrix_.elements(target.size());
      if (scattered_ && inside == 0 && count >= width) {
        cpu::take_rows(*scattered_, *epoch_.order.computed(), position, count / width,
                       target.data());
        count -= count % width;
      } else {
        const RowRange range = epoch_.order.range_at(position);
        count = std::min(count, (range.count * width) - inside);
        stored_->read((range.first * width) + inside, target.first(matrix_.bytes(count)));
      }
      first += count;
      target = target.subspan(matrix_.bytes(count));
    }
  }

 private:
  const EpochOrder& epoch_;
  std::shared_ptr<IndexedSource> stored_;
  ArrayInfo info_;
  Matrix matrix_;

  /// Where rows are in memory, and taken one by one.
  RowPart whole_row_;
  std::optional<RowSet> scattered_;
};

/// Rows in their stored order stay what they are, so that the pass can choose any route for them.
JobInput ordered_input(Job& job, const BatchInput& stored, const EpochOrder& epoch,
                       std::size_t table_memory, std::size_t inputs) {
  const JobInput& whole = stored.job_input;
  const auto [first, count] = epoch.read;
  if (stored.record) {
    return stored.read_records(job, epoch, table_memory, inputs);
  }
  if (epoch.order.is_stored_order() && whole.plain() != nullptr) {
    HostView rows{whole.plain() + (static_cast<std::size_t>(first) * stored.row_bytes),
                  whole.info.dtype, whole.info.shape};
    rows.shape.front() = count;
    return JobInput(
        MemoryView(rows, job.runtime().platform(), "input", Location{whole.memory->kind()}));
  }
  if (epoch.order.is_stored_order() && whole.packed() != nullptr) {
    return JobInput(whole.packed()->slice_rows(first, count));
  }
  return JobInput(std::make_shared<OrderedRows>(whole, epoch));
}

}  // namespace

EpochInput::EpochInput(Job& job, const BatchInput& stored, const EpochOrder& order,
                       std::size_t table_memory, std::size_t inputs)
    : job_(job),
      stored_(stored),
      order_(order),
      pinned_(stored.narrowed_to || !stored.job_input.memory ? std::nullopt
                                                             : PinnedRows::of(job, order)) {
  if (stored.resident || pinned_) {
    return;
  }
  JobInput& input = input_.emplace(ordered_input(job, stored, order, table_memory, inputs));
  if (stored.narrowed_to) {
    narrowing_.emplace(job.runtime(), input, *stored.narrowed_to);
  }
  spec_.emplace(PassSpec{.name = "batches", .input = input, .matrix = row_matrix(input.info)});
  planner_.emplace(job.runtime(), job.device(), job.device().budget->limit() / inputs, *spec_);
}

std::size_t EpochInput::link_row_bytes() const noexcept {
  return spec_ ? spec_->matrix.bytes(spec_->matrix.columns) : 0;
}

MemoryNeed EpochInput::lay_out(std::int64_t chunk_rows, std::int64_t max_slots) {
  if (!planner_) {
    return pinned_ ? pinned_->lay_out(chunk_rows) : MemoryNeed{&job_.device()};
  }
  plan_ = &planner_->lay_out({spec_->matrix, chunk_rows, spec_->matrix.columns}, max_slots);
  return plan_->memory;
}

InputCursor::InputCursor(const EpochInput& input, const LaneMemory& memory, Stream compute)
    : input_(input), memory_(memory), compute_(compute) {
  if (input.plan_ != nullptr) {
    pass_.emplace(input.job_, *input.spec_, *input.plan_, memory, compute);
  } else {
    input.job_.follow_caller(compute);
  }
  if (input.pinned_) {
    Job& job = input.job_;
    job.report().record_path(Path::pinned);
    gather_timer_.emplace(GpuTiming{job.timing(job.device()).clock, true}, Track::upload, compute);
  }
}

// One stream gathers a chunk and reads it, so the next can take its place at once.
InputChunk InputCursor::gather_chunk() {
  const PinnedRows& pinned = input_.pinned_.value();
  const std::span rows = pinned.gather(taken_, memory_, compute_, gather_timer_.value());
  return {.tile = {.first_row = taken_, .rows = std::ssize(rows) / pinned.row_bytes()},
          .data = rows.data(),
          .landed = {}};
}

ReadyRows InputCursor::peek() {
  if (const std::optional<RowSet>& resident = input_.stored_.resident) {
    const EpochOrder& epoch = input_.order_;
    const std::int64_t position = epoch.read.first + taken_;
    if (const Permutation* order = epoch.order.computed()) {
      return {*resident, *order, position, epoch.read.count - taken_};
    }
    const RowRange range = epoch.order.range_at(position);
    return {.rows = *resident, .first = range.first, .count = range.count};
  }
  if (!chunk_) {
    chunk_ = pass_ ? pass_->pull() : gather_chunk();
  }
  if (!chunk_) {
    return {};
  }
  const Tile& tile = chunk_->tile;
  const std::size_t row_bytes = pass_ ? input_.link_row_bytes() : input_.stored_.row_bytes;
  return {.rows = {.data = chunk_->data,
                   .stride = static_cast<std::int64_t>(row_bytes),
                   .bounds = {chunk_->data, static_cast<std::size_t>(tile.rows) * row_bytes}},
          .first = taken_ - tile.first_row,
          .count = tile.first_row + tile.rows - taken_};
}

void InputCursor::skip(std::int64_t rows) {
  taken_ += rows;
  if (chunk_ && taken_ == chunk_->tile.first_row + chunk_->tile.rows) {
    chunk_.reset();
    if (pass_) {
      pass_->release();
    }
  }
}

Counters InputCursor::counters() {
  if (!gather_timer_) {
    return pass_ ? pass_->counters() : Counters();
  }
  const double seconds = gather_timer_->total_seconds().value_or(0);
  return {.wire_bytes = static_cast<std::uint64_t>(taken_) * input_.stored_.row_bytes,
          .upload_seconds = seconds,
          .link_seconds = seconds};
}

// The epoch reports progress itself, for all inputs together.
void InputCursor::finish() {
  if (pass_) {
    pass_->drain([this](std::uint64_t /*bytes*/) { input_.job_.throw_if_cancelled(); });
  }
  if (input_.narrowing_) {
    input_.narrowing_->finish();
  }
}

}  // namespace gpuferry::detail
