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

}  // namespace gpuferry::detail::cuda
