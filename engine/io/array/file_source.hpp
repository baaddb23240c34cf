#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "engine/io/array/file_backed.hpp"

namespace gpuferry {
struct RawOptions;
}

namespace gpuferry::detail {

/// Dense elements that follow a header.
struct RawArray {
  ArrayInfo info;
  bool byte_swapped = false;
};

/// An array at an offset of a regular file. The host reads it with pread, since a mapping would
/// turn a file that shrinks into SIGBUS.
class FileSource final : public FileBacked {
 public:
  /// Sees each run of bytes as it is stored, and its offset in the file.
  using Inspector = std::function<void(std::int64_t, std::span<const std::byte>)>;

  /// Throws if the file is too short for the array.
  FileSource(std::shared_ptr<const InputFile> input, std::int64_t offset, RawArray array,
             std::string name, Inspector inspector = {});

  [[nodiscard]] ArrayInfo info() const override { return array_.info; }
  [[nodiscard]] std::string name() const override { return name_; }
  void read(std::int64_t first, std::span<std::byte> target) const override;
  [[nodiscard]] FileRun file_run(std::size_t first) const override;

  /// Stops checking for changes after each read, which costs a system call. The caller is to check
  /// the returned file once, before it uses what was read.
  [[nodiscard]] std::shared_ptr<const InputFile> defer_checks();

 private:
  [[nodiscard]] std::int64_t offset_of(std::int64_t element) const;

  std::shared_ptr<const InputFile> input_;
  std::int64_t offset_;
  RawArray array_;
  std::string name_;
  Inspector inspector_;
  std::int64_t elements_;
  bool checks_each_read_ = true;
};

/// The array at the position of a regular file. Throws if the file is too short for it.
[[nodiscard]] std::shared_ptr<IndexedSource> file_source(InputFile input, RawArray array);

/// The rest of a regular file, which must have just the size that the options call for.
[[nodiscard]] std::shared_ptr<IndexedSource> raw_source(InputFile input, const RawOptions& options);

}  // namespace gpuferry::detail
