#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "engine/exec/pass/pass_lane.hpp"
#include "engine/pipeline/memcpy_tuner.hpp"

namespace gpuferry::detail {

/// Runs a planned pass, on one device or on the job's team. Workers start to read as it is made.
/// The calling thread then drives it in one of three ways:
///
///     pass.drain();                       // until the output has arrived
///
///     Event ready = pass.queue_all();     // until the input has been read; the copies go on
///     pass.leave(ready, 1);
///
///     if (auto chunk = pass.pull()) {     // a chunk at a time, for kernels of the caller's own
///       launch(chunk->data, reader);
///       pass.release();
///     }
///
/// It borrows its arguments. Unless it has left, no work of its own is running once it is
/// destroyed.
class Pass {
 public:
  /// Called often while the pass is driven, with the bytes of input dealt with. It may throw.
  using Tick = std::function<void(std::uint64_t)>;

  /// It waits for the plan's memory.
  Pass(Job& job, const PassSpec& spec, const PassPlan& plan);
  /// For a pass that is pulled from, in memory that the caller has reserved. `reader` is the stream
  /// whose work reads the chunks.
  Pass(Job& job, const PassSpec& spec, const PassPlan& plan, const LaneMemory& memory,
       Stream reader);

  /// Goes through the remaining chunks, until the output has arrived and the streams are idle. By
  /// default it ticks the job. The pass of a queued job has only kernels, which it leaves pending.
  void drain();
  void drain(const Tick& tick);
  /// Drains it and adds it to the job's report, as a pass that is no part of the job's progress.
  void drain_as_survey();

  /// For an upload that lands in its target: returns once every copy has been queued, with the
  /// target's ready event. `drain` or `leave` comes next.
  [[nodiscard]] Event queue_all();
  /// Returns without waiting for `ready`, until which the retire queue holds the pass's memory. So
  /// many such passes may be `in_flight` at once. It drains a pass whose ring is not pinned.
  void leave(Event ready, int in_flight);

  /// None of these three waits. See `Pipeline`.
  [[nodiscard]] std::optional<InputChunk> pull() { return lanes_.front().pipeline().pull(); }
  void release() { lanes_.front().pipeline().release(); }
  bool try_help() { return lanes_.front().pipeline().try_help(Clock::duration::max()); }

  /// What it has done. The workers stop reading ahead.
  [[nodiscard]] Counters counters();
  /// Adds that to the job's report, and returns the bytes of input.
  std::uint64_t report();

 private:
  void await_caller();
  template <class Done>
  void work_until(const Tick& tick, const Done& done);
  bool try_steps();
  void record_progress(std::uint64_t bytes);
  void tick_job(std::uint64_t bytes);

  Job& job_;
  const PassPlan& plan_;
  std::shared_ptr<const void> reading_;  ///< Of the caller's source, if it is read in order.
  TunedLoop loop_;
  std::optional<Workspace> workspace_;
  std::optional<LaneSharing> sharing_;
  Clock::time_point start_ = Clock::now();
  std::uint64_t progress_ = 0;
  std::deque<PassLane> lanes_;  ///< Last, as their workers and streams use all of the above.
};

/// Drains a pass, and adds it to the job's report. Returns the length of the input's first axis,
/// which a source may not have known.
std::int64_t run_pass(Job& job, const PassSpec& spec, const PassPlan& plan);
/// Plans it first, for the job's device or team.
std::int64_t run_pass(Job& job, const PassSpec& spec);

}  // namespace gpuferry::detail
