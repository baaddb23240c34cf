#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/common/element.hpp"
#include "kernels/common/threads.hpp"
#include "kernels/common/vec.hpp"
#include "kernels/copy_rows/rule.hpp"

namespace gpuferry::detail::cuda {

/// The blocks take tiles of the run in turn, in units of `T`. Each thread has several loads in
/// flight, so that a few blocks fill the link.
template <class T>
struct CopyRowsBody {
  using Shared = NoShared;
  static constexpr int min_resident = 2;
  static constexpr int steps = 8;
  static constexpr std::int64_t tile = std::int64_t{steps} * block_threads;
  static constexpr auto unit_bytes = static_cast<std::int64_t>(sizeof(T));

  RowCopy copy;
  std::int64_t blocks;

  template <class Group>
  GPUFERRY_HOST_DEVICE void operator()(const Group& group, std::uint32_t block,
                                       Shared& /*shared*/) const {
    if (copy.fault != nullptr && *copy.fault != no_fault) {
      return;
    }
    const std::int64_t first = copy.first / unit_bytes;
    const std::int64_t end = first + (copy.bytes / unit_bytes);
    group.start([&](int thread) {
      for (std::int64_t unit = first + (block * tile) + thread; unit < end; unit += blocks * tile) {
        copy_units(unit, end);
      }
    });
  }

  /// A step past the end loads the last unit again, so that no branch comes between the loads.
  GPUFERRY_HOST_DEVICE void copy_units(std::int64_t first, std::int64_t end) const {
    const std::int64_t width = copy.row_bytes / unit_bytes;
    const T* sources[steps];
    T* targets[steps];
    GPUFERRY_UNROLL
    for (int step = 0; step < steps; ++step) {
      const std::int64_t unit = lesser(first + (std::int64_t{step} * block_threads), end - 1);
      const std::int64_t position = unit / width;
      const std::int64_t column = (unit - (position * width)) * unit_bytes;
      sources[step] = reinterpret_cast<const T*>(copy.from.address_of(position, column));
      targets[step] = reinterpret_cast<T*>(copy.to.address_of(position, column));
    }
    T units[steps];
    GPUFERRY_UNROLL
    for (int step = 0; step < steps; ++step) {
      units[step] = *sources[step];
    }
    GPUFERRY_UNROLL
    for (int step = 0; step < steps; ++step) {
      if (first + (std::int64_t{step} * block_threads) < end) {
        *targets[step] = units[step];
      }
    }
  }
};

/// `copy.bytes` is not zero.
template <class Grid>
void run_copy_rows(const Grid& grid, const RowCopy& copy, std::int64_t max_blocks) {
  const auto run = [&]<class T>(std::type_identity<T>) {
    using Body = CopyRowsBody<T>;
    const std::int64_t blocks =
        lesser(divide_up(copy.bytes / Body::unit_bytes, Body::tile), max_blocks);
    grid.run(Body{copy, blocks}, blocks);
  };
  auto bits = static_cast<std::uintptr_t>(copy.row_bytes | copy.first | copy.bytes);
  for (const RowSide* side : {&copy.from, &copy.to}) {
    bits |= reinterpret_cast<std::uintptr_t>(side->data) |
            static_cast<std::uintptr_t>(side->stride | side->skipped | side->piece_bytes);
    for (const std::int64_t stride : side->strides) {
      bits |= static_cast<std::uintptr_t>(stride);
    }
  }
  using Widest = Vec<std::uint32_t, 4>;
  if (const std::size_t unit = bits & (~bits + 1); unit >= sizeof(Widest)) {
    run(std::type_identity<Widest>{});
  } else {
    visit_size(unit, run);
  }
}

/// Each block sorts every `blocks_for_link`th pair by counting, and puts its pairs back in those
/// same places. The blocks' runs are alike, so together they are nearly in order.
struct SortRowsBody {
  struct Shared {
    std::uint32_t next[RowSort::regions];
  };
  static constexpr int min_resident = 1;
  static_assert(RowSort::regions == block_threads);

  RowSort order;

  template <class Group>
  GPUFERRY_HOST_DEVICE void operator()(const Group& group, std::uint32_t block,
                                       Shared& shared) const {
    constexpr std::int64_t step = block_threads * blocks_for_link;
    group.start([&](int thread) { shared.next[thread] = 0; });
    group.then([&](int thread) {
      for (std::int64_t at = block + (thread * blocks_for_link); at < order.count; at += step) {
        count_up(shared.next[order.region_of(at)]);
      }
    });
    group.then([&](int thread) {
      std::uint32_t before = 0;
      for (int region = 0; thread == 0 && region < RowSort::regions; ++region) {
        const std::uint32_t count = shared.next[region];
        shared.next[region] = before;
        before += count;
      }
    });
    group.then([&](int thread) {
      for (std::int64_t at = block + (thread * blocks_for_link); at < order.count; at += step) {
        order.put(at, block + (count_up(shared.next[order.region_of(at)]) * blocks_for_link));
      }
    });
  }

  /// Returns what it held before.
  GPUFERRY_HOST_DEVICE static std::int64_t count_up(std::uint32_t& counter) {
#ifdef __CUDA_ARCH__
    return atomicAdd(&counter, 1U);
#else
    return counter++;
#endif
  }
};

/// `order.count` is below 2³².
template <class Grid>
void run_sort_rows(const Grid& grid, const RowSort& order) {
  grid.run(SortRowsBody{order}, blocks_for_link);
}

struct CheckRowsBody {
  using Shared = NoShared;
  static constexpr int min_resident = 4;

  RowCheck check;
  FaultSlot fault;

  template <class Group>
  GPUFERRY_HOST_DEVICE void operator()(const Group& group, std::uint32_t block,
                                       Shared& /*shared*/) const {
    group.start([&](int thread) {
      const std::int64_t position = (std::int64_t{block} * block_threads) + thread;
      if (position < check.count && !check.accepts(position)) {
        report_fault(fault, position);
      }
    });
  }
};

/// `check.count` is not zero.
template <class Grid>
void run_check_rows(const Grid& grid, const RowCheck& check, FaultSlot fault) {
  grid.run(CheckRowsBody{check, fault}, divide_up(check.count, block_threads));
}

}  // namespace gpuferry::detail::cuda
