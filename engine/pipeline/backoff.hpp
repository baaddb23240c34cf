#pragma once

#include <chrono>
#include <thread>

#include "engine/pipeline/tuning.hpp"
#include "engine/trace/counters.hpp"

namespace gpuferry::detail {

/// Waits between polls: by spinning at first, then by yielding the core, and at last by naps.
class Backoff {
 public:
  /// Returns how long it has been waiting since it was last reset.
  Clock::duration wait() {
    using std::chrono::microseconds;
    const Clock::time_point now = Clock::now();
    if (since_ == Clock::time_point()) {
      since_ = now;
    }
    const Clock::duration waited = now - since_;
    if (waited > microseconds(3000)) {
      std::this_thread::sleep_for(microseconds(50));
    } else if (waited > tuning.spin_before_yield) {
      std::this_thread::yield();
    }
    for (int spin = 0; spin < 8; ++spin) {
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
    }
    return waited;
  }

  void reset() noexcept { since_ = {}; }

 private:
  Clock::time_point since_;
};

}  // namespace gpuferry::detail
