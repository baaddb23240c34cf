#include "engine/ops/batches/loader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "engine/core/notes.hpp"
#include "engine/device/machine.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

constexpr std::size_t min_paced_bytes = 32 * mib;

void require_positive(const char* option, std::int64_t value) {
  if (value < 1) {
    throw Error(ErrorKind::argument,
                fmt::format("{} is {}, and must be at least 1.", option, value));
  }
}

BatchOptions completed(BatchOptions options, std::size_t inputs) {
  if (inputs == 0) {
    throw Error(ErrorKind::argument, "batches need at least one input.");
  }
  require_positive("batch_size", options.batch_size);
  require_positive("shuffle_rows", options.shuffle_rows.value_or(1));
  require_positive("world_size", options.world_size);
  if (options.rank < 0 || options.rank >= options.world_size) {
    throw Error(ErrorKind::argument,
                fmt::format("rank is {}, and a world_size of {} has the ranks 0 to {}.",
                            options.rank, options.world_size, options.world_size - 1));
  }
  for (const BatchArray& array : options.arrays) {
    if (array.input >= inputs) {
      throw Error(ErrorKind::argument,
                  fmt::format("an array comes from input {}, and the inputs are 0 to {}.",
                              array.input, inputs - 1));
    }
  }
  const bool takes_all = options.arrays.empty();
  for (std::size_t input = 0; takes_all && input < inputs; ++input) {
    options.arrays.push_back({.input = input});
  }
  return options;
}

}  // namespace

Loader::Loader(std::shared_ptr<Runtime> runtime, std::vector<Input> inputs,
               const BatchOptions& options, CallOptions call)
    : runtime_(std::move(runtime)),
      inputs_(std::move(inputs)),
      options_(completed(options, inputs_.size())),
      call_(std::move(call)),
      array_specs_(options_.arrays.size()) {
  choose_device_for_all();
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    Job job(runtime_, request_for(input));
    const BatchInput& batch_input =
        batch_inputs_.emplace_back(make_batch_input(job, input, options_.arrays, array_specs_));
    if (batch_input.rows() != batch_inputs_.front().rows()) {
      throw Error(ErrorKind::argument,
                  fmt::format("{}input {} has {} rows, and input 0 has {}. Give inputs of one "
                              "length.",
                              batch_input.job_input.prefix(), input, batch_input.rows(),
                              batch_inputs_[0].rows()));
    }
  }
  sampler_.emplace(options_, storage());
  if (options_.cache) {
    static_cast<void>(require_cache_room(0));
  } else if (sampler_->unmixed_block() != 0) {
    warn_of_unmixed_blocks();
  }
}

// A window as large as the block has it cut into pieces.
void Loader::warn_of_unmixed_blocks() const {
  const std::int64_t block = sampler_->unmixed_block();
  const auto row_bytes = static_cast<std::int64_t>(storage().window_row_bytes);
  const std::size_t needed =
      round_up(byte_count({block, row_bytes}, DType::uint8) / 2 * 3, 64 * mib);
  const Budget& budget = *device_->budget;
  runtime_->settings().warn(fmt::format(
      "the table has blocks of up to {} rows, and a shuffle window holds {}, so rows mix only with "
      "their neighbours. Give shuffle_rows={}{}, or write row groups of at most {} rows.",
      block, sampler_->window(), block,
      needed > budget.limit()
          ? fmt::format(" and a {} of {} MiB", device_->is_gpu() ? "device_memory" : "host_memory",
                        needed / mib)
          : "",
      sampler_->window()));
}

// The device is named from now on, as another thread may have another current GPU.
void Loader::choose_device_for_all() {
  std::optional<int> data_gpu;
  for (const Input& input : inputs_) {
    const std::optional<int> gpu = JobInput(input, runtime_->platform()).gpu();
    if (gpu && data_gpu && gpu != data_gpu) {
      throw Error(ErrorKind::argument,
                  fmt::format("the inputs are on cuda:{} and cuda:{}. Put them on one GPU.",
                              *data_gpu, *gpu));
    }
    data_gpu = gpu ? gpu : data_gpu;
  }
  device_ =
      &choose_device(*runtime_, call_, {.affinity = Affinity::gpu_if_usable, .data_gpu = data_gpu});
  call_.device = device_->device->info().name;
}

Storage Loader::storage() const {
  Storage storage{.rows = batch_inputs_.front().rows()};
  std::size_t read_bytes = 0;
  for (const BatchInput& batch_input : batch_inputs_) {
    read_bytes += batch_input.row_bytes;
    storage.is_memory = storage.is_memory && batch_input.job_input.memory.has_value();
    storage.has_table = storage.has_table || batch_input.record.has_value();
    if (storage.block_starts.empty()) {
      storage.block_starts = batch_input.block_starts;
    }
  }
  for (const ArraySpec& spec : array_specs_) {
    storage.window_row_bytes += spec.row_bytes();
  }
  storage.row_bytes = std::max(storage.window_row_bytes, read_bytes);
  return storage;
}

std::vector<Message> Loader::notes() const {
  std::vector<Message> all;
  for (const BatchInput& batch_input : batch_inputs_) {
    append(all, batch_input.job_input.notes());
  }
  return all;
}

JobRequest Loader::request_for(std::size_t input) const {
  return {.name = "batches",
          .input = &inputs_[input],
          .call = call_,
          .to = Place::device,
          .in_capture = InCapture::refused_if_ordered,
          .is_loader = true};
}

Cache Loader::cache() const {
  const std::scoped_lock lock(mutex_);
  return cache_;
}

void Loader::keep_cache(const Cache& filled) {
  const std::scoped_lock lock(mutex_);
  if (cache_.empty()) {
    cache_ = filled;
  }
}

std::vector<std::size_t> Loader::require_cache_room(std::size_t spare) const {
  const std::int64_t rows = sampler_->epoch(0, 0).read.count;
  std::vector<std::size_t> sizes;
  std::size_t needed = spare;
  for (const ArraySpec& spec : array_specs_) {
    needed += sizes.emplace_back(byte_count({rows, spec.part.width}, spec.dtype));
  }
  // The caller's allocator may have room that the driver counts as taken.
  if (device_->is_gpu() && runtime_->settings().allocator) {
    return sizes;
  }
  std::size_t room = device_->is_gpu() ? device_->device->free_memory() : usable_memory() / 2;
  if (needed > room && device_->is_gpu()) {
    device_->pool->trim();
    room = device_->device->free_memory();
  }
  if (needed > room) {
    throw Error(ErrorKind::memory,
                fmt::format("a cache of {} rows needs {}, and {} has room for {}. Turn the cache "
                            "off, or choose a narrower dtype or fewer columns.",
                            rows, format_size(needed), call_.device, format_size(room)));
  }
  return sizes;
}

Cache Loader::new_cache(std::size_t spare) const {
  Cache cache;
  for (const std::size_t bytes : require_cache_room(spare)) {
    cache.push_back(runtime_->device_result(*device_, bytes));
  }
  return cache;
}

QueuedWork Loader::throttle_consumer(std::size_t bytes) {
  if (!device_->is_gpu()) {
    return {};
  }
  CallerStreams streams(*runtime_, call_);
  streams.fence_dropped_arrays();
  {
    const std::scoped_lock lock(mutex_);
    unmarked_bytes_ += bytes;
    if (unmarked_bytes_ < std::max(min_paced_bytes, device_->budget->limit() / 2)) {
      return {};
    }
    unmarked_bytes_ = 0;
  }
  // The pool's fence stands for the streams that are not current.
  QueuedWork mark = streams.work_on({&device_->device->info().ordinal, 1}).queued;
  mark.add(device_->pool->events(), device_->pool->last_fence());
  const std::scoped_lock lock(mutex_);
  return std::exchange(mark_, std::move(mark));
}

}  // namespace gpuferry::detail
