#pragma once

#ifdef __CUDACC__
#include <cub/block/block_scan.cuh>
#endif

#include "kernels/common/threads.hpp"

namespace gpuferry::detail::cuda {

/// An exclusive scan over a block's threads, called between phases. Each thread's value becomes
/// `first` joined with the values of the threads before it. Returns `first` joined with them all.
/// `Join` is associative, and need not be commutative.
template <class Join, class T, class PerThread>
GPUFERRY_HOST_DEVICE T block_scan(PerThread& values, const T& first) {
  const Join join;
#ifdef __CUDA_ARCH__
  using Scan = cub::BlockScan<T, block_threads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage storage;
  const int thread = static_cast<int>(threadIdx.x);
  const T own = values[thread];
  T all;
  __syncthreads();  // An earlier scan may still be reading the storage.
  Scan(storage).ExclusiveScan(own, values[thread], first, join, all);
  return join(first, all);
#else
  T all = first;
  for (int thread = 0; thread < block_threads; ++thread) {
    const T own = values[thread];
    values[thread] = all;
    all = join(all, own);
  }
  return all;
#endif
}

struct Add {
  template <class T>
  GPUFERRY_HOST_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

/// Whether any thread's value is true. It is called between phases, and is a barrier.
template <class PerThread>
GPUFERRY_HOST_DEVICE bool block_any(PerThread& values) {
#ifdef __CUDA_ARCH__
  return __syncthreads_or(values[static_cast<int>(threadIdx.x)]) != 0;
#else
  bool any = false;
  for (int thread = 0; thread < block_threads; ++thread) {
    any = any || values[thread];
  }
  return any;
#endif
}

/// After it, code between phases may read what any thread has written.
template <class Group>
GPUFERRY_HOST_DEVICE void barrier(const Group& group) {
  group.then([](int /*thread*/) {});
}

}  // namespace gpuferry::detail::cuda
