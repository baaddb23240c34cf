#include "engine/pipeline/pipeline.hpp"

#include <utility>

#include "engine/pipeline/tuning.hpp"
#include "engine/pipeline/waiting.hpp"
#include "engine/trace/nvtx.hpp"

namespace gpuferry::detail {
namespace {

bool is_filled_by_workers(const UploadSpec& upload) {
  return upload.source != nullptr || (upload.decoder != nullptr && upload.decoder->needs_workers());
}

/// What the threads have to fill and drain.
std::size_t host_bytes_of(const PipelineSpec& spec) {
  const UploadSpec& upload = spec.upload;
  const std::int64_t size = upload.tiling.size();
  std::size_t bytes = is_filled_by_workers(upload) || upload.chunk_queue != nullptr
                          ? upload.tiling.matrix().bytes(size)
                          : 0;
  if (spec.download && spec.download->sink != nullptr) {
    const Matrix& matrix = spec.download->matrix;
    bytes += matrix.bytes(matrix.knows_length() ? matrix.rows * matrix.columns : size);
  }
  return bytes;
}

std::int64_t helpers_for(const PipelineSpec& spec, const ThreadPool& workers) {
  const std::size_t bytes = host_bytes_of(spec);
  // A pipeline of many small chunks has work to share however few its bytes are.
  const auto by_bytes = static_cast<std::int64_t>(bytes / tuning.bytes_per_worker);
  const std::int64_t by_chunks = bytes == 0 ? 0 : spec.upload.tiling.count() / 2;
  return std::min<std::int64_t>(std::max(by_bytes - 1, by_chunks), workers.threads() - 1);
}

}  // namespace

Pipeline::Pipeline(const Lane& lane, ThreadPool& workers, const PipelineSpec& spec)
    : lane_(lane),
      workers_(workers),
      spec_(spec),
      helpers_(helpers_for(spec, workers)),
      spares_driver_(has_own_driver_ && helpers_ >= tuning.helpers_to_spare_driver &&
                     host_bytes_of(spec) <= tuning.short_transfer),
      upload_(lane, spec.upload, spec.step != nullptr && spec.step->needs_last()) {
  if (spec.download) {
    download_.emplace(lane, *spec.download, spec.upload.tiling.count());
  }
  if (helpers_ > 0) {
    record_driver_poll();
    posting_.emplace(workers, static_cast<WorkItem&>(*this));
    if (is_filled_by_workers(spec.upload)) {
      workers.wake(helpers_);
    }
  }
}

// A thread's first calls into CUDA take ten times as long as its later ones, so the copies stay
// with the driving thread for as long as it keeps polling.
bool Pipeline::help() noexcept {
  const bool is_driver_present =
      Clock::now() < driver_present_until_.load(std::memory_order_relaxed);
  const bool worked = work(is_driver_present ? Tasks::slices : Tasks::all);
  if (worked && !is_helped_.load(std::memory_order_relaxed)) {
    is_helped_.store(true, std::memory_order_relaxed);
  }
  return worked;
}

void Pipeline::record_driver_poll() noexcept {
  if (helpers_ == 0 || !has_own_driver_) {
    return;
  }
  // Seldom written, since every worker reads it.
  const Clock::time_point until = Clock::now() + tuning.driver_absence;
  if (until - driver_present_until_.load(std::memory_order_relaxed) > tuning.driver_absence / 8) {
    driver_present_until_.store(until, std::memory_order_relaxed);
  }
}

// A worker that queued a copy meanwhile would only wait for the CUDA driver's lock.
bool Pipeline::try_lending() {
  Lender* const lender = spec_.upload.lender;
  if (lender == nullptr) {
    return false;
  }
  pump();
  const Decoder* const decoder = spec_.upload.decoder;
  if (!lender->has_work(decoder != nullptr ? decoder->sent_bytes() : upload_.sent_bytes())) {
    return false;
  }
  driver_present_until_.store(Clock::time_point::max(), std::memory_order_relaxed);
  lender->work();
  driver_present_until_.store(Clock::now() + tuning.driver_absence, std::memory_order_relaxed);
  upload_.fill();
  return true;
}

bool Pipeline::try_help(Clock::duration idle) {
  if (try_lending()) {
    return true;
  }
  bool is_spared = spares_driver_ && is_helped_.load(std::memory_order_relaxed);
  if (is_spared && idle >= tuning.driver_patience) {
    is_helped_.store(false, std::memory_order_relaxed);
    is_spared = false;
  }
  return work(is_spared ? Tasks::copies : Tasks::all);
}

bool Pipeline::work(Tasks tasks) noexcept {
  if (failed_.load(std::memory_order_relaxed)) {
    return false;
  }
  try {
    return do_tasks(tasks);
  } catch (...) {
    std::call_once(first_failure_, [this] {
      failure_ = std::current_exception();
      failed_ = true;
    });
    return false;
  }
}

// Copies come first, as the link is what must not wait. Draining comes before filling, as it
// frees the room that everything upstream needs.
bool Pipeline::do_tasks(Tasks tasks) {
  bool moved = false;
  if (tasks != Tasks::slices) {
    moved = upload_.pump();
    moved = (download_ && download_->pump()) || moved;
  }
  if (tasks == Tasks::copies) {
    return moved;
  }
  return (download_ && download_->drain()) || upload_.fill() || moved;
}

void Pipeline::check_in() {
  throw_if_failed();
  record_driver_poll();
}

// With no step there is one chunk, so progress is counted in copies.
std::uint64_t Pipeline::progress_bytes() const noexcept {
  if (spec_.step != nullptr) {
    return upload_.taken_bytes();
  }
  return download_ && download_->leaves_device() ? download_->sent_bytes() : upload_.sent_bytes();
}

void Pipeline::throw_if_failed() const {
  if (failed_) {
    std::rethrow_exception(failure_);
  }
}

bool Pipeline::is_settled() const noexcept {
  return has_queued_all() && upload_.settled() && (!download_ || download_->settled());
}

void Pipeline::dismiss_workers() {
  posting_.reset();
  throw_if_failed();
}

void Pipeline::pump() {
  upload_.pump();
  if (download_) {
    download_->pump();
  }
}

std::optional<InputChunk> Pipeline::pull() {
  upload_.pump();
  std::optional<InputChunk> input = upload_.take();
  if (input) {
    lane_.events.wait(lane_.compute, input->landed);
  } else {
    throw_if_failed();
  }
  workers_.wake(helpers_);
  return input;
}

void Pipeline::release() {
  if (upload_.reuses_slots()) {
    upload_.release(lane_.events.record(lane_.compute));
  }
  upload_.pump();
  workers_.wake(helpers_);
}

bool Pipeline::try_step() {
  if (!waiting_) {
    waiting_ = upload_.take();
  }
  if (!waiting_ || (download_ && !download_->slots().is_free(waiting_->turn))) {
    return false;
  }
  const InputChunk input = *std::exchange(waiting_, std::nullopt);

  if (spec_.step != nullptr) {
    run_step(input);
  } else if (download_ && download_->leaves_device()) {
    download_->push({input.tile, input.data, input.landed});
  }
  // The next step may be ready too, and may take long: the link gets its work first.
  pump();
  workers_.wake(helpers_);
  return true;
}

void Pipeline::run_step(const InputChunk& input) {
  const TraceRange range("chunk", input.index);
  StepChunk chunk{.index = input.index,
                  .turn = input.turn,
                  .tile = input.tile,
                  .in = input.data,
                  .out_tile = spec_.step->output_of(input.tile, input.last)};
  lane_.events.wait(lane_.compute, input.landed);
  if (download_) {
    const Matrix& matrix = spec_.download->matrix;
    const Slots& slots = download_->slots();
    chunk.out =
        slots.placement().address(chunk.turn, matrix.bytes(matrix.start_of(chunk.out_tile)));
    lane_.events.wait(lane_.compute, slots.emptied(chunk.turn));
  }
  const Clock::time_point start = Clock::now();
  step_timer_.time(spec_.name, spec_.upload.tiling.matrix().bytes(chunk.tile.size()),
                   [&] { spec_.step->run(chunk, lane_.compute); });
  step_time_ += Clock::now() - start;

  const bool returns = download_ && download_->leaves_device();
  ChunkQueue* const chunk_queue = spec_.upload.chunk_queue;
  if (!returns && !upload_.reuses_slots() && chunk_queue == nullptr) {
    return;
  }
  const Event stepped = lane_.events.record(lane_.compute);
  upload_.release(stepped);
  if (chunk_queue != nullptr) {
    chunk_queue->record_step(stepped);
  }
  if (returns) {
    download_->push({chunk.out_tile, chunk.out, stepped});
  }
}

Counters Pipeline::counters(Clock::duration tail) {
  posting_.reset();
  const int threads = static_cast<int>(helpers_) + 1;
  Counters counters = upload_.counters(threads);
  if (download_) {
    counters.add_beside(download_->counters(threads));
  }
  if (spec_.step != nullptr && lane_.device.info().is_gpu()) {
    // A decoder's kernels run beside the step's, on a stream of their own.
    const double step_seconds = step_timer_.total_seconds().value_or(to_seconds(tail));
    counters.gpu_seconds = std::max(counters.gpu_seconds, step_seconds);
  }
  counters.step_seconds = to_seconds(step_time_);
  counters.compute_seconds = std::max(to_seconds(step_time_ + tail), counters.gpu_seconds);
  return counters;
}

}  // namespace gpuferry::detail
