#include "engine/io/file/mapped_writer.hpp"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

namespace gpuferry::detail {
namespace {

/// `MADV_POPULATE_WRITE`, which the oldest supported headers lack. Older kernels refuse it.
constexpr int populate_for_writing = 23;

constexpr std::size_t min_mapped_write = 64 << 10;

/// Dropping each write's pages by itself would unmap the huge page that its neighbours are filling.
constexpr std::size_t max_resident = 32 << 20;

/// Over a network, each page of a mapping is fetched before it is written.
bool is_local(const File& file) {
  constexpr auto local = std::to_array<std::uint32_t>(
      {EXT4_SUPER_MAGIC, 0x58465342 /* XFS */, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC});
  struct statfs system{};
  return ::fstatfs(file.descriptor(), &system) == 0 &&
         std::ranges::count(local, static_cast<std::uint32_t>(system.f_type)) > 0;
}

}  // namespace

MappedWriter::MappedWriter(const File& file, std::int64_t bytes) : file_(file) {
  const auto size = static_cast<std::size_t>(bytes);
  if (size < min_mapped_write || !is_local(file)) {
    return;
  }
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0);
  if (start != MAP_FAILED) {
    mapping_ = {static_cast<std::byte*>(start), size};
    ::madvise(start, size, MADV_DONTFORK);
    // Otherwise the kernel soon stops reading ahead, and the threads fault in 4 KiB at a time.
    ::madvise(start, size, MADV_HUGEPAGE);
  }
}

MappedWriter::~MappedWriter() {
  if (!mapping_.empty()) {
    ::munmap(mapping_.data(), mapping_.size());
  }
}

// Where the mapping fails, `pwrite` says why.
void MappedWriter::write(std::int64_t offset, std::span<const std::byte> data) {
  const std::unique_lock turn(in_pwrite_, std::try_to_lock);
  if (turn || data.size() < min_mapped_write || !write_mapped(offset, data)) {
    file_.write_at(offset, data);
  }
}

bool MappedWriter::write_mapped(std::int64_t offset, std::span<const std::byte> data) {
  const auto start = static_cast<std::size_t>(offset);
  if (start + data.size() > mapping_.size()) {
    return false;
  }
  const std::size_t lead = start % static_cast<std::size_t>(::getpagesize());
  const std::span pages = mapping_.subspan(start - lead, lead + data.size());
  ::madvise(pages.data(), pages.size(), populate_for_writing);
  const iovec from{const_cast<std::byte*>(data.data()), data.size()};
  const iovec to{&mapping_[start], data.size()};
  const ssize_t written = ::process_vm_writev(::getpid(), &from, 1, &to, 1, 0);
  record_mapped(start - lead, start + data.size());
  return written == std::ssize(data);
}

// Dropped pages stay in the file's cache, and no longer count as the process's memory.
void MappedWriter::record_mapped(std::size_t start, std::size_t end) {
  std::unique_lock lock(mapped_mutex_);
  mapped_ = {std::min(mapped_.start, start), std::max(mapped_.end, end),
             mapped_.bytes + end - start};
  if (mapped_.bytes >= max_resident) {
    const Mapped dropped = std::exchange(mapped_, {});
    lock.unlock();
    ::madvise(&mapping_[dropped.start], dropped.end - dropped.start, MADV_DONTNEED);
  }
}

}  // namespace gpuferry::detail
