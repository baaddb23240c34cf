#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>

#include "engine/io/file/file.hpp"

namespace gpuferry::detail {

/// Lets many threads fill one file's pages at once, where `pwrite` would have them take turns.
///
/// A thread that finds another in `pwrite` goes through a mapping instead. The kernel does that
/// copy too, so a full disk or a failing one is an error, and never SIGBUS.
class MappedWriter {
 public:
  /// It borrows the file, for which `bytes` have been reserved.
  MappedWriter(const File& file, std::int64_t bytes);
  MappedWriter(const MappedWriter&) = delete;
  MappedWriter& operator=(const MappedWriter&) = delete;
  ~MappedWriter();

  /// Thread-safe.
  void write(std::int64_t offset, std::span<const std::byte> data);

  /// Its second way, on its own. False if some of the data has not been written.
  [[nodiscard]] bool write_mapped(std::int64_t offset, std::span<const std::byte> data);

 private:
  /// What has been written through the mapping since its pages were last dropped.
  struct Mapped {
    std::size_t start = SIZE_MAX;
    std::size_t end = 0;
    std::size_t bytes = 0;
  };

  void record_mapped(std::size_t start, std::size_t end);

  const File& file_;
  std::span<std::byte> mapping_;  ///< Empty where a mapping is refused, or would be slower.
  std::mutex in_pwrite_;
  std::mutex mapped_mutex_;
  Mapped mapped_;
};

}  // namespace gpuferry::detail
