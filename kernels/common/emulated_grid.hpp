#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

#include "kernels/common/threads.hpp"

namespace gpuferry::detail::cuda {

/// Runs the bodies of CUDA kernels on the host, one thread after another.
struct EmulatedGrid {
  int resident = 6;

  /// Results that change with the order of threads and blocks show a race.
  bool backwards = false;

  template <class T>
  struct PerThread {
    std::array<T, block_threads> values;
    T& operator[](int thread) { return values.at(static_cast<std::size_t>(thread)); }
  };

  template <class Body>
  [[nodiscard]] int resident_blocks() const {
    return resident;
  }

  template <class Body>
  void run(const Body& body, std::int64_t blocks) const {
    const auto shared = std::make_unique<typename Body::Shared>();
    for (std::int64_t turn = 0; turn < blocks; ++turn) {
      std::memset(static_cast<void*>(shared.get()), 0x7B, sizeof(*shared));
      body(*this, static_cast<std::uint32_t>(backwards ? blocks - 1 - turn : turn), *shared);
    }
  }

  template <class Phase>
  void start(const Phase& phase) const {
    for (int turn = 0; turn < block_threads; ++turn) {
      phase(backwards ? block_threads - 1 - turn : turn);
    }
  }

  template <class Phase>
  void then(const Phase& phase) const {
    start(phase);
  }
};

}  // namespace gpuferry::detail::cuda
