#include "engine/io/csv/byte_stream.hpp"

#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <utility>

namespace gpuferry::detail::csv {
namespace {

class RegularStream final : public ByteStream {
 public:
  explicit RegularStream(StoredText text)
      : text_(std::move(text)), stream_(text_, 0, text_.size, text_.size) {}

  std::optional<std::size_t> read(std::span<char> target) override { return stream_.read(target); }

 private:
  StoredText text_;
  StoredStream stream_;
};

class PipeStream final : public ByteStream {
 public:
  explicit PipeStream(std::shared_ptr<const InputFile> input) : input_(std::move(input)) {
    // A larger pipe saves context switches. A refusal does no harm.
    ::fcntl(input_->file().descriptor(), F_SETPIPE_SZ, 1 << 20);
  }

  std::optional<std::size_t> read(std::span<char> target) override {
    if (!ended_ && !input_->file().wait_for_input(std::chrono::milliseconds(20))) {
      return std::nullopt;
    }
    const std::size_t count = ended_ ? 0 : input_->file().read_some(std::as_writable_bytes(target));
    ended_ = count == 0;
    return count;
  }

 private:
  std::shared_ptr<const InputFile> input_;
  bool ended_ = false;  ///< A named pipe would go on once it had another writer.
};

class PrefixedStream final : public ByteStream {
 public:
  PrefixedStream(std::string prefix, std::unique_ptr<ByteStream> rest)
      : prefix_(std::move(prefix)), first_(prefix_), rest_(std::move(rest)) {}

  std::optional<std::size_t> read(std::span<char> target) override {
    const std::optional<std::size_t> count = first_.read(target);
    return count != 0U ? count : rest_->read(target);
  }

 private:
  std::string prefix_;
  MemoryStream first_;
  std::unique_ptr<ByteStream> rest_;
};

}  // namespace

std::optional<std::size_t> StoredStream::read(std::span<char> target) {
  constexpr std::int64_t margin = 2048;
  const std::int64_t wanted = std::abs(likely_end_ - position_) + margin;
  const std::int64_t count = std::min({wanted, end_ - position_, std::ssize(target)});
  if (count > 0) {
    text_.read(position_, target.first(static_cast<std::size_t>(count)));
    position_ += count;
  }
  return count;
}

std::optional<std::size_t> MemoryStream::read(std::span<char> target) {
  const std::size_t count = rest_.copy(target.data(), target.size());
  rest_.remove_prefix(count);
  return count;
}

StoredText stored_file(std::shared_ptr<const InputFile> input, std::int64_t start) {
  const std::int64_t size = std::max<std::int64_t>(input->size() - start, 0);
  const auto read = [input, start](std::int64_t offset, std::span<char> target) {
    const std::size_t count = input->file().read_at(start + offset, std::as_writable_bytes(target));
    input->require_unchanged(input->size());
    if (count < target.size()) {
      input->throw_cut_short(input->size(), start + offset + static_cast<std::int64_t>(count));
    }
  };
  return {size, read, std::move(input), start};
}

std::unique_ptr<ByteStream> stream_of(StoredText text) {
  return std::make_unique<RegularStream>(std::move(text));
}

std::unique_ptr<ByteStream> file_stream(std::shared_ptr<const InputFile> input,
                                        std::int64_t start) {
  if (input->is_regular()) {
    return stream_of(stored_file(std::move(input), start));
  }
  return std::make_unique<PipeStream>(std::move(input));
}

std::unique_ptr<ByteStream> prefixed(std::string prefix, std::unique_ptr<ByteStream> rest) {
  return std::make_unique<PrefixedStream>(std::move(prefix), std::move(rest));
}

bool read_onto(std::string& bytes, ByteStream& stream, std::size_t count) {
  const std::size_t size = bytes.size();
  bytes.resize(size + count);
  std::optional<std::size_t> got;
  while (!got) {
    got = stream.read(std::span(bytes).subspan(size));
  }
  bytes.resize(size + *got);
  return *got > 0;
}

std::string take(ByteStream& stream, std::size_t count) {
  std::string bytes;
  while (bytes.size() < count &&
         read_onto(bytes, stream, std::min<std::size_t>(count - bytes.size(), 64 << 10))) {
  }
  return bytes;
}

std::string peek(std::unique_ptr<ByteStream>& stream, std::size_t count) {
  std::string bytes = take(*stream, count);
  stream = prefixed(bytes, std::move(stream));
  return bytes;
}

}  // namespace gpuferry::detail::csv
