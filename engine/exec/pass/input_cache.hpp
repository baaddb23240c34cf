#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "engine/codec/encoded_source.hpp"
#include "engine/exec/pass/workspace.hpp"
#include "engine/pipeline/load_balancer.hpp"

namespace gpuferry::detail {

/// Device memory in which every chunk of a job's input keeps a slot of its own between passes. It
/// may not outlive the job.
class InputCache {
 public:
  InputCache() = default;
  InputCache(const InputCache&) = delete;
  InputCache& operator=(const InputCache&) = delete;
  ~InputCache();

  /// Takes so many slots for each lane, if the budgets have that now and `spare` bytes a lane
  /// besides. It does not wait.
  bool try_to_take(Job& job, const Team& team, const Area& slots, std::size_t spare);

  /// One for each lane, or none.
  [[nodiscard]] std::span<CachedChunks> cached() noexcept { return cached_; }
  explicit operator bool() const noexcept { return !cached_.empty(); }

 private:
  JobReport* report_ = nullptr;
  std::size_t reported_bytes_ = 0;
  std::vector<Budget::Reservation> shares_;
  std::vector<WorkingBlock> blocks_;
  std::vector<CachedChunks> cached_;
};

/// A cache of one slot, on the job's device. Empty unless both the budget and the device have room.
[[nodiscard]] KeptMemory try_to_keep(Job& job, std::size_t bytes, std::size_t spare);

}  // namespace gpuferry::detail
