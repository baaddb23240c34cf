#pragma once

#include <atomic>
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
  const File& file_;
  std::span<std::byte> mapping_;  ///< Empty where a mapping is refused, or would be slower.
  std::mutex in_pwrite_;
  std::atomic<std::size_t> mapped_bytes_ = 0;  ///< Written through the mapping.
};

}  // namespace gpuferry::detail
