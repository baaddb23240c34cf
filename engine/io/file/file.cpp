#include "engine/io/file/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cctype>
#include <system_error>
#include <tuple>
#include <utility>

#include "engine/io/file/file_pool.hpp"
#include "engine/memory/sizes.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

std::string cause_and_advice(int code) {
  switch (code) {
    case ENOENT:
      return "no such file or folder. Check the path.";
    case EACCES:
    case EPERM:
      return "permission denied. Check the permissions of the file and of its folder.";
    case EISDIR:
      return "it is a folder. Name a file in it.";
    case ENOSPC:
      return "the disk is full (no space left on device). Free some space, or write elsewhere.";
    case EDQUOT:
      return "the disk quota is used up. Free some space, or write elsewhere.";
    case EFBIG:
      return "the file is too large for the file size limit (ulimit -f) or for the file system. "
             "Raise the limit, or write elsewhere.";
    case EPIPE:
      return "the program that reads the pipe has closed it.";
    default:
      std::string text = std::generic_category().message(code);
      text.front() = static_cast<char>(std::tolower(static_cast<unsigned char>(text.front())));
      return text + ".";
  }
}

}  // namespace

void throw_file_error(std::string_view name, std::string_view action, int code) {
  throw Error(ErrorKind::io, fmt::format("{}: cannot {}: {}", name, action, cause_and_advice(code)),
              code);
}

void throw_file_changed(std::string_view name) {
  throw Error(
      ErrorKind::io,
      fmt::format("{} changed while it was being read. Try again once nothing is writing to it.",
                  name));
}

File::File(int descriptor, std::string name) noexcept
    : descriptor_(descriptor), name_(std::move(name)) {}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)),
      name_(std::move(other.name_)),
      pooled_(std::move(other.pooled_)) {}

File& File::operator=(File&& other) noexcept {
  File taken(std::move(other));
  std::swap(descriptor_, taken.descriptor_);
  std::swap(name_, taken.name_);
  std::swap(pooled_, taken.pooled_);
  return *this;
}

File::~File() {
  if (is_open()) {
    ::close(descriptor_);
  }
}

File File::open(const std::string& path, int flags, std::string name) {
  name = name.empty() ? path : name;
  const int descriptor =
      uninterrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY); });
  if (descriptor < 0) {
    throw_file_error(name, "open", errno);
  }
  return {descriptor, std::move(name)};
}

File File::duplicate(int descriptor, std::string name) {
  const int copy = ::fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (copy < 0) {
    throw_file_error(name, "open", errno);
  }
  return {copy, std::move(name)};
}

void File::move_into(std::shared_ptr<FilePool> pool, const struct stat& status) {
  File own(-1, name_);
  std::swap(descriptor_, own.descriptor_);
  pooled_ = std::make_shared<PooledFile>(std::move(own), status, std::move(pool));
}

FilePool* File::pool() const noexcept { return pooled_ ? &pooled_->pool() : nullptr; }

struct stat File::status() const {
  if (pooled_) {
    return pooled_->get()->status();
  }
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) {
    throw_file_error(name_, "examine", errno);
  }
  return status;
}

std::size_t File::read_at(std::int64_t offset, std::span<std::byte> target) const {
  if (pooled_) {
    return pooled_->get()->read_at(offset, target);
  }
  std::span<std::byte> rest = target;
  while (!rest.empty()) {
    const ssize_t count =
        uninterrupted([&] { return ::pread(descriptor_, rest.data(), rest.size(), offset); });
    if (count < 0) {
      throw_file_error(name_, "read", errno);
    }
    if (count == 0) {
      break;
    }
    offset += count;
    rest = rest.subspan(static_cast<std::size_t>(count));
  }
  return target.size() - rest.size();
}

// It covers whole huge pages, so that the kernel can map a large folio in one step.
std::shared_ptr<const std::byte> File::map(std::int64_t offset, std::size_t bytes) const {
  if (pooled_) {
    return pooled_->get()->map(offset, bytes);
  }
  const std::size_t lead = static_cast<std::size_t>(offset) % huge_page_size;
  const std::size_t size = round_up(lead + bytes, huge_page_size);
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor_,
                       offset - static_cast<std::int64_t>(lead));
  if (start == MAP_FAILED) {
    return nullptr;
  }
  ::madvise(start, size, MADV_DONTFORK);
  ::madvise(start, size, MADV_HUGEPAGE);
  return {static_cast<const std::byte*>(start) + lead,
          [start, size](const std::byte* /*data*/) { ::munmap(start, size); }};
}

void File::write_at(std::int64_t offset, std::span<const std::byte> data) const {
  while (!data.empty()) {
    const ssize_t count =
        uninterrupted([&] { return ::pwrite(descriptor_, data.data(), data.size(), offset); });
    if (count <= 0) {
      throw_file_error(name_, "write", count == 0 ? ENOSPC : errno);
    }
    offset += count;
    data = data.subspan(static_cast<std::size_t>(count));
  }
}

bool File::wait_for(short events, int timeout_ms) const {
  pollfd request{.fd = descriptor_, .events = events, .revents = 0};
  const int ready = ::poll(&request, 1, timeout_ms);
  if (ready < 0 && errno != EINTR) {
    throw_file_error(name_, "wait", errno);
  }
  return ready > 0;
}

bool File::wait_for_input(std::chrono::milliseconds timeout) const {
  return wait_for(POLLIN, static_cast<int>(timeout.count()));
}

// A standard stream may have been left non-blocking by the parent process: hence EAGAIN here and
// in `write`.
std::size_t File::read_some(std::span<std::byte> target) const {
  while (true) {
    const ssize_t count = ::read(descriptor_, target.data(), target.size());
    if (count >= 0) {
      return static_cast<std::size_t>(count);
    }
    if (errno != EAGAIN && errno != EINTR) {
      throw_file_error(name_, "read", errno);
    }
    std::ignore = wait_for(POLLIN, -1);
  }
}

void File::write(std::span<const std::byte> data) const {
  while (!data.empty()) {
    const ssize_t count = ::write(descriptor_, data.data(), data.size());
    if (count > 0) {
      data = data.subspan(static_cast<std::size_t>(count));
    } else if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      std::ignore = wait_for(POLLOUT, -1);
    } else {
      throw_file_error(name_, "write", count == 0 ? ENOSPC : errno);
    }
  }
}

void File::reserve(std::int64_t bytes) const {
  if (bytes == 0 || uninterrupted([&] { return ::fallocate(descriptor_, 0, 0, bytes); }) == 0) {
    return;
  }
  // Any other failure means that space cannot be claimed ahead here. The writes will tell.
  if (const int code = errno; code == ENOSPC || code == EDQUOT || code == EFBIG) {
    throw_file_error(name_, fmt::format("write {} bytes", bytes), code);
  }
}

void File::close() {
  // Linux frees the descriptor even when it reports an interruption.
  if (::close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) {
    throw_file_error(name_, "finish writing", errno);
  }
}

}  // namespace gpuferry::detail
