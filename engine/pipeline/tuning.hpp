#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "engine/memory/sizes.hpp"

namespace gpuferry::detail {

/// The pipeline's measured constants. None of them changes a result.
struct Tuning {
  std::size_t ring = 32 * mib;  ///< For each direction.
  std::size_t slice = 256 * kib;
  std::size_t short_transfer = 64 * mib;
  std::size_t short_slice = 128 * kib;
  std::size_t max_slices = 512;  ///< Claimed and not yet retired, in each direction.
  std::size_t upload_copy = 8 * mib;
  std::size_t download_copy = 4 * mib;
  std::size_t first_download_copy = 512 * kib;
  std::size_t pinned_copy = 64 * mib;  ///< Bounds the time that a cancellation waits.
  std::size_t max_copies_in_flight = 4;

  /// Up to this size the driver's own path for pageable memory is quicker than the ring.
  std::size_t direct_copy = 64 * kib;

  /// A call that does not wait copies so much pageable input to pinned memory at once, with no
  /// ring.
  std::size_t staged_call = 256 * kib;

  /// Up to this size a kernel from GPU to GPU is launched with no pass around it.
  std::size_t direct_launch = 16 * mib;

  std::size_t bytes_per_worker = 256 * kib;  ///< Less work does not repay waking a thread.
  int wake_fan_out = 3;
  std::chrono::microseconds idle_spin{500};
  std::chrono::nanoseconds poll_interval{2000};

  /// Longer than the wait for a copy: on a busy host, a thread that yields is gone for
  /// milliseconds.
  std::chrono::microseconds spin_before_yield{250};

  /// Less than the system's time slice on a host with many cores.
  std::chrono::microseconds time_slice{2000};
  std::chrono::microseconds short_slice_time{300};

  /// Workers queue a GPU's copies only once the driving thread has not done so for this long.
  std::chrono::microseconds driver_absence{120};

  /// While so many helpers share a short transfer, the driving thread takes a slice only after the
  /// link has needed nothing for `driver_patience`.
  std::int64_t helpers_to_spare_driver = 7;
  std::chrono::microseconds driver_patience{200};

  /// A ring that is to stay in the shared cache uses this much, or twice that in a long transfer.
  std::size_t demoted_ring = 8 * mib;

  std::size_t packed_copy = 8 * mib;

  /// The text that one set of launches decodes, where it crosses again after its survey.
  std::size_t encoded_group = 4 * mib;

  /// The launches for so many text files take as long as a pass takes to start and end.
  std::int64_t tables_for_a_pass = 16;

  /// A shorter upload is over before narrowing its integers has repaid a launch.
  std::size_t min_narrowed = 8 * mib;

  std::size_t chunk = 8 * mib;
  std::int64_t slots = 3;

  /// Clearing a huge page takes long enough to stall the ring, unless it is done this far ahead.
  std::size_t populate_ahead = 32 * mib;
};

inline constexpr Tuning tuning;

}  // namespace gpuferry::detail
