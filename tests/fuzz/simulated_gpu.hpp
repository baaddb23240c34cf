#pragma once

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>

#include "engine/exec/engine_factory.hpp"
#include "engine/exec/process_state.hpp"
#include "tests/support/simulated/platform.hpp"

namespace gpuferry::fuzz {

/// Ends the fuzzer with this finding, unless it is empty.
inline void require_nothing(const std::string& fault) {
  if (!fault.empty()) {
    std::fputs((fault + "\n").c_str(), stderr);
    std::abort();
  }
}

/// An engine with one thread on the simulated device.
class SimulatedGpu {
 public:
  explicit SimulatedGpu(EngineOptions options)
      : engine_(detail::make_engine(on_one_thread(std::move(options)), platform_,
                                    std::make_shared<detail::ProcessState>())) {}

  [[nodiscard]] Engine& engine() noexcept { return engine_; }

  void require_no_violation() {
    for (const std::string& violation : platform_->take_violations()) {
      require_nothing(violation);
    }
  }

 private:
  static EngineOptions on_one_thread(EngineOptions options) {
    options.device = "cuda";
    options.threads = 1;
    options.cache_dir = "";
    return options;
  }

  std::shared_ptr<testing::SimulatedPlatform> platform_ =
      std::make_shared<testing::SimulatedPlatform>(testing::SimulatedOptions{});
  Engine engine_;
};

}  // namespace gpuferry::fuzz
