#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "engine/io/csv/byte_stream.hpp"
#include "engine/io/file/input_file.hpp"
#include "engine/io/table/io_executor.hpp"

namespace gpuferry::detail::csv {

/// The text in a file or a pipe, decompressed, and turned into UTF-8 if it has an encoding.
/// Offsets count these bytes.
class TextInput {
 public:
  TextInput(InputFile input, std::string already_taken, const std::optional<std::string>& encoding);

  [[nodiscard]] const std::string& name() const noexcept { return input_->name(); }

  /// The one that was given, or that a byte order mark of UTF-16 tells.
  [[nodiscard]] const std::optional<std::string>& encoding() const noexcept { return encoding_; }

  [[nodiscard]] bool is_regular() const noexcept { return input_->is_regular(); }

  /// The file's own bytes are the text, and can be read at any offset.
  [[nodiscard]] bool is_plain() const noexcept {
    return input_->is_regular() && !is_compressed_ && !encoding_;
  }

  /// Of a text that is plain.
  [[nodiscard]] std::int64_t plain_bytes() const { return input_->size() - start_; }

  /// From the start. A pipe has one stream, so a second call throws.
  [[nodiscard]] std::unique_ptr<ByteStream> open();

  /// Returns a stream from `open`, with what has been read of it.
  void put_back(std::string read, std::unique_ptr<ByteStream> rest);

  /// Unless the text is plain, this copies it to a temporary file.
  [[nodiscard]] StoredText store(IoExecutor& executor);

 private:
  [[nodiscard]] std::unique_ptr<ByteStream> decoded(std::unique_ptr<ByteStream> bytes) const;

  std::shared_ptr<const InputFile> input_;
  std::int64_t start_;
  std::optional<std::string> encoding_;
  bool is_compressed_ = false;
  std::mutex mutex_;
  std::unique_ptr<ByteStream> unread_;
};

}  // namespace gpuferry::detail::csv
