#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/io/file/input_file.hpp"

namespace gpuferry::detail::csv {

/// Bytes that are read front to back.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  /// Returns the bytes written, and 0 at the end. Returns nothing where none came for a moment, so
  /// that the caller can be cancelled.
  [[nodiscard]] virtual std::optional<std::size_t> read(std::span<char> target) = 0;
};

/// Bytes that can be read at any offset, by any thread.
struct StoredText {
  std::int64_t size = 0;
  std::function<void(std::int64_t offset, std::span<char> target)> read;

  /// Set where they are a file's own bytes, from `start` on.
  std::shared_ptr<const InputFile> file{};
  std::int64_t start = 0;
};

/// A stretch of stored text, which must outlive it.
class StoredStream final : public ByteStream {
 public:
  /// Past `likely_end` it reads little at first.
  StoredStream(const StoredText& text, std::int64_t begin, std::int64_t likely_end,
               std::int64_t end)
      : text_(text), position_(begin), likely_end_(likely_end), end_(end) {}

  [[nodiscard]] std::optional<std::size_t> read(std::span<char> target) override;

 private:
  const StoredText& text_;
  std::int64_t position_;
  std::int64_t likely_end_;
  std::int64_t end_;
};

class MemoryStream final : public ByteStream {
 public:
  explicit MemoryStream(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] std::optional<std::size_t> read(std::span<char> target) override;

 private:
  std::string_view rest_;
};

/// A regular file from `start` on.
[[nodiscard]] StoredText stored_file(std::shared_ptr<const InputFile> input, std::int64_t start);

[[nodiscard]] std::unique_ptr<ByteStream> stream_of(StoredText text);

/// A regular file from `start` on, or what is left of a pipe.
[[nodiscard]] std::unique_ptr<ByteStream> file_stream(std::shared_ptr<const InputFile> input,
                                                      std::int64_t start);

[[nodiscard]] std::unique_ptr<ByteStream> prefixed(std::string prefix,
                                                   std::unique_ptr<ByteStream> rest);

/// Appends up to `count` bytes. It waits for at least one, and is false at the end.
bool read_onto(std::string& bytes, ByteStream& stream, std::size_t count);

/// The next `count` bytes, or fewer at the end.
[[nodiscard]] std::string take(ByteStream& stream, std::size_t count);

/// The same, and they stay in the stream.
[[nodiscard]] std::string peek(std::unique_ptr<ByteStream>& stream, std::size_t count);

}  // namespace gpuferry::detail::csv
