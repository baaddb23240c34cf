#include "engine/io/parquet/page_batcher.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/trace/nvtx.hpp"

namespace gpuferry::detail {
namespace {

/// It has hundreds of pages, and crosses in about the time that its launches take.
constexpr std::size_t batch_wire_bytes = 8 * mib;

/// A kernel takes milliseconds over a Zstandard page that has shrunk by more.
constexpr std::size_t slow_page_saving = 192 * kib;

/// How far the headers are read ahead.
constexpr std::size_t max_runs_ahead = 64;
constexpr std::size_t max_bytes_ahead = 128 * mib;

/// A worker takes chunks until they have so many values, counting each as a page's worth more.
constexpr std::int64_t header_task_values = 500'000;
constexpr std::int64_t usual_page_values = 20'000;

}  // namespace

PageBatcher::PageBatcher(const PagePlan& plan, const PageBudget& budget, std::int64_t position,
                         bool prefers_whole)
    : plan_(plan),
      budget_(budget),
      prefers_whole_(prefers_whole),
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
    RunPages& added =
        ahead_.emplace_back(RunPages{.run = run, .is_arrows = run.kernel_chunks == 0});
    if (!added.is_arrows) {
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
    values +=
        std::clamp<std::int64_t>(plan_.chunk_of(run, reads[end]).values, 0, header_task_values) +
        usual_page_values;
  }
  pages->claimed = end;
  lock.unlock();

  const TraceRange range("page headers");
  const InputFile input = plan_.footer_of(run).reopen();
  for (std::size_t column = first; column < end; ++column) {
    if (const ColumnRead& read = reads[column]; plan_.suits_kernels(run, read)) {
      pages->chunks[column] = read_chunk_pages(input.file(), plan_.chunk_of(run, read), read.rule,
                                               {budget_.ring_bytes / 2, budget_.max_zstd_saving})
                                  .value_or(ChunkPages());
    }
  }
  lock.lock();
  pages->finished += end - first;
  if (pages->finished == reads.size()) {
    list_chunks_for_arrow(*pages);
  }
  return true;
}

void PageBatcher::list_chunks_for_arrow(RunPages& pages) {
  std::vector<std::size_t> columns;
  std::size_t bytes = 0;
  for (std::size_t column = 0; column < pages.chunks.size() && bytes <= budget_.cell_bytes;
       ++column) {
    if (pages.chunks[column].pages.empty()) {
      columns.push_back(column);
      bytes += plan_.columns_of(pages.run)[column].cell_bytes_in(pages.run.rows.count);
    }
  }
  pages.is_arrows = columns.size() == pages.chunks.size() || bytes > budget_.cell_bytes;
  if (!pages.is_arrows) {
    pages.cell_bytes = bytes;
    unclaimed_chunks_ += pages.undecoded = columns.size();
    pages.for_arrow = std::move(columns);
  }
}

PageBatcher::RunPages* PageBatcher::run_for_arrow() {
  const auto found = std::ranges::find_if(ahead_, [](const RunPages& pages) {
    return pages.finished != pages.chunks.size() || !pages.for_arrow.empty();
  });
  if (found == ahead_.end() || found->for_arrow.empty()) {
    return nullptr;
  }
  if (const std::size_t bytes = found->cell_bytes; !found->room) {
    if (held_cell_bytes_ + bytes > budget_.cell_bytes) {
      return nullptr;
    }
    held_cell_bytes_ += bytes;
    found->room = {this, [bytes](PageBatcher* batcher) { batcher->held_cell_bytes_ -= bytes; }};
  }
  return &*found;
}

// Where Arrow refuses a chunk, it gets the whole run, so that the error is the CPU device's.
bool PageBatcher::decode_chunk() {
  if (unclaimed_chunks_.load(std::memory_order_relaxed) == 0) {
    return false;
  }
  std::unique_lock lock(mutex_, std::try_to_lock);
  RunPages* pages = lock ? run_for_arrow() : nullptr;
  if (pages == nullptr) {
    return false;
  }
  const std::size_t column = pages->for_arrow.back();
  pages->for_arrow.pop_back();
  --unclaimed_chunks_;
  lock.unlock();

  const ColumnRead& read = plan_.columns_of(pages->run)[column];
  const auto held = std::make_shared<std::pair<std::shared_ptr<void>, std::vector<std::byte>>>(
      pages->room, read.cell_bytes_in(pages->run.rows.count));
  const bool is_decoded = arrow_.decode(pages->run, read, held->second);
  lock.lock();
  pages->chunks[column].cells = {held, held->second.data()};
  pages->is_arrows = pages->is_arrows || !is_decoded;
  --pages->undecoded;
  return true;
}

bool PageBatcher::is_done(const RunPages& pages) {
  const std::scoped_lock lock(mutex_);
  return pages.undecoded == 0;
}

const PageBatcher::RunPages* PageBatcher::run_with_headers() {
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
  if (bytes_for(rows.count) <= (prefers_whole_ ? budget_.device_bytes : room)) {
    return rows.count;
  }
  const std::int64_t most =
      *std::ranges::partition_point(std::views::iota(std::int64_t{1}, rows.count + 1), fits) - 1;
  return most == 0 ? 0 : divide_up(rows.count, divide_up(rows.count, most));
}

// A batch takes as long as its slowest page, so a slow one gathers all the pages that it can.
bool PageBatcher::is_slow() const { return batch_->largest_zstd_saving() > slow_page_saving; }

bool PageBatcher::try_add_span(const RunPages& pages) {
  const GroupRun& run = pages.run;
  const RowRange rest{plan_.first_row_of(run) + (position_ - run.position), run.end() - position_};
  const std::int64_t rows = pages.is_arrows ? 0 : rows_that_fit(pages, rest);
  const std::size_t bytes =
      rows == 0 ? 0 : device_bytes_for(plan_, run, pages.chunks, {rest.first, rows});
  if (batch_->spans() != 0 && batch_bytes_ + bytes > budget_.device_bytes / (is_slow() ? 2 : 4)) {
    return false;
  }
  const RowSpan span{run_, position_, rows == 0 ? rest.count : rows, rows == 0};
  batch_->add(span, pages.chunks, rest.first);
  batch_bytes_ += bytes;
  batch_cell_bytes_ += pages.cell_bytes;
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
    batch_bytes_ = batch_cell_bytes_ = 0;
  }
  while (!has_ended() && (batch_->wire_bytes() < batch_wire_bytes || is_slow()) &&
         batch_->spans() < PageBatch::max_spans) {
    const RunPages* pages = run_with_headers();
    // Its cells would wait for ever for the room that this batch holds.
    if (pages != nullptr && batch_cell_bytes_ + pages->cell_bytes > budget_.cell_bytes) {
      break;
    }
    if (pages == nullptr || !is_done(*pages)) {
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
