#include "engine/io/array/file_source.hpp"

#include <fmt/format.h>

#include <utility>

#include "engine/io/array/element_run.hpp"
#include "engine/io/array/strided_copy.hpp"
#include "gpuferry/error.hpp"
#include "gpuferry/files.hpp"

namespace gpuferry::detail {

FileSource::FileSource(std::shared_ptr<const InputFile> input, std::int64_t offset, RawArray array,
                       std::string name, Inspector inspector)
    : input_(std::move(input)),
      offset_(offset),
      array_(std::move(array)),
      name_(std::move(name)),
      inspector_(std::move(inspector)),
      elements_(element_count(array_.info.shape)) {
  if (elements_ > 0 && input_->size() < offset_of(elements_)) {
    input_->throw_cut_short(offset_of(elements_), input_->size());
  }
}

void FileSource::read(std::int64_t first, std::span<std::byte> target) const {
  check_run(first, target.size(), array_.info.dtype, elements_);
  if (target.empty()) {
    return;
  }
  const std::size_t got = input_->file().read_at(offset_of(first), target);
  // A writer stamps the file before it changes any byte, so a check after the read is enough.
  if (checks_each_read_ || got < target.size()) {
    input_->require_unchanged(offset_of(elements_));
  }
  if (got < target.size()) {
    input_->throw_cut_short(offset_of(elements_),
                            offset_of(first) + static_cast<std::int64_t>(got));
  }
  if (inspector_) {
    inspector_(offset_of(first), target);
  }
  if (array_.byte_swapped) {
    swap_bytes(target, size_of(array_.info.dtype));
  }
}

FileRun FileSource::file_run(std::size_t first) const {
  const std::int64_t offset = offset_ + static_cast<std::int64_t>(first);
  return {static_cast<std::size_t>(offset_of(elements_) - offset),
          inspector_ || array_.byte_swapped ? nullptr : input_.get(), offset};
}

std::shared_ptr<const InputFile> FileSource::defer_checks() {
  checks_each_read_ = false;
  return input_;
}

std::int64_t FileSource::offset_of(std::int64_t element) const {
  return offset_ + (element * static_cast<std::int64_t>(size_of(array_.info.dtype)));
}

std::shared_ptr<IndexedSource> file_source(InputFile input, RawArray array) {
  const auto file = std::make_shared<const InputFile>(std::move(input));
  return std::make_shared<FileSource>(file, file->position(), std::move(array), file->name());
}

std::shared_ptr<IndexedSource> raw_source(InputFile input, const RawOptions& options) {
  ArrayInfo info{.dtype = options.dtype, .shape = options.shape};
  const bool is_open_ended = !info.shape.empty() && info.shape.front() == unknown_length;
  if (is_open_ended) {
    info.shape.front() = 1;
  }
  const auto unit = static_cast<std::int64_t>(byte_count(info.shape, info.dtype));
  if (options.offset < 0 || (is_open_ended && unit == 0)) {
    throw Error(ErrorKind::argument,
                options.offset < 0 ? "the offset of raw data may not be negative."
                                   : "the length of raw data does not follow from empty rows.");
  }
  const std::int64_t bytes = input.size() - input.position() - options.offset;
  if (bytes < 0 || (is_open_ended ? bytes % unit != 0 : bytes != unit)) {
    throw Error(
        ErrorKind::data,
        fmt::format("{} has {} bytes, and {} in the shape {} takes {}{}{}. Check the type and the "
                    "shape, and that the file is whole.",
                    input.name(), input.size() - input.position(), name_of(info.dtype),
                    to_string(options.shape), is_open_ended ? "a multiple of " : "", unit,
                    options.offset > 0 ? fmt::format(" after the first {}", options.offset) : ""));
  }
  if (is_open_ended) {
    info.shape.front() = bytes / unit;
  }
  const auto file = std::make_shared<const InputFile>(std::move(input));
  return std::make_shared<FileSource>(file, file->position() + options.offset,
                                      RawArray{std::move(info)}, file->name());
}

}  // namespace gpuferry::detail
