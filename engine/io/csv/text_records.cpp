#include "engine/io/csv/text_records.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <any>
#include <array>
#include <limits>
#include <utility>

#include "engine/io/csv/row_counts.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail::csv {

TextRecords::TextRecords(RecordParser parser, std::size_t memory, std::size_t expected_row)
    : parser_(std::move(parser)), scanners_(parser_.form(), memory, expected_row, longest_row) {}

std::int64_t TextRecords::rows_in(std::size_t bytes) const {
  const std::size_t rows = bytes / std::max<std::size_t>(parser_.record_bytes(), 1);
  return static_cast<std::int64_t>(std::clamp<std::size_t>(rows, 1, 1U << 30U));
}

Piece TextRecords::make_piece(TextChunk chunk) {
  const std::size_t bytes = static_cast<std::size_t>(chunk.rows) * parser_.record_bytes();
  auto kept = std::make_shared<const TextChunk>(std::move(chunk));
  const std::scoped_lock lock(mutex_);
  unfinished_.emplace(pieces_made_, std::move(kept));
  return {bytes, pieces_made_++};
}

void TextRecords::forget_chunks() {
  const std::scoped_lock lock(mutex_);
  unfinished_.clear();
}

std::size_t TextRecords::unfinished_text() {
  const std::scoped_lock lock(mutex_);
  std::size_t bytes = 0;
  for (const auto& entry : unfinished_) {
    bytes += entry.second->text.size();
  }
  return bytes;
}

std::shared_ptr<const TextChunk> TextRecords::chunk_of(const Piece& piece) {
  const std::scoped_lock lock(mutex_);
  return unfinished_.at(std::any_cast<std::int64_t>(piece.token));
}

void TextRecords::finish(const Piece& piece) {
  const std::scoped_lock lock(mutex_);
  unfinished_.erase(std::any_cast<std::int64_t>(piece.token));
}

Filled TextRecords::fill(const Piece& piece, std::span<std::byte> target) {
  const std::shared_ptr<const TextChunk> chunk = chunk_of(piece);
  try {
    parse(*chunk, target.data(), parser_.record_bytes());
  } catch (const Error&) {
    check_chunks_before(std::any_cast<std::int64_t>(piece.token));
    throw;
  }
  finish(piece);
  return {.rows = chunk->rows, .bytes = piece.max_bytes};
}

void TextRecords::check_chunks_before(std::int64_t number) {
  std::unique_lock lock(mutex_);
  const std::map earlier(unfinished_.begin(), unfinished_.lower_bound(number));
  lock.unlock();
  std::vector<std::byte> record(parser_.record_bytes());
  for (const auto& entry : earlier) {
    parse(*entry.second, record.data(), 0);
  }
}

void TextRecords::parse(const TextChunk& chunk, std::byte* records, std::size_t stride) {
  MemoryStream in_memory(chunk.text);
  std::optional<StoredStream> stored;
  if (chunk.stored != nullptr) {
    stored.emplace(*chunk.stored, chunk.place.offset, chunk.stored_end, chunk.stored_end);
  }
  const ScannerPool::Lease scanner = scanners_.lease();
  scanner->start(stored ? static_cast<ByteStream&>(*stored) : in_memory, chunk.place);
  for (std::int64_t row = -chunk.skipped_rows; row < chunk.rows; ++row) {
    const Found found = row >= 0 && row < chunk.empty_rows
                            ? Found::empty
                            : scanner->next_row(row < 0 ? Want::row : Want::cells);
    if (found == Found::end) {
      throw_file_changed(parser_.form().name);
    }
    if (row >= 0) {
      found == Found::row ? parser_.parse(*scanner, records) : parser_.fill_empty(records);
      records += stride;
    }
  }
}

namespace {

class IndexedRecords final : public TextRecords {
 public:
  IndexedRecords(RecordParser parser, std::shared_ptr<const BlockIndex> index,
                 std::vector<RowRange> ranges, std::size_t memory)
      : TextRecords(std::move(parser), memory, index->longest_row),
        index_(std::move(index)),
        ranges_(std::move(ranges)) {
    for (const RowRange& range : ranges_) {
      if (range.first < 0 || range.count < 0 || range.count > index_->rows() - range.first) {
        throw Error(ErrorKind::argument,
                    fmt::format("{} has {} rows, and {} from row {} on were asked for.", name(),
                                index_->rows(), range.count, range.first));
      }
    }
    // A piece that starts inside a block has to go over the rows before it, so blocks stay whole
    // where the budget allows.
    const std::vector<BlockIndex::Block>& blocks = index_->blocks;
    for (std::size_t block = 1; block < blocks.size(); ++block) {
      max_rows_ = std::max(max_rows_, blocks[block].first_row - blocks[block - 1].first_row);
    }
    max_rows_ = std::min(max_rows_, rows_in(memory / 8));
  }

  [[nodiscard]] std::size_t largest_piece() const override {
    return static_cast<std::size_t>(max_rows_) * parser().record_bytes();
  }

  [[nodiscard]] bool can_rewind() const override { return true; }

  void rewind() override {
    range_ = 0;
    taken_ = 0;
    forget_chunks();
  }

  std::optional<Piece> next(std::size_t target_bytes) override {
    for (; range_ < ranges_.size() && taken_ == ranges_[range_].count; ++range_) {
      taken_ = 0;
    }
    if (range_ == ranges_.size()) {
      return std::nullopt;
    }
    const std::int64_t first = ranges_[range_].first + taken_;
    const auto after =
        std::ranges::upper_bound(index_->blocks, first, {}, &BlockIndex::Block::first_row);
    const BlockIndex::Block& block = after[-1];
    const std::int64_t rows = std::min({ranges_[range_].count - taken_, after->first_row - first,
                                        std::max(max_rows_, rows_in(target_bytes))});
    taken_ += rows;
    return make_piece({.place = block.place,
                       .skipped_rows = first - block.first_row,
                       .rows = rows,
                       .stored = &index_->text,
                       .stored_end = after->place.offset});
  }

 private:
  std::shared_ptr<const BlockIndex> index_;
  std::vector<RowRange> ranges_;
  std::int64_t max_rows_ = 1;
  std::size_t range_ = 0;
  std::int64_t taken_ = 0;  ///< Of that range.
};

}  // namespace

std::shared_ptr<SerialSource> indexed_records(RecordParser parser,
                                              std::shared_ptr<const BlockIndex> index,
                                              std::vector<RowRange> ranges, std::size_t memory) {
  return std::make_shared<IndexedRecords>(std::move(parser), std::move(index), std::move(ranges),
                                          memory);
}

namespace {

/// A stream is read in order, so `next` finds the rows and copies their text for `fill` to parse.
class StreamedRecords final : public TextRecords {
 public:
  StreamedRecords(RecordParser parser, std::shared_ptr<TextInput> input,
                  std::shared_ptr<Notes> notes, std::size_t memory, std::size_t max_text)
      : TextRecords(std::move(parser), memory / 2, 0),
        input_(std::move(input)),
        notes_(std::move(notes)),
        memory_(memory / 2),
        max_text_(max_text) {}

  [[nodiscard]] std::size_t largest_piece() const override { return parser().record_bytes(); }

  std::optional<Piece> next(std::size_t target_bytes) override {
    if (!scanner_) {
      open();
    }
    // Long rows take turns.
    if (unfinished_text() > memory_) {
      return Piece{};
    }
    try {
      return next_chunk(rows_in(target_bytes));
    } catch (const Error&) {
      check_chunks_before(std::numeric_limits<std::int64_t>::max());
      throw;
    }
  }

 private:
  void open() {
    const TextForm& form = parser().form();
    stream_ = input_->open();
    // These bytes have been read before, so nothing waits for them.
    if (std::ssize(take(*stream_, static_cast<std::size_t>(form.data.offset))) < form.data.offset) {
      throw_file_changed(form.name);
    }
    scanner_.emplace(form, window_for(memory_)).start(*stream_, form.data);
  }

  /// Rows with no value wait for one that has a value, as those at the end are left out.
  std::optional<Piece> next_chunk(std::int64_t max_rows) {
    RowScanner& scanner = *scanner_;
    TextChunk taken{.place = scanner.place(), .empty_rows = waiting_};
    Found found = scanner.step(Want::row);
    if (found == Found::incomplete) {
      scanner.refill();
      found = scanner.step(Want::row);
    }
    const char* text = scanner.row().data();
    std::array<std::string_view, RowCounts::max_last_rows> last_rows{};
    for (; found < Found::incomplete; found = scanner.step(Want::row)) {
      const bool is_long = taken.rows > 0 &&
                           std::cmp_greater(scanner.place().offset - taken.place.offset, max_text_);
      if (found == Found::row && (taken.rows + waiting_ >= max_rows || is_long)) {
        scanner.step_back();
        if (taken.rows == 0) {
          taken.rows = max_rows;
          waiting_ -= max_rows;
        }
        break;
      }
      counts_.count(found, scanner, parser().form());
      if (found == Found::row) {
        taken.rows += std::exchange(waiting_, 0) + 1;
        last_rows[(counts_.rows_with_value() - 1) % last_rows.size()] = scanner.row();
      }
      waiting_ += found == Found::empty ? 1 : 0;
    }
    for (std::size_t entry = 0; entry < last_rows.size(); ++entry) {
      if (!last_rows[entry].empty()) {
        last_rows_[entry] = last_rows[entry].substr(0, max_kept_bytes);
      }
    }
    if (taken.rows > 0) {
      taken.text.assign(text,
                        static_cast<std::size_t>(scanner.place().offset - taken.place.offset));
      return make_piece(std::move(taken));
    }
    if (found > Found::end) {
      scanner.throw_fault(found);
    }
    if (found != Found::end) {
      return Piece{};
    }
    std::optional<MemoryStream> last;
    const auto open_row = [&](std::size_t entry) -> ByteStream& {
      return last.emplace(last_rows_[entry]);
    };
    counts_.finish(parser().form(), open_row, *notes_);
    return std::nullopt;
  }

  std::shared_ptr<TextInput> input_;
  std::shared_ptr<Notes> notes_;
  std::size_t memory_;
  std::size_t max_text_;
  std::unique_ptr<ByteStream> stream_;
  std::optional<RowScanner> scanner_;
  RowCounts counts_;
  std::int64_t waiting_ = 0;

  /// The start of each of the last rows, where a label would stand.
  static constexpr std::size_t max_kept_bytes = 256 << 10;
  std::array<std::string, RowCounts::max_last_rows> last_rows_;
};

}  // namespace

std::shared_ptr<TextRecords> streamed_records(RecordParser parser, std::shared_ptr<TextInput> input,
                                              std::shared_ptr<Notes> notes, std::size_t memory,
                                              std::size_t max_text) {
  return std::make_shared<StreamedRecords>(std::move(parser), std::move(input), std::move(notes),
                                           memory, max_text);
}

}  // namespace gpuferry::detail::csv
