#include "engine/io/file/input_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <utility>

#include "gpuferry/error.hpp"

namespace gpuferry::detail {

InputFile::InputFile(const std::filesystem::path& path, std::shared_ptr<FilePool> pool)
    : InputFile(path == "-" ? File::duplicate(STDIN_FILENO, "standard input")
                            : File::open(path, O_RDONLY)) {
  if (pool && is_regular() && path != "-") {
    file_.move_into(std::move(pool), opened_);
  }
}

InputFile::InputFile(File file) : file_(std::move(file)), opened_(file_.status()) {
  if (S_ISDIR(opened_.st_mode)) {
    throw_file_error(name(), "read", EISDIR);
  }
  if (S_ISCHR(opened_.st_mode) && ::isatty(file_.descriptor()) != 0) {
    throw Error(ErrorKind::io,
                fmt::format("{} is a terminal. Pipe the data in, or name a file.", name()));
  }
  if (is_regular()) {
    // Another program may have read a part of a redirected standard input.
    position_ = std::max<std::int64_t>(::lseek(file_.descriptor(), 0, SEEK_CUR), 0);
  }
}

std::string InputFile::take(std::size_t count) {
  std::string bytes(count, '\0');
  std::span<std::byte> rest = std::as_writable_bytes(std::span(bytes));
  while (!rest.empty()) {
    const std::size_t got = is_regular() ? file_.read_at(position_, rest) : file_.read_some(rest);
    if (got == 0) {
      break;
    }
    position_ += static_cast<std::int64_t>(got);
    rest = rest.subspan(got);
  }
  bytes.resize(count - rest.size());
  return bytes;
}

std::string InputFile::read(std::int64_t offset, std::int64_t count) const {
  if (offset + count > size()) {
    throw_cut_short(offset + count, size());
  }
  std::string bytes(static_cast<std::size_t>(count), '\0');
  const std::size_t got = file_.read_at(offset, std::as_writable_bytes(std::span(bytes)));
  if (got < bytes.size()) {
    throw_cut_short(offset + count, offset + static_cast<std::int64_t>(got));
  }
  return bytes;
}

void InputFile::throw_cut_short(std::int64_t expected, std::int64_t actual) const {
  throw Error(
      ErrorKind::data,
      fmt::format("{} is truncated: expected {} bytes, found {}. {}", name(), expected, actual,
                  is_regular() ? "Copy or save the file again."
                               : "Check the program that writes to the pipe."));
}

void InputFile::require_unchanged(std::int64_t end) const {
  const struct stat now = file_.status();
  if (now.st_size < end) {
    throw_cut_short(end, now.st_size);
  }
  if (now.st_size != opened_.st_size || now.st_mtim.tv_sec != opened_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != opened_.st_mtim.tv_nsec) {
    throw_file_changed(name());
  }
}

}  // namespace gpuferry::detail
