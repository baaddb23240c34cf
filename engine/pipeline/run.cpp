#include "engine/pipeline/run.hpp"

#include <tuple>
#include <utility>

#include "engine/pipeline/backoff.hpp"
#include "engine/pipeline/tuning.hpp"
#include "engine/trace/nvtx.hpp"

namespace gpuferry::detail {
namespace {

/// What the threads have to fill and drain.
std::size_t host_bytes_of(const RunSpec& spec) {
  const Intake& intake = spec.intake;
  const std::int64_t size = intake.tiling.size();
  std::size_t bytes =
      intake.source != nullptr || intake.hand != nullptr ? intake.tiling.table().bytes(size) : 0;
  if (spec.outlet && spec.outlet->sink != nullptr) {
    const Table& table = spec.outlet->table;
    bytes += table.bytes(table.knows_length() ? table.rows * table.columns : size);
  }
  return bytes;
}

std::int64_t helpers_for(const RunSpec& spec, const Workers& workers) {
  const std::size_t bytes = host_bytes_of(spec);
  // A run of many small chunks has work to share however few its bytes are.
  const auto by_bytes = static_cast<std::int64_t>(bytes / tuning.bytes_per_worker);
  const std::int64_t by_chunks = bytes == 0 ? 0 : spec.intake.tiling.count() / 2;
  return std::min<std::int64_t>(std::max(by_bytes - 1, by_chunks), workers.threads() - 1);
}

}  // namespace

Run::Run(const Lane& lane, Workers& workers, const RunSpec& spec)
    : lane_(lane),
      workers_(workers),
      spec_(spec),
      helpers_(helpers_for(spec, workers)),
      spares_driver_(helpers_ >= tuning.helpers_to_spare_driver &&
                     host_bytes_of(spec) <= tuning.short_transfer),
      inbound_(lane, spec.intake, spec.step != nullptr && spec.step->needs_last()) {
  if (spec.outlet) {
    outbound_.emplace(lane, *spec.outlet, spec.intake.tiling.count());
  }
  if (helpers_ > 0) {
    attend();
    posting_.emplace(workers, static_cast<Errand&>(*this));
    if (spec.intake.source != nullptr) {
      workers.wake(helpers_);
    }
  }
}

// A thread's first calls into CUDA take ten times as long as its later ones, so the copies stay
// with the driving thread for as long as it comes by.
bool Run::help() noexcept {
  const bool is_attended = Clock::now() < attended_until_.load(std::memory_order_relaxed);
  const bool worked = work(is_attended ? Chores::slices : Chores::all);
  if (worked && !is_helped_.load(std::memory_order_relaxed)) {
    is_helped_.store(true, std::memory_order_relaxed);
  }
  return worked;
}

void Run::attend() noexcept {
  if (helpers_ == 0 || !lane_.device.info().is_gpu()) {
    return;
  }
  // Seldom written, since every worker reads it.
  const Clock::time_point until = Clock::now() + tuning.driver_absence;
  if (until - attended_until_.load(std::memory_order_relaxed) > tuning.driver_absence / 8) {
    attended_until_.store(until, std::memory_order_relaxed);
  }
}

bool Run::work_as_driver(Clock::duration idle) noexcept {
  if (!lane_.device.info().is_gpu()) {
    return work(Chores::all);
  }
  bool is_spared = spares_driver_ && is_helped_.load(std::memory_order_relaxed);
  if (is_spared && idle >= tuning.driver_patience) {
    is_helped_.store(false, std::memory_order_relaxed);
    is_spared = false;
  }
  return work(is_spared ? Chores::copies : Chores::all);
}

bool Run::work(Chores chores) noexcept {
  if (failed_.load(std::memory_order_relaxed)) {
    return false;
  }
  try {
    return do_chores(chores);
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
bool Run::do_chores(Chores chores) {
  bool moved = false;
  if (chores != Chores::slices) {
    moved = inbound_.pump();
    moved = (outbound_ && outbound_->pump()) || moved;
  }
  if (chores == Chores::copies) {
    return moved;
  }
  return (outbound_ && outbound_->drain()) || inbound_.fill() || moved;
}

template <class Done>
void Run::work_until(Done done) {
  Clock::duration idle{};
  for (Backoff backoff;;) {
    throw_if_failed();
    if (helpers_ > 0) {
      stint_.yield_if_over();
    }
    attend();
    // With no step there is one chunk, so the copies tell how far the run has come.
    const bool returns = outbound_ && outbound_->leaves_device();
    const std::uint64_t copied = returns ? outbound_->sent_bytes() : inbound_.sent_bytes();
    spec_.tick(spec_.step != nullptr ? inbound_.taken_bytes() : copied);
    if (done()) {
      return;
    }
    if (work_as_driver(idle)) {
      workers_.wake(helpers_);
      backoff.reset();
      idle = {};
    } else {
      idle = backoff.wait();
    }
  }
}

bool Run::advance() {
  bool stepped = false;
  work_until([&] {
    stepped = try_step();
    return stepped || (!waiting_ && inbound_.exhausted());
  });
  return stepped;
}

Event Run::send_all() {
  while (advance()) {
  }
  return landed_;
}

void Run::drain() {
  std::ignore = send_all();
  work_until([this] { return is_settled(); });
  dismiss_workers();
}

void Run::throw_if_failed() const {
  if (failed_) {
    std::rethrow_exception(failure_);
  }
}

bool Run::is_settled() const noexcept {
  return !waiting_ && inbound_.exhausted() && inbound_.settled() &&
         (!outbound_ || outbound_->settled());
}

void Run::dismiss_workers() {
  posting_.reset();
  throw_if_failed();
}

void Run::pump() {
  inbound_.pump();
  if (outbound_) {
    outbound_->pump();
  }
}

std::optional<Arrival> Run::pull() {
  inbound_.pump();
  std::optional<Arrival> arrival = inbound_.take();
  if (arrival) {
    lane_.events.wait(lane_.compute, arrival->landed);
  } else {
    throw_if_failed();
  }
  workers_.wake(helpers_);
  return arrival;
}

void Run::release() {
  if (inbound_.reuses_slots()) {
    inbound_.release(lane_.events.record(lane_.compute));
  }
  inbound_.pump();
  workers_.wake(helpers_);
}

bool Run::lend_a_hand() { return work(Chores::all); }

bool Run::try_step() {
  if (!waiting_) {
    waiting_ = inbound_.take();
  }
  if (!waiting_ || (outbound_ && !outbound_->slots().is_free(waiting_->turn))) {
    return false;
  }
  const Arrival arrival = *std::exchange(waiting_, std::nullopt);
  landed_ = arrival.landed;
  if (spec_.step != nullptr) {
    run_step(arrival);
  } else if (outbound_ && outbound_->leaves_device()) {
    outbound_->push({arrival.tile, arrival.data, arrival.landed});
  }
  // The next step may be ready too, and may take long: the link gets its work first.
  pump();
  workers_.wake(helpers_);
  return true;
}

void Run::run_step(const Arrival& arrival) {
  const TraceRange range("chunk", arrival.index);
  StepChunk chunk{.index = arrival.index,
                  .turn = arrival.turn,
                  .tile = arrival.tile,
                  .in = arrival.data,
                  .out_tile = spec_.step->output_of(arrival.tile, arrival.last)};
  lane_.events.wait(lane_.compute, arrival.landed);
  if (outbound_) {
    const Table& table = spec_.outlet->table;
    const Slots& slots = outbound_->slots();
    chunk.out = slots.placement().address(chunk.turn, table.bytes(table.start_of(chunk.out_tile)));
    lane_.events.wait(lane_.compute, slots.emptied(chunk.turn));
  }
  const Clock::time_point start = Clock::now();
  step_timer_.time(spec_.name, spec_.intake.tiling.table().bytes(chunk.tile.size()),
                   [&] { spec_.step->run(chunk, lane_.compute); });
  step_time_ += Clock::now() - start;

  const bool returns = outbound_ && outbound_->leaves_device();
  Hand* const hand = spec_.intake.hand;
  if (!returns && !inbound_.reuses_slots() && hand == nullptr) {
    return;
  }
  const Event stepped = lane_.events.record(lane_.compute);
  inbound_.release(stepped);
  if (hand != nullptr) {
    hand->note_step(stepped);
  }
  if (returns) {
    outbound_->push({chunk.out_tile, chunk.out, stepped});
  }
}

Counters Run::counters(Clock::duration tail) {
  posting_.reset();
  const int threads = static_cast<int>(helpers_) + 1;
  Counters counters = inbound_.counters(threads);
  if (outbound_) {
    counters.add_beside(outbound_->counters(threads));
  }
  if (spec_.step != nullptr && lane_.device.info().is_gpu()) {
    // A carrier's kernels run beside the step's, on a stream of their own.
    const double step_seconds = step_timer_.total_seconds().value_or(to_seconds(tail));
    counters.gpu_seconds = std::max(counters.gpu_seconds, step_seconds);
  }
  counters.step_seconds = to_seconds(step_time_);
  counters.compute_seconds = std::max(to_seconds(step_time_ + tail), counters.gpu_seconds);
  return counters;
}

}  // namespace gpuferry::detail
