#include "engine/exec/process_state.hpp"

#include <atomic>
#include <utility>

#include "engine/device/fork_guard.hpp"

namespace gpuferry::detail {

void ProcessState::listen(std::weak_ptr<WriteListener> listener) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(listeners_, [](const auto& each) { return each.expired(); });
  listeners_.push_back(std::move(listener));
}

std::vector<std::shared_ptr<WriteListener>> ProcessState::listeners_of(ByteRange range) {
  std::vector<std::shared_ptr<WriteListener>> alive;
  {
    const std::scoped_lock lock(mutex_);
    for (const std::weak_ptr<WriteListener>& each : listeners_) {
      if (std::shared_ptr<WriteListener> listener = each.lock()) {
        alive.push_back(std::move(listener));
      }
    }
  }
  std::erase_if(alive, [range](const auto& listener) { return !listener->watches(range); });
  return alive;
}

void ProcessState::announce(const MemoryView& written) {
  for (const std::shared_ptr<WriteListener>& listener : listeners_of(written.span())) {
    listener->record_write(written);
  }
}

std::shared_ptr<const void> ProcessState::start_reading(const SerialSource& source) {
  if (const std::scoped_lock lock(mutex_); !being_read_.insert(&source).second) {
    return nullptr;
  }
  return {&source, [this](const SerialSource* read) {
            const std::scoped_lock lock(mutex_);
            being_read_.erase(read);
          }};
}

void ProcessState::keep_for_graphs(std::shared_ptr<const void> memory) {
  const std::scoped_lock lock(mutex_);
  in_graphs_.insert(std::move(memory));
}

std::shared_ptr<ProcessState> this_process_state() {
  struct Current {
    ForkGuard guard;
    ProcessState state;
  };
  static constinit std::atomic<Current*> latest = nullptr;
  Current* current = latest;
  if (current == nullptr || current->guard.forked()) {
    auto fresh = std::make_unique<Current>();
    if (latest.compare_exchange_strong(current, fresh.get())) {
      current = fresh.release();
    }
  }
  return {std::shared_ptr<void>(), &current->state};
}

}  // namespace gpuferry::detail
