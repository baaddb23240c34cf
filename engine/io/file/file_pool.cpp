#include "engine/io/file/file_pool.hpp"

#include <fcntl.h>

#include <filesystem>
#include <utility>

#include "engine/io/file/spill_file.hpp"

namespace gpuferry::detail {

std::shared_ptr<FilePool> FilePool::for_files(std::size_t count) {
  return count > max_files ? std::make_shared<FilePool>() : nullptr;
}

void FilePool::keep(std::shared_ptr<const File> file) {
  std::shared_ptr<const File> oldest;  // It is closed outside the lock.
  const std::scoped_lock lock(mutex_);
  files_.push_back(std::move(file));
  if (files_.size() > max_files) {
    oldest = std::move(files_.front());
    files_.pop_front();
  }
}

std::shared_ptr<SpillFile> FilePool::spill_file(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<SpillFile> file = spill_file_.lock();
  if (!file) {
    spill_file_ = file = std::make_shared<SpillFile>(name);
  }
  return file;
}

PooledFile::PooledFile(File file, const struct stat& status, std::shared_ptr<FilePool> pool)
    : pool_(std::move(pool)),
      name_(file.name()),
      absolute_(name_.starts_with('/') ? name_ : std::filesystem::absolute(name_).string()),
      first_(status) {
  auto shared = std::make_shared<const File>(std::move(file));
  open_ = shared;
  pool_->keep(std::move(shared));
}

std::shared_ptr<const File> PooledFile::get() {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const File> file = open_.lock();
  if (!file) {
    // A pipe may have taken its place, and would block.
    file = std::make_shared<const File>(File::open(absolute_, O_RDONLY | O_NONBLOCK));
    if (const struct stat now = file->status();
        now.st_dev != first_.st_dev || now.st_ino != first_.st_ino) {
      throw_file_changed(name_);
    }
    open_ = file;
    pool_->keep(file);
  }
  return file;
}

}  // namespace gpuferry::detail
