#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/ops/batches/batch_input.hpp"
#include "engine/ops/batches/position.hpp"

namespace gpuferry::detail {

/// A rank's rows on the device, as batches have them: a dense block for each array.
using Cache = std::vector<std::shared_ptr<DeviceBuffer>>;

/// What the epochs of one `Batches` share. Thread-safe.
class Loader {
 public:
  Loader(std::shared_ptr<Runtime> runtime, std::vector<Input> inputs, const BatchOptions& options,
         CallOptions call);

  [[nodiscard]] Runtime& runtime() const noexcept { return *runtime_; }
  [[nodiscard]] const std::shared_ptr<Runtime>& shared_runtime() const noexcept { return runtime_; }
  [[nodiscard]] DeviceState& device() const noexcept { return *device_; }
  [[nodiscard]] const BatchOptions& options() const noexcept { return options_; }
  [[nodiscard]] const std::vector<BatchInput>& batch_inputs() const noexcept {
    return batch_inputs_;
  }
  [[nodiscard]] const std::vector<ArraySpec>& array_specs() const noexcept { return array_specs_; }
  [[nodiscard]] const Sampler& sampler() const noexcept { return *sampler_; }

  /// A job on one input, ordered after what the caller has queued by now.
  [[nodiscard]] JobRequest request_for(std::size_t input) const;

  /// Shared with the passes, which may outlive the loader.
  [[nodiscard]] const std::shared_ptr<LoaderPosition>& position() const noexcept {
    return position_;
  }

  /// Empty until an epoch has filled one.
  [[nodiscard]] Cache cache() const;
  void keep_cache(const Cache& filled);

  /// An unfilled one. Throws if it would leave the device less than `spare` bytes.
  [[nodiscard]] Cache new_cache(std::size_t spare) const;

  /// On the consumer's thread, before `bytes` of batches are handed out. It fences those that were
  /// dropped, and returns what to wait for first. A batch's memory is reused only after the
  /// consumer's work, so one who queued work faster than the GPU does it would otherwise fill the
  /// GPU with freed batches.
  [[nodiscard]] QueuedWork throttle_consumer(std::size_t bytes);

  /// Of all inputs, so far.
  [[nodiscard]] std::vector<Message> notes() const;

 private:
  void choose_device_for_all();
  void warn_of_unmixed_blocks() const;
  [[nodiscard]] Storage storage() const;
  [[nodiscard]] std::vector<std::size_t> require_cache_room(std::size_t spare) const;

  std::shared_ptr<Runtime> runtime_;
  std::vector<Input> inputs_;
  BatchOptions options_;
  CallOptions call_;
  DeviceState* device_ = nullptr;
  std::vector<BatchInput> batch_inputs_;
  std::vector<ArraySpec> array_specs_;
  std::optional<Sampler> sampler_;
  std::shared_ptr<LoaderPosition> position_ = std::make_shared<LoaderPosition>();

  mutable std::mutex mutex_;
  Cache cache_;
  std::size_t unmarked_bytes_ = 0;
  QueuedWork mark_;
};

}  // namespace gpuferry::detail
