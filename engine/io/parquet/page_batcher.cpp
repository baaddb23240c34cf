#include "engine/io/parquet/page_batcher.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/trace/nvtx.hpp"

namespace gpuferry::detail {
namespace {

/// It has hundreds of pages, and crosses in about the time that its launches take.
constexpr std::size_t batch_wire_bytes = 8 * mib;

/// How far the headers are read ahead.
constexpr std::size_t max_runs_ahead = 64;
constexpr std::size_t max_bytes_ahead = 128 * mib;

/// A worker takes chunks until they have so many values, counting each as a page's worth more.
constexpr std::int64_t header_task_values = 500'000;
constexpr std::int64_t usual_page_values = 20'000;

}  // namespace

PageBatcher::PageBatcher(const PagePlan& plan, const PageBudget& budget, std::int64_t position)
    : plan_(plan),
      budget_(budget),
      position_(position),
      run_(static_cast<std::size_t>(
          std::ranges::upper_bound(plan.runs, position, {}, &GroupRun::end) - plan.runs.begin())),
      next_run_(run_) {}

PageBatcher::RunPages* PageBatcher::run_with_work() {
  while (ahead_.empty() || ahead_.back().claimed == ahead_.back().chunks.size()) {
    if (next_run_ == plan_.runs.size() || ahead_.size() == max_runs_ahead ||
        (ahead_bytes_ >= max_bytes_ahead && ahead_.size() > 1)) {
      may_have_work_ = false;
      return nullptr;
    }
    const GroupRun& run = plan_.runs[next_run_++];
    RunPages& added = ahead_.emplace_back(RunPages{.run = run, .is_arrows = !run.suits_kernels});
    if (run.suits_kernels) {
      added.chunks.resize(plan_.columns_of(run).size());
      ahead_bytes_ += run.stored_bytes;
    }
  }
  return &ahead_.back();
}

bool PageBatcher::read_headers() {
  if (!may_have_work_.load(std::memory_order_relaxed)) {
    return false;
  }
  std::unique_lock lock(mutex_, std::try_to_lock);
  RunPages* pages = lock ? run_with_work() : nullptr;
  if (pages == nullptr) {
    return false;
  }
  const GroupRun& run = pages->run;
  const std::vector<ColumnRead>& reads = plan_.columns_of(run);
  const std::size_t first = pages->claimed;
  std::size_t end = first;
  for (std::int64_t values = 0; end < reads.size() && values < header_task_values; ++end) {
    values += plan_.chunk_of(run, reads[end]).values + usual_page_values;
  }
  pages->claimed = end;
  lock.unlock();

  const TraceRange range("page headers");
  const InputFile input = plan_.footer_of(run).reopen();
  bool is_arrows = false;
  for (std::size_t column = first; column < end && !is_arrows; ++column) {
    std::optional<ChunkPages> chunk =
        read_chunk_pages(input.file(), plan_.chunk_of(run, reads[column]), reads[column].rule,
                         budget_.ring_bytes / 2);
    is_arrows = !chunk;
    pages->chunks[column] = std::move(chunk).value_or(ChunkPages());
  }
  lock.lock();
  pages->is_arrows = pages->is_arrows || is_arrows;
  pages->finished += end - first;
  return true;
}

const PageBatcher::RunPages* PageBatcher::finished_run() {
  const std::scoped_lock lock(mutex_);
  return !ahead_.empty() && ahead_.front().finished == ahead_.front().chunks.size()
             ? &ahead_.front()
             : nullptr;
}

std::int64_t PageBatcher::rows_that_fit(const RunPages& pages, RowRange rows) const {
  const auto bytes_for = [&](std::int64_t count) {
    return device_bytes_for(plan_, pages.run, pages.chunks, {rows.first, count});
  };
  // With half, the next span crosses while this one is decoded. But each repeats the dictionaries.
  const std::size_t room = budget_.device_bytes / (bytes_for(1) > budget_.device_bytes / 4 ? 1 : 2);
  const auto fits = [&](std::int64_t count) { return bytes_for(count) <= room; };
  if (fits(rows.count)) {
    return rows.count;
  }
  return *std::ranges::partition_point(std::views::iota(std::int64_t{1}, rows.count + 1), fits) - 1;
}

bool PageBatcher::try_add_span(const RunPages& pages) {
  const GroupRun& run = pages.run;
  const RowRange rest{run.rows.first - plan_.rows->starts[run.group] + (position_ - run.position),
                      run.end() - position_};
  const std::int64_t rows = pages.is_arrows ? 0 : rows_that_fit(pages, rest);
  const std::size_t bytes =
      rows == 0 ? 0 : device_bytes_for(plan_, run, pages.chunks, {rest.first, rows});
  if (batch_->spans() != 0 && batch_bytes_ + bytes > budget_.device_bytes / 4) {
    return false;
  }
  const RowSpan span{run_, position_, rows == 0 ? rest.count : rows, rows == 0};
  batch_->add(span, pages.chunks, rest.first);
  batch_bytes_ += bytes;
  position_ = span.end();
  if (position_ == run.end()) {
    ++run_;
    const std::scoped_lock lock(mutex_);
    ahead_bytes_ -= run.stored_bytes;
    ahead_.pop_front();
    may_have_work_ = true;
  }
  return true;
}

std::unique_ptr<PageBatch> PageBatcher::next() {
  if (has_ended()) {
    return nullptr;
  }
  if (!batch_) {
    batch_ = std::make_unique<PageBatch>(plan_);
    batch_bytes_ = 0;
  }
  while (!has_ended() && batch_->wire_bytes() < batch_wire_bytes &&
         batch_->spans() < PageBatch::max_spans) {
    const RunPages* pages = finished_run();
    if (pages == nullptr) {
      return nullptr;
    }
    if (!try_add_span(*pages)) {
      break;
    }
  }
  batch_->close();
  return std::move(batch_);
}

}  // namespace gpuferry::detail
