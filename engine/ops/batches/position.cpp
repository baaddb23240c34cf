#include "engine/ops/batches/position.hpp"

#include <fmt/format.h>

#include <limits>
#include <string>
#include <utility>

#include "gpuferry/error.hpp"

namespace gpuferry::detail {

// In a forked child the mutex may be held by a thread that did not come along.
std::unique_lock<std::mutex> LoaderPosition::locked() const {
  return fork_guard_.forked() ? std::unique_lock<std::mutex>() : std::unique_lock(mutex_);
}

LoaderPosition::Iteration LoaderPosition::start_iteration() {
  const auto lock = locked();
  const bool is_last = start_.epoch == std::numeric_limits<std::int64_t>::max();
  may_forget_ = !std::exchange(has_started_, true);
  consumed_ = std::exchange(start_, {.epoch = is_last ? 0 : start_.epoch + 1});
  return {consumed_, may_forget_, restored_};
}

EpochStart LoaderPosition::next_start() const {
  const auto lock = locked();
  return start_;
}

void LoaderPosition::set_start(std::int64_t epoch, std::optional<std::int64_t> batch) {
  const auto lock = locked();
  if (restored_ && (restored_->epoch != epoch || (batch && *batch != restored_->batch))) {
    restored_.reset();
  }
  start_ = consumed_ = restored_.value_or(EpochStart{epoch, batch.value_or(0)});
  may_forget_ = false;
}

void LoaderPosition::restore(EpochStart start) {
  const auto lock = locked();
  restored_ = start_ = consumed_ = start;
  may_forget_ = false;
}

void LoaderPosition::forget_first_iteration(const Iteration& iteration) {
  const auto lock = locked();
  // A forked child drops the iteration that it inherited, and has to stay in step with its parent.
  if (!fork_guard_.forked() && std::exchange(may_forget_, false)) {
    start_ = consumed_ = iteration.start;
    restored_ = iteration.restored;
  }
}

EpochStart LoaderPosition::consumed() const {
  const auto lock = locked();
  return consumed_;
}

void LoaderPosition::record_consumed(std::optional<EpochStart> position) {
  const auto lock = locked();
  consumed_ = position.value_or(start_);
  restored_.reset();
}

IterationTracker::IterationTracker(std::shared_ptr<LoaderPosition> position,
                                   LoaderPosition::Iteration iteration)
    : position_(std::move(position)), iteration_(iteration) {}

IterationTracker::~IterationTracker() {
  if (iteration_.is_first && requests_ <= 1) {
    position_->forget_first_iteration(iteration_);
  }
}

void IterationTracker::record_batch() {
  position_->record_consumed(EpochStart{iteration_.start.epoch, iteration_.start.batch + ++taken_});
}

// Only the first request after the last batch is the end. A failure leaves the position as it is.
void IterationTracker::record_end() {
  if (requests_ == taken_ + 1) {
    iteration_.is_first = false;
    position_->record_consumed(std::nullopt);
  }
}

namespace {

/// Version 1 has no "even". Where a window held few of a table's blocks it also had another order,
/// which shows in "shuffle_rows" or "block_layout".
constexpr std::int64_t state_version = 2;

std::int64_t state_entry(const LoaderState& state, const std::string& key) {
  const auto found = state.find(key);
  if (found == state.end()) {
    throw Error(
        ErrorKind::argument,
        fmt::format("the state has no \"{}\". Give one from the state_dict of batches.", key));
  }
  return found->second;
}

}  // namespace

LoaderState state_of(EpochStart position, const Sampler& sampler) {
  LoaderState state{{"version", state_version},
                    {"epoch", position.epoch},
                    {"batch", position.batch},
                    {"batches", sampler.max_batches()}};
  for (const auto& [name, value] : sampler.order_settings()) {
    state.emplace(name, value);
  }
  return state;
}

EpochStart position_in(const LoaderState& state, const Sampler& sampler) {
  const std::int64_t version = state_entry(state, "version");
  if (version < 1 || version > state_version) {
    throw Error(ErrorKind::argument,
                fmt::format("the state has version {}, and this gpuferry reads versions 1 to {}.",
                            version, state_version));
  }
  const std::int64_t epoch = state_entry(state, "epoch");
  const std::int64_t batch = state_entry(state, "batch");
  const std::int64_t batches = state_entry(state, "batches");
  if (epoch < 0 || batch < 0 || batch > batches) {
    throw Error(ErrorKind::argument,
                fmt::format("the state is damaged: it is at batch {} of {} in epoch {}.", batch,
                            batches, epoch));
  }
  // An epoch's start and end mean the same in any order.
  if (batch == 0 || batch == batches) {
    return {epoch, batch == 0 ? 0 : sampler.max_batches()};
  }
  auto settings = sampler.order_settings();
  settings.emplace_back("batches", sampler.max_batches());
  for (const auto& [name, value] : settings) {
    const std::int64_t saved = version == 1 && name == "even" ? 1 : state_entry(state, name);
    if (saved == value) {
      continue;
    }
    const bool has_old_order = version == 1 && sampler.has_stored_blocks() &&
                               (name == "shuffle_rows" || name == "block_layout");
    throw Error(ErrorKind::argument,
                fmt::format("the state was saved inside epoch {} with {}={}, and this loader has "
                            "{}={}, so its batches differ. {} an epoch anew with set_epoch.",
                            epoch, name, saved, name, value,
                            has_old_order ? "An earlier gpuferry saved it, which shuffled a "
                                            "table's large blocks in another order. Start"
                                          : "Make the loader as it was, or start"));
  }
  return {epoch, batch};
}

}  // namespace gpuferry::detail
