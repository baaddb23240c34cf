#include "engine/ops/batches/running_epoch.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/exec/access.hpp"
#include "engine/exec/job_executor.hpp"
#include "engine/pipeline/waiting.hpp"
#include "engine/trace/recorder.hpp"

namespace gpuferry::detail {
namespace {

/// Gives the epoch a new cache to fill, if it needs one.
const Cache& cache_for(const Loader& loader, const EpochPlan& plan, Cache& cache) {
  if (loader.options().cache && cache.empty()) {
    cache = loader.new_cache((plan.depth + 1) * plan.group_bytes);
  }
  return cache;
}

}  // namespace

RunningEpoch::RunningEpoch(std::shared_ptr<Loader> loader, EpochOrder epoch_order)
    : loader_(std::move(loader)),
      epoch_order_(std::move(epoch_order)),
      cache_(loader_->cache()),
      jobs_(start_jobs()),
      inputs_(open_inputs()),
      plan_(plan_epoch(*loader_, epoch_order_, inputs_)),
      workspace_(jobs_.front(), plan_.needs, own_budget()),
      compute_(loader_->device().streams, StreamRole::compute),
      timer_({jobs_.front().timing(jobs_.front().device()).clock, true}, Track::compute, compute_),
      faults_(*loader_, plan_, inputs_, workspace_[inputs_.size()], compute_),
      context_{*loader_, epoch_order_, plan_, workspace_[inputs_.size()],
               faults_,  compute_,     timer_},
      reader_(context_, inputs_, workspace_),
      maker_(context_, reader_, groups_, cache_for(*loader_, plan_, cache_)) {
  Job& job = jobs_.front();
  job.report().expect_bytes(bytes_of(epoch_order_.read.count));
  job.input().info.skipped_columns.clear();
  for (const BatchInput& batch_input : loader_->batch_inputs()) {
    std::ranges::copy(batch_input.job_input.info.skipped_columns,
                      std::back_inserter(job.input().info.skipped_columns));
  }
  make_ahead();
  left_ = Clock::now();
}

// Profiling a training loop usually ends with a break after some batches.
RunningEpoch::~RunningEpoch() {
  if (!is_recording() || served_ == 0 || has_ended() || std::uncaught_exceptions() > 0) {
    return;
  }
  try {
    jobs_.front().report().forget_caller();
    report(served_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the trace goes without it.
  }
}

std::deque<Job> RunningEpoch::start_jobs() const {
  std::deque<Job> jobs;
  while (jobs.size() < (cache_.empty() ? loader_->batch_inputs().size() : 1)) {
    jobs.emplace_back(loader_->shared_runtime(), loader_->request_for(jobs.size()));
  }
  return jobs;
}

std::deque<EpochInput> RunningEpoch::open_inputs() {
  const std::vector<BatchInput>& stored = loader_->batch_inputs();
  const auto tables = static_cast<std::size_t>(
      std::ranges::count_if(stored, [](const BatchInput& one) { return one.record.has_value(); }));
  const std::size_t table_memory =
      JobExecutor(jobs_.front()).memory() / std::max<std::size_t>(tables, 1);
  std::deque<EpochInput> inputs;
  for (std::size_t index = 0; cache_.empty() && index < stored.size(); ++index) {
    inputs.emplace_back(jobs_[index], stored[index], epoch_order_, table_memory, stored.size());
  }
  return inputs;
}

// An epoch keeps its memory for long, and its window cannot shrink, since it sets the order. On the
// CPU a few would use up the default budget.
Budget* RunningEpoch::own_budget() {
  if (loader_->device().is_gpu() || epoch_order_.window == 0 ||
      runtime().settings().given_host_memory) {
    return nullptr;
  }
  return &own_budget_.emplace(runtime().host_budget().limit(), "host_memory");
}

std::uint64_t RunningEpoch::bytes_of(std::int64_t rows) const {
  std::uint64_t row_bytes = 0;
  for (const BatchInput& batch_input : loader_->batch_inputs()) {
    row_bytes += batch_input.row_bytes;
  }
  return static_cast<std::uint64_t>(rows) * row_bytes;
}

void RunningEpoch::tick() {
  jobs_.front().tick(bytes_of(inputs_.empty() ? served_ : reader_.rows_read()));
}

bool RunningEpoch::make_more() {
  const Clock::time_point start = Clock::now();
  try {
    if (failure_ || !maker_.advance()) {
      return false;
    }
  } catch (...) {
    failure_ = std::current_exception();
    return false;
  }
  making_time_ += Clock::now() - start;
  loader_->device().budget->record_progress();
  runtime().host_budget().record_progress();
  return true;
}

void RunningEpoch::make_ahead() {
  while (loader_->device().is_gpu() && make_more()) {
    tick();
  }
}

template <class Done>
void RunningEpoch::work_until(Done done) {
  drive(true, done, [this](Clock::duration /*idle*/) {
    const bool moved = make_more() || (!failure_ && reader_.try_help());
    tick();
    return moved;
  });
}

void RunningEpoch::await_group() {
  const QueuedWork consumed = loader_->throttle_consumer(plan_.group_bytes);
  const auto is_queued = [this] { return !groups_.empty() && groups_.front().is_queued; };
  work_until([&] { return is_queued() || failure_; });
  if (!is_queued()) {
    std::rethrow_exception(failure_);
  }
  const Group& group = groups_.front();
  Events& events = loader_->device().events;
  work_until([&] { return events.is_done(group.done); });
  const Clock::time_point made = Clock::now();
  work_until([&] { return consumed.is_done(); });
  consumer_time_ += Clock::now() - made;
  fault_ = faults_.earliest(group.index);
  if (group.follows_last_read && !fault_ && !cache_.empty()) {
    loader_->keep_cache(cache_);
  }
  for (const std::shared_ptr<DeviceBuffer>& block : group.blocks | std::views::join) {
    runtime().record_call_stream(*block, jobs_.front().stream());
  }
}

std::vector<DeviceArray> RunningEpoch::cut_batch(std::int64_t rows) const {
  const Group& group = groups_.front();
  const auto index = static_cast<std::size_t>((served_ - group.rows.first) / plan_.batch_rows);
  std::vector<DeviceArray> batch;
  batch.reserve(group.blocks.size());
  for (std::size_t array = 0; array < group.blocks.size(); ++array) {
    const ArraySpec& spec = loader_->array_specs()[array];
    Shape shape = spec.shape;
    shape.front() = rows;
    const EpochPlan::ForArray& sizes = plan_.arrays[array];
    const std::shared_ptr<DeviceBuffer>& block = group.blocks[array][index / sizes.block_batches];
    std::byte* data = block->data() + (index % sizes.block_batches * sizes.pitch);
    batch.push_back(
        Access::make<DeviceArray>(block, data, spec.dtype, std::move(shape), Layout::rows));
  }
  return batch;
}

void RunningEpoch::report(std::int64_t rows) {
  Job& job = jobs_.front();
  Counters counters = reader_.counters(job);
  counters.compute_seconds = std::max(to_seconds(making_time_), counters.gpu_seconds);
  counters.sink_seconds = to_seconds(consumer_time_);
  counters.pass_seconds = to_seconds(Clock::now() - start_);
  job.report().add_pass(counters, bytes_of(rows));
  job.input().column_notes = loader_->notes();
  job.input().given.reset();  // Its notes are among the loader's.
  job.finish();
}

std::vector<DeviceArray> RunningEpoch::next() {
  consumer_time_ += Clock::now() - left_;
  tick();
  if (served_ % plan_.group_rows == 0) {
    await_group();
  }
  const std::int64_t rows = std::min(plan_.batch_rows, epoch_order_.served.count - served_);
  if (fault_ && served_ + rows > maker_.served_before(fault_->row)) {
    faults_.throw_fault(*fault_, epoch_order_);
  }
  std::vector<DeviceArray> batch = cut_batch(rows);
  served_ += rows;
  if (served_ == end_of(groups_.front().rows)) {
    groups_.pop_front();
  }
  if (has_ended()) {
    reader_.finish();
    report(epoch_order_.read.count);
  } else {
    make_ahead();
  }
  left_ = Clock::now();
  return batch;
}

}  // namespace gpuferry::detail
