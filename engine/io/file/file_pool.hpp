#pragma once

#include <sys/stat.h>

#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "engine/io/file/file.hpp"

namespace gpuferry::detail {

class SpillFile;

/// Keeps the last few of any number of files open, so that they do not exhaust the descriptors.
class FilePool {
 public:
  /// Null if so many files can all stay open, which spares their reads a lock.
  [[nodiscard]] static std::shared_ptr<FilePool> for_files(std::size_t count);

  void keep(std::shared_ptr<const File> file);

  /// The one that the spills of all its files share. `name` is for errors.
  [[nodiscard]] std::shared_ptr<SpillFile> spill_file(const std::string& name);

 private:
  static constexpr std::size_t max_files = 32;

  std::mutex mutex_;
  std::deque<std::shared_ptr<const File>> files_;
  std::weak_ptr<SpillFile> spill_file_;
};

/// A regular file that is opened again for reading after its pool has let it go.
class PooledFile {
 public:
  /// The file's name is its path.
  PooledFile(File file, const struct stat& status, std::shared_ptr<FilePool> pool);

  [[nodiscard]] FilePool& pool() const noexcept { return *pool_; }

  /// Throws if the path no longer leads to the same file. Thread-safe.
  [[nodiscard]] std::shared_ptr<const File> get();

 private:
  std::shared_ptr<FilePool> pool_;
  std::string name_;
  std::string absolute_;
  struct stat first_;
  std::mutex mutex_;
  std::weak_ptr<const File> open_;
};

}  // namespace gpuferry::detail
