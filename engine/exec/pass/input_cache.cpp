#include "engine/exec/pass/input_cache.hpp"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "gpuferry/error.hpp"

namespace gpuferry::detail {

InputCache::~InputCache() {
  if (report_ != nullptr) {
    report_->record_freed_memory(reported_bytes_);
  }
}

bool InputCache::try_to_take(Job& job, const Team& team, const Area& slots, std::size_t spare) {
  std::size_t most = 0;
  for (const DeviceState* device : team.devices()) {
    const std::size_t lanes = team.lanes_on(*device);
    std::optional<Budget::Reservation> share =
        device->budget->try_reserve(lanes * slots.end(), lanes * spare);
    if (!share) {
      shares_.clear();
      return false;
    }
    most = std::max(most, share->bytes());
    shares_.push_back(*std::move(share));
  }
  for (std::size_t lane = 0; lane < team.size(); ++lane) {
    const WorkingBlock& block = blocks_.emplace_back(job.runtime(), team[lane], slots.end());
    cached_.push_back({{block.data(), slots.slots, slots.stride}});
  }
  report_ = &job.report();
  reported_bytes_ = most;
  report_->record_kept_memory(most);
  return true;
}

KeptMemory try_to_keep(Job& job, std::size_t bytes, std::size_t spare) {
  const auto cache = std::make_shared<InputCache>();
  try {
    if (cache->try_to_take(job, Team({&job.device()}), {.slots = 1, .stride = bytes}, spare)) {
      return {cache, {cache->cached().front().placement.base, bytes}};
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::memory) {
      throw;
    }
  }
  return {};
}

}  // namespace gpuferry::detail
