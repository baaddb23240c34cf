#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "engine/exec/memory_view.hpp"
#include "engine/memory/pin_registry.hpp"
#include "engine/memory/shared_arrays.hpp"
#include "gpuferry/source.hpp"

namespace gpuferry::detail {

/// Keeps a copy of some memory, and so has to hear of writes to it.
class WriteListener {
 public:
  virtual ~WriteListener() = default;
  [[nodiscard]] virtual bool watches(ByteRange range) const noexcept = 0;
  virtual void record_write(const MemoryView& written) = 0;
};

/// What the engines of a process share, because any of them may be given any memory. Thread-safe.
class ProcessState {
 public:
  [[nodiscard]] PinRegistry& pins() const noexcept { return *pins_; }
  [[nodiscard]] const std::shared_ptr<SharedArrays>& arrays() const noexcept { return arrays_; }

  /// Held while a job gives arrays their ready event, so that each follows the one it replaces.
  [[nodiscard]] std::mutex& ready_events_mutex() noexcept { return ready_events_mutex_; }

  /// For as long as the listener lives.
  void listen(std::weak_ptr<WriteListener> listener);
  [[nodiscard]] std::vector<std::shared_ptr<WriteListener>> listeners_of(ByteRange range);
  void announce(const MemoryView& written);

  /// A source that is read in order has one position, so one pass at a time may hold this. Null
  /// for a second.
  [[nodiscard]] std::shared_ptr<const void> start_reading(const SerialSource& source);

  /// Keeps memory that a captured CUDA graph reads. Nothing tells when its last replay has been.
  void keep_for_graphs(std::shared_ptr<const void> memory);

 private:
  std::shared_ptr<PinRegistry> pins_ = std::make_shared<PinRegistry>();
  std::shared_ptr<SharedArrays> arrays_ = std::make_shared<SharedArrays>();
  std::mutex ready_events_mutex_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<WriteListener>> listeners_;
  std::set<std::shared_ptr<const void>> in_graphs_;
  std::set<const SerialSource*> being_read_;
};

/// That of the engines on CUDA. A forked child gets a new one, and none is ever destroyed.
[[nodiscard]] std::shared_ptr<ProcessState> this_process_state();

}  // namespace gpuferry::detail
