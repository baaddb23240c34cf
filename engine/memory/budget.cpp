#include "engine/memory/budget.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/core/compose.hpp"
#include "engine/trace/counters.hpp"
#include "gpuferry/error.hpp"
#include "gpuferry/options.hpp"

namespace gpuferry::detail {
namespace {

constexpr auto tick_interval = std::chrono::milliseconds(20);
constexpr auto patience = std::chrono::seconds(10);
const std::thread::id no_thread;

}  // namespace

Budget::Reservation::Reservation(Reservation&& other) noexcept { *this = std::move(other); }

Budget::Reservation& Budget::Reservation::operator=(Reservation&& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(bytes_, other.bytes_);
  std::swap(owner_, other.owner_);
  return *this;
}

Budget::Reservation::~Reservation() {
  if (budget_ != nullptr) {
    budget_->release(bytes_, owner_);
  }
}

void Budget::Reservation::retire() noexcept {
  if (budget_ != nullptr) {
    const std::scoped_lock lock(budget_->mutex_);
    budget_->holders_.erase(std::ranges::find(budget_->holders_, owner_));
    owner_ = no_thread;
    budget_->retiring_ += bytes_;
  }
}

void Budget::collect() const {
  if (retired_ != nullptr) {
    retired_->collect();
  }
}

Message Budget::option() const { return detail::option("EngineOptions::" + option_); }

void Budget::require(std::size_t least) const {
  if (least > limit_) {
    throw Error(ErrorKind::memory,
                compose("the memory budget of {} is too small: even one row at a time, this "
                        "job needs {}. Raise {}.",
                        format_size(limit_), format_size(least), option()));
  }
}

Budget::Reservation Budget::reserve(std::size_t least, std::size_t wanted,
                                    const std::function<void()>& tick) {
  if (least == 0 && wanted == 0) {
    return {};
  }
  require(least);
  if (wanted > least) {  // A fixed share that is free needs no query of the GPU.
    collect();
  }
  std::unique_lock lock(mutex_);
  std::uint64_t seen = progress_;
  Clock::time_point moved = Clock::now();
  // Shares come in few sizes, so that the blocks behind them are reused.
  const auto share = [&] {
    return std::max(least, std::min(wanted, std::bit_floor((limit_ - used_ + retiring_) / 2)));
  };
  while (limit_ - used_ < share()) {
    if (retiring_ != 0) {
      lock.unlock();
      std::this_thread::yield();
      tick();
      collect();
      lock.lock();
      continue;
    }
    if (const std::uint64_t progress = progress_; progress != seen) {
      seen = progress;
      moved = Clock::now();
    }
    const auto own = std::ranges::count(holders_, std::this_thread::get_id());
    if (own == std::ssize(holders_) || Clock::now() - moved > patience) {
      throw Error(
          ErrorKind::memory,
          compose("this job needs {} of a memory budget of {}, and its earlier steps, or calls "
                  "that are paused or waiting for it, hold {}. Raise {}.",
                  format_size(least), format_size(limit_), format_size(used_), option()));
    }
    released_.wait_for(lock, tick_interval);
    lock.unlock();
    tick();
    lock.lock();
  }
  return grant(share());
}

std::optional<Budget::Reservation> Budget::try_reserve(std::size_t bytes, std::size_t spare) {
  collect();
  const std::scoped_lock lock(mutex_);
  if (bytes + spare > limit_ - used_) {
    return std::nullopt;
  }
  return grant(bytes);
}

Budget::Reservation Budget::grant(std::size_t bytes) {
  holders_.push_back(std::this_thread::get_id());
  used_ += bytes;
  peak_ = std::max(peak_, used_);
  return {*this, bytes};
}

void Budget::release(std::size_t bytes, std::thread::id owner) noexcept {
  const std::scoped_lock lock(mutex_);
  if (owner == no_thread) {
    retiring_ -= bytes;
  } else {
    holders_.erase(std::ranges::find(holders_, owner));
  }
  used_ -= bytes;
  record_progress();
  released_.notify_all();
}

std::size_t Budget::used() const {
  const std::scoped_lock lock(mutex_);
  return used_;
}

std::size_t Budget::peak() const {
  const std::scoped_lock lock(mutex_);
  return peak_;
}

}  // namespace gpuferry::detail
