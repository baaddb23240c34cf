#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "gpuferry/stream.hpp"
#include "kernels/common/threads.hpp"

namespace gpuferry::detail::cuda {

/// The threads of a CUDA block.
struct BlockGroup {
  template <class T>
  struct PerThread {
    T value;
    GPUFERRY_HOST_DEVICE T& operator[](int /*thread*/) { return value; }
  };

  template <class Phase>
  GPUFERRY_HOST_DEVICE void start([[maybe_unused]] const Phase& phase) const {
#ifdef __CUDA_ARCH__
    __builtin_assume(threadIdx.x < block_threads);
    phase(static_cast<int>(threadIdx.x));
#endif
  }

  template <class Phase>
  GPUFERRY_HOST_DEVICE void then(const Phase& phase) const {
#ifdef __CUDA_ARCH__
    __syncthreads();
#endif
    start(phase);
  }
};

template <class Body>
__global__ void __launch_bounds__(block_threads, Body::min_resident)
    run_blocks(const __grid_constant__ Body body) {
  __shared__ typename Body::Shared shared;
  body(BlockGroup{}, blockIdx.x, shared);
}

/// A stream of the current GPU. A failed call is left for `cudaGetLastError`.
struct StreamGrid {
  Stream stream;

  template <class Body>
  [[nodiscard]] int resident_blocks() const {
    // Asking takes half as long as a launch, so a thread keeps the answer for its latest GPU.
    thread_local int known_gpu = -1;
    thread_local int blocks = 0;
    int gpu = 0;
    cudaGetDevice(&gpu);
    if (gpu != known_gpu || blocks == 0) {
      int multiprocessors = 0;
      int on_each = 0;
      cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, gpu);
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(&on_each, run_blocks<Body>, block_threads, 0);
      known_gpu = gpu;
      blocks = multiprocessors * on_each;
    }
    return std::max(blocks, 1);
  }

  template <class Body>
  void run(const Body& body, std::int64_t blocks) const {
    run_blocks<<<static_cast<unsigned>(blocks), block_threads, 0, stream>>>(body);
  }
};

}  // namespace gpuferry::detail::cuda
