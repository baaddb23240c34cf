#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>
#include <utility>

#include "tests/support/simulated/device.hpp"

namespace gpuferry::testing {
namespace {

Region new_region(std::size_t bytes, int gpu, std::align_val_t alignment) {
  std::shared_ptr<void> storage(::operator new(bytes, alignment),
                                [alignment](void* block) { ::operator delete(block, alignment); });
  return {.range = {.start = storage.get(), .bytes = bytes}, .gpu = gpu, .storage = storage};
}

/// False for the part of a mapping that lies past its file's end, which a driver cannot lock.
bool has_pages(detail::ByteRange range) {
  constexpr int populate_for_reading = 22;  // MADV_POPULATE_READ
  const std::size_t lead = range.begin() % 4096;
  void* start = const_cast<char*>(static_cast<const char*>(range.start)) - lead;
  return ::madvise(start, lead + range.bytes, populate_for_reading) == 0 || errno != EFAULT;
}

}  // namespace

SimulatedDevice::SimulatedDevice(std::shared_ptr<Machine> machine, int ordinal)
    : machine_(std::move(machine)),
      gpu_(ordinal),
      info_{.name = fmt::format("cuda:{}", ordinal), .ordinal = ordinal, .reads_pinned = true} {}

std::size_t SimulatedDevice::free_memory() {
  const auto lock = machine_->enter(gpu_, "free_memory");
  return machine_->options.memory - machine_->per_gpu[gpu_].bytes;
}

void* SimulatedDevice::allocate(std::size_t bytes, Stream stream) {
  const auto lock = machine_->enter(gpu_, "allocate", ErrorKind::memory);
  if (bytes > machine_->options.memory - machine_->per_gpu[gpu_].bytes) {
    throw Error(ErrorKind::memory, fmt::format("{} has no room for {} bytes.", info_.name, bytes));
  }
  const Region region = new_region(bytes, gpu_, std::align_val_t{256});
  std::memset(region.storage.get(), poison_byte, bytes);
  machine_->memory.add(region);
  machine_->accesses.forget(region.range);
  pool_in_use_ += bytes;
  pool_reserved_ = std::max(pool_reserved_, pool_in_use_);
  machine_->count(gpu_, [bytes](Counters& counters) {
    ++counters.blocks;
    counters.bytes += bytes;
  });
  if (const auto line = machine_->stream_of(gpu_, stream, "an allocation")) {
    const Moment moment = machine_->timelines.queue(*line, nullptr);
    machine_->touch(region.range, {.name = "its allocation", .writes = true, .moment = moment});
  }
  return region.storage.get();
}

void SimulatedDevice::deallocate(void* block, std::size_t bytes, Stream stream) noexcept {
  const auto lock = machine_->lock();
  const Region* found = machine_->memory.find({.start = block, .bytes = 1});
  if (found == nullptr || found->range.start != block || found->gpu != gpu_) {
    machine_->violate("a free of what is not a live block of this GPU");
    return;
  }
  const Region region = *found;
  machine_->memory.remove(block);
  if (region.range.bytes != bytes) {
    machine_->violate("a free with another size than the block's");
  }
  pool_in_use_ -= std::min(pool_in_use_, bytes);
  trim(pool_threshold_);
  machine_->count(gpu_, [&](Counters& counters) {
    --counters.blocks;
    counters.bytes -= region.range.bytes;
  });
  const auto line = machine_->stream_of(gpu_, stream, "a free");
  if (line && !machine_->lost) {
    const Moment moment = machine_->timelines.queue(*line, [storage = region.storage] {});
    machine_->touch(region.range, {.name = "its free", .writes = true, .moment = moment});
  }
  machine_->accesses.forget(region.range);
}

void* SimulatedDevice::allocate_unpooled(std::size_t bytes) {
  void* block = allocate(bytes, {});
  drain({});
  return block;
}

void SimulatedDevice::deallocate_unpooled(void* block, std::size_t bytes) noexcept {
  deallocate(block, bytes, {});
  drain({});
}

void SimulatedDevice::set_release_threshold(std::size_t bytes) noexcept {
  const auto lock = machine_->lock();
  machine_->count(gpu_, [bytes](Counters& counters) { counters.release_threshold = bytes; });
  pool_threshold_ = bytes;
}

void SimulatedDevice::trim(std::size_t keep_bytes) noexcept {
  const auto lock = machine_->lock();
  pool_reserved_ = std::min(pool_reserved_, std::max(pool_in_use_, keep_bytes));
}

std::size_t SimulatedDevice::reserved_bytes() noexcept {
  const auto lock = machine_->lock();
  return pool_reserved_;
}

bool SimulatedDevice::pin(detail::ByteRange range, detail::PinMode mode) {
  const auto lock = machine_->enter(gpu_, "pin");
  const bool is_read_only = mode == detail::PinMode::read_only;
  if (machine_->options.refuse_pin || (machine_->options.refuse_writable_pin && !is_read_only) ||
      range.bytes == 0 || machine_->memory.find(range) != nullptr ||
      (is_read_only && !has_pages(range))) {
    return false;
  }
  add_pinned({.range = range, .is_read_only = is_read_only});
  return true;
}

void* SimulatedDevice::allocate_pinned(std::size_t bytes) {
  const auto lock = machine_->enter(gpu_, "allocate_pinned");
  if (machine_->options.refuse_allocate_pinned) {
    return nullptr;
  }
  const Region region = new_region(bytes, -1, std::align_val_t{4096});
  add_pinned(region);
  return region.storage.get();
}

void SimulatedDevice::unpin(const void* start) noexcept { remove_pinned(start, false); }

void SimulatedDevice::deallocate_pinned(void* block) noexcept { remove_pinned(block, true); }

void SimulatedDevice::declare(detail::ByteRange range, detail::HostAccess access) noexcept {
  const auto lock = machine_->lock();
  const bool writes = access == detail::HostAccess::write;
  if (machine_->memory.locate(range).kind == detail::MemoryKind::device) {
    machine_->violate("the host touches device memory");
  } else if (const auto other = machine_->accesses.conflict(range, writes, {})) {
    machine_->violate(fmt::format("a {} by the host is unordered with a {} by {} on \"{}\"",
                                  writes ? "write" : "read", other->writes ? "write" : "read",
                                  other->name, machine_->timelines.name(other->moment.stream)));
  }
}

void SimulatedDevice::add_pinned(const Region& region) {
  machine_->memory.add(region);
  machine_->count(-1, [&](Counters& counters) { counters.pinned_bytes += region.range.bytes; });
}

void SimulatedDevice::remove_pinned(const void* start, bool owned) {
  const auto lock = machine_->lock();
  const Region* found = machine_->memory.find({.start = start, .bytes = 1});
  if (found == nullptr || found->range.start != start || found->gpu >= 0 ||
      (found->storage != nullptr) != owned) {
    machine_->violate("a release of pinned memory that was not pinned in that way");
    return;
  }
  const detail::ByteRange range = found->range;
  if (const auto other = machine_->accesses.conflict(range, true, {})) {
    machine_->violate(fmt::format("pinned memory is released with {} pending", other->name));
    machine_->timelines.disarm();
  }
  machine_->accesses.forget(range);
  machine_->memory.remove(start);
  machine_->count(-1, [&](Counters& counters) { counters.pinned_bytes -= range.bytes; });
}

}  // namespace gpuferry::testing
