#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuferry::detail {

/// Where a copy leaves what it writes.
enum class CopyLoop : std::uint8_t {
  /// In memory, by non-temporal stores. It is the quickest for each core, but a ring's bytes then
  /// cross the memory bus three times, which can slow the link.
  streaming,
  cached,   ///< In the core's own cache.
  demoted,  ///< In the cache that the cores share, from which a device reads sooner.
  /// As `streaming`, and the source leaves the core's cache, so that a device overwrites it sooner.
  releasing,
};

/// The loop for a copy out of a ring, where the ring is what `demoted` should demote.
[[nodiscard]] constexpr CopyLoop out_of_ring(CopyLoop loop) noexcept {
  return loop == CopyLoop::demoted ? CopyLoop::releasing : loop;
}

/// As `memcpy`. The stores are visible to other threads and to devices when it returns.
void copy_by(CopyLoop loop, std::byte* target, const std::byte* source, std::size_t bytes) noexcept;

}  // namespace gpuferry::detail
