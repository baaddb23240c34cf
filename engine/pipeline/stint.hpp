#pragma once

#include <thread>

#include "engine/pipeline/tuning.hpp"
#include "engine/trace/counters.hpp"

namespace gpuferry::detail {

/// A thread's unbroken time on its core. A ring turns in order, so a thread that is preempted
/// inside a slice or a role stalls all the others until it runs again. It therefore gives up the
/// core between chores, a little before the system would take it.
class Stint {
 public:
  /// Call it where the thread holds no slice or role. It costs little unless the core is wanted.
  void yield_if_over() noexcept {
    if (is_over(Clock::now())) {
      std::this_thread::yield();
      start_ = seen_ = Clock::now();
    }
  }

  /// A long time since the last call starts a new stint: the thread has been off its core, or its
  /// chores are too long to be fitted in.
  [[nodiscard]] bool is_over(Clock::time_point now) noexcept {
    if (now - seen_ > tuning.short_chore) {
      start_ = now;
    }
    seen_ = now;
    return now - start_ > tuning.stint;
  }

 private:
  Clock::time_point start_;
  Clock::time_point seen_;
};

}  // namespace gpuferry::detail
