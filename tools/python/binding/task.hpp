#pragma once

#include <unistd.h>

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <utility>
#include <variant>

#include "gpuferry/array.hpp"
#include "gpuferry/task.hpp"
#include "tools/python/binding/gil.hpp"

namespace gpuferry::python {

/// The work behind a future. Any number of threads may wait for it, and one takes it.
class AnyTask {
 public:
  template <class T>
  explicit AnyTask(Task<T> task) : task_(std::move(task)) {}

  [[nodiscard]] bool wait_for(std::chrono::nanoseconds timeout) {
    const std::shared_lock lock(mutex_);
    return std::visit([timeout](const auto& task) { return task.wait_for(timeout); }, task_);
  }

  /// Nothing unless it returns an array.
  std::optional<HostArray> take() {
    const std::scoped_lock lock(mutex_);
    if (auto* returning = std::get_if<Task<HostArray>>(&task_)) {
      return returning->get();
    }
    std::get<Task<void>>(task_).get();
    return std::nullopt;
  }

 private:
  std::shared_mutex mutex_;
  std::variant<Task<HostArray>, Task<void>> task_;
};

using PyTask = Shared<AnyTask>;

/// A forked child never destroys it, since it has neither its thread nor its GPU.
template <class T>
[[nodiscard]] std::shared_ptr<AnyTask> make_task(Task<T> task) {
  return {new AnyTask(std::move(task)), [process = getpid()](const AnyTask* made) {
            if (process == getpid()) {
              delete made;
            }
          }};
}

}  // namespace gpuferry::python
