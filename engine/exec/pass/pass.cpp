#include "engine/exec/pass/pass.hpp"

#include <algorithm>

#include "engine/device/machine.hpp"
#include "engine/pipeline/waiting.hpp"
#include "engine/trace/nvtx.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

TransferKind kind_of(const PassSpec& spec, const PassPlan& plan) {
  TransferKind kind{.work = plan.has_integers ? "integers" : spec.name,
                    .fills = plan.in == Route::staged && spec.input.plain() != nullptr,
                    .drains = plan.out == Route::staged && spec.target->plain() != nullptr,
                    .bytes = spec.input.bytes()};
  if (plan.packs) {
    kind.work = "packing";
  }
  if (kind.drains && spec.out_matrix.knows_length()) {
    const Matrix& out = spec.out_matrix;
    kind.faults = is_untouched(spec.target->plain() + out.bytes(out.rows * out.columns / 2));
  }
  return kind;
}

std::shared_ptr<const void> start_reading(Job& job, const JobInput& input) {
  const auto* source =
      input.serial ? dynamic_cast<const SerialSource*>(input.given.get()) : nullptr;
  if (source == nullptr) {
    return nullptr;
  }
  std::shared_ptr<const void> reading = job.runtime().process().start_reading(*source);
  if (!reading) {
    throw Error(ErrorKind::argument, input.prefix() +
                                         "another call is reading this source, which is read in "
                                         "order. Open it once for each call.");
  }
  return reading;
}

/// What a survey has kept is given up before a pass waits for memory, which might be for ever.
void make_room(Job& job, const JobInput& input, const PassPlan& plan) {
  const MemoryNeed& need = plan.memory;
  const Budget& budget = *need.device->budget;
  if (input.encoded && input.encoded->keeps_blocks() &&
      budget.used() + need.device_bytes + need.scratch_bytes > budget.limit()) {
    input.encoded->drop_kept();
    job.report().record_path(plan.in == Route::decoded ? Path::two_pass : Path::decoded);
  }
}

}  // namespace

Pass::Pass(Job& job, const PassSpec& spec, const PassPlan& plan)
    : job_(job),
      plan_(plan),
      reading_(start_reading(job, spec.input)),
      loop_(job.runtime().loops(), kind_of(spec, plan)) {
  await_caller();
  make_room(job, spec.input, plan);
  if (plan.is_shared) {
    job.devices().record_shared_pass();
    workspace_.emplace(job, LaneSharing::needs(job.team(), spec, plan));
    sharing_.emplace(job.team(), spec, plan, *workspace_);
  } else {
    workspace_.emplace(job, std::span(&plan.memory, 1));
  }
  if (job.is_queued() && plan.in <= Route::scattered) {
    workspace_->give_to(job.pending());
  }
  start_ = Clock::now();
  loop_.restart();
  for (std::size_t lane = 0; lane < (sharing_ ? job.team().size() : 1); ++lane) {
    lanes_.emplace_back(LaneContext{.job = job,
                                    .spec = spec,
                                    .plan = plan,
                                    .device = sharing_ ? job.team()[lane] : *plan.memory.device,
                                    .memory = (*workspace_)[lane],
                                    .loop = loop_,
                                    .sharing = sharing_ ? &*sharing_ : nullptr,
                                    .index = lane});
  }
}

Pass::Pass(Job& job, const PassSpec& spec, const PassPlan& plan, const LaneMemory& memory,
           Stream reader)
    : job_(job),
      plan_(plan),
      reading_(start_reading(job, spec.input)),
      loop_(job.runtime().loops(), kind_of(spec, plan)) {
  await_caller();
  loop_.restart();
  lanes_.emplace_back(LaneContext{job, spec, plan, *plan.memory.device, memory, loop_, reader});
}

// Streams follow the caller's by events. Only the host's own reads have to wait for them.
void Pass::await_caller() {
  if (plan_.is_shared) {
    job_.catch_up_with_caller();
  } else if (plan_.in == Route::staged || plan_.in == Route::on_cpu) {
    job_.await_caller();
  }
}

template <class Done>
void Pass::work_until(const Tick& tick, const Done& done) {
  const std::int64_t helpers = lanes_.front().pipeline().helpers();
  const auto is_done = [&] {
    std::uint64_t bytes = 0;
    for (PassLane& lane : lanes_) {
      lane.pipeline().check_in();
      bytes += lane.pipeline().progress_bytes();
    }
    tick(bytes);
    return done();
  };
  std::size_t turn = 0;
  drive(helpers > 0, is_done, [&](Clock::duration idle) {
    bool moved = try_steps();
    // One slice at a time, as every lane waits for this thread to queue its steps.
    for (std::size_t tried = 0; !moved && tried < lanes_.size(); ++tried) {
      moved = lanes_[turn++ % lanes_.size()].pipeline().try_help(idle);
    }
    if (moved) {
      job_.runtime().workers().wake(helpers);
    }
    return moved;
  });
}

bool Pass::try_steps() {
  if (!sharing_) {
    return lanes_.front().pipeline().try_step();
  }
  bool moved = sharing_->assign_chunks();
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    Pipeline& pipeline = lanes_[lane].pipeline();
    pipeline.pump();
    if (sharing_->may_step(lane) && pipeline.try_step()) {
      sharing_->record_step();
      moved = true;
    }
  }
  return moved;
}

// Those who wait for the budgets that it holds learn that it is moving.
void Pass::record_progress(std::uint64_t bytes) {
  if (std::exchange(progress_, bytes) != bytes) {
    for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
      (sharing_ ? job_.team()[lane] : *plan_.memory.device).budget->record_progress();
    }
    job_.runtime().host_budget().record_progress();
  }
}

void Pass::tick_job(std::uint64_t bytes) {
  record_progress(bytes);
  job_.tick(bytes);
}

void Pass::drain_as_survey() {
  drain([this](std::uint64_t bytes) {
    record_progress(bytes);
    job_.tick();
  });
  job_.report().add_survey(counters());
}

void Pass::drain() {
  drain([this](std::uint64_t bytes) { tick_job(bytes); });
}

void Pass::drain(const Tick& tick) {
  SharedRing* shared_ring = sharing_ ? sharing_->ring() : nullptr;
  work_until(tick, [&] {
    const auto is_settled = [](PassLane& lane) { return lane.pipeline().is_settled(); };
    return std::ranges::all_of(lanes_, is_settled) &&
           (shared_ring == nullptr || shared_ring->has_ended());
  });
  for (PassLane& lane : lanes_) {
    lane.pipeline().dismiss_workers();
  }
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    lanes_[lane].finish([&] { tick(progress_); });
    if (sharing_) {
      sharing_->branch(lane).merge_back();
    }
  }
  loop_.finish();
}

Event Pass::queue_all() {
  PassLane& lane = lanes_.front();
  lane.pipeline().send_ahead();
  work_until([this](std::uint64_t bytes) { tick_job(bytes); },
             [&] { return lane.pipeline().has_queued_all(); });
  return plan_.memory.device->pool->events().record(lane.upload_stream());
}

void Pass::leave(Event ready, int in_flight) {
  if (!(*workspace_)[0].has_pinned_rings) {
    drain();
    return;
  }
  PassLane& lane = lanes_.front();
  lane.pipeline().dismiss_workers();
  std::move(*workspace_)
      .retire(job_.runtime(), *plan_.memory.device, std::move(ready), lane.upload_stream(),
              in_flight);
  lane.leave_streams();
}

Counters Pass::counters() {
  Counters all;
  for (PassLane& lane : lanes_) {
    if (sharing_) {
      all.add_lane(lane.counters());
    } else {
      all = lane.counters();
    }
  }
  if (sharing_ && sharing_->ring() != nullptr) {
    all.source_seconds = sharing_->ring()->busy_seconds(job_.runtime().workers().threads());
  }
  all.pass_seconds = to_seconds(Clock::now() - start_);
  return all;
}

std::uint64_t Pass::report() {
  std::uint64_t bytes = 0;
  for (PassLane& lane : lanes_) {
    bytes += lane.pipeline().input_bytes();
  }
  job_.report().add_pass(counters(), bytes);
  return bytes;
}

std::int64_t run_pass(Job& job, const PassSpec& spec, const PassPlan& plan) {
  const TraceRange range(spec.name, static_cast<std::int64_t>(spec.input.bytes()));
  job.tick();
  if (job.order().is_captured()) {
    throw_form_in_capture(job.name());
  }
  Pass pass(job, spec, plan);
  pass.drain();
  return static_cast<std::int64_t>(pass.report() / row_bytes_of(spec.input.info));
}

std::int64_t run_pass(Job& job, const PassSpec& spec) {
  return run_pass(job, spec, plan_pass(job, spec));
}

}  // namespace gpuferry::detail
