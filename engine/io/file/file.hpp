#pragma once

#include <sys/stat.h>

#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace gpuferry::detail {

class FilePool;
class PooledFile;

/// Throws an `io` error such as "a.npy: cannot write: the disk is full. Free some space...".
[[noreturn]] void throw_file_error(std::string_view name, std::string_view action, int code);

[[noreturn]] void throw_file_changed(std::string_view name);

/// Repeats a system call that a signal interrupted.
template <class Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) {
    result = call();
  }
  return result;
}

/// Owns a file descriptor, and knows what errors call it.
class File {
 public:
  File() = default;
  File(int descriptor, std::string name) noexcept;
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  /// `flags` are those of open(2). A named pipe blocks until its other end is opened.
  /// Errors call it `name`, or else by its path.
  [[nodiscard]] static File open(const std::string& path, int flags, std::string name = "");

  /// Another descriptor for standard input or output.
  [[nodiscard]] static File duplicate(int descriptor, std::string name);

  /// Leaves the descriptor of a regular file to a pool. Only `status`, `read_at` and `map` work
  /// after it.
  void move_into(std::shared_ptr<FilePool> pool, const struct stat& status);

  /// Null unless it has been moved into one.
  [[nodiscard]] FilePool* pool() const noexcept;

  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  [[nodiscard]] bool is_open() const noexcept { return descriptor_ >= 0; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] struct stat status() const;

  /// Returns the bytes read, which fall short only at the end of the file. Thread-safe.
  [[nodiscard]] std::size_t read_at(std::int64_t offset, std::span<std::byte> target) const;

  /// These bytes in a read-only mapping of their own, or null where that is refused. Reading it on
  /// the host raises SIGBUS if the file shrinks.
  [[nodiscard]] std::shared_ptr<const std::byte> map(std::int64_t offset, std::size_t bytes) const;

  /// Thread-safe.
  void write_at(std::int64_t offset, std::span<const std::byte> data) const;

  /// Whether `read_some` has something to return, after waiting for `timeout` at most.
  [[nodiscard]] bool wait_for_input(std::chrono::milliseconds timeout) const;

  /// Waits for at least one byte of a stream. Returns 0 at its end.
  [[nodiscard]] std::size_t read_some(std::span<std::byte> target) const;

  /// Appends to a stream.
  void write(std::span<const std::byte> data) const;

  /// Claims disk space where the file system can, so that a full disk shows before the work.
  void reserve(std::int64_t bytes) const;

  /// Unlike the destructor, reports the write errors that network file systems hold back.
  void close();

 private:
  [[nodiscard]] bool wait_for(short events, int timeout_ms) const;

  int descriptor_ = -1;
  std::string name_;
  std::shared_ptr<PooledFile> pooled_;
};

}  // namespace gpuferry::detail
