#include "engine/io/subset/subset_records.hpp"

#include <algorithm>
#include <any>
#include <atomic>
#include <deque>
#include <utility>

#include "engine/io/arrow/batch_records.hpp"

// Which rows a piece of the whole holds is known only once all before it are filled. So each is
// first filled into a buffer, by a piece of the subset that fills no bytes, which puts that work on
// the pipeline's own workers. A second piece then copies the rows that are kept.

namespace gpuferry::detail {
namespace {

constexpr std::size_t max_buffered_pieces = 256;

struct BufferedPiece {
  Piece piece;
  std::unique_ptr<std::byte[]> records{};  // NOLINT(modernize-avoid-c-arrays)
  std::size_t bytes = 0;
  std::atomic<bool> is_filled = false;
};

struct BufferedSpans {
  std::shared_ptr<const BufferedPiece> buffer;
  std::vector<RowRange> spans{};
};

class FilteredRecords final : public SerialSource {
 public:
  FilteredRecords(std::shared_ptr<SerialSource> whole, std::shared_ptr<const RowSubset> subset,
                  RangeCursor spans, std::size_t record_bytes, std::size_t memory)
      : whole_(std::move(whole)),
        subset_(std::move(subset)),
        spans_(std::move(spans)),
        record_bytes_(record_bytes),
        memory_(memory) {}

  [[nodiscard]] ArrayInfo info() const override { return {}; }
  [[nodiscard]] std::string name() const override { return whole_->name(); }
  [[nodiscard]] std::size_t largest_piece() const override {
    return std::max(whole_->largest_piece(), record_bytes_);
  }
  [[nodiscard]] bool can_rewind() const override { return whole_->can_rewind(); }

  void rewind() override {
    whole_->rewind();
    spans_.rewind();
    buffered_.clear();
    held_ = 0;
    has_ended_ = false;
  }

  std::optional<Piece> next(std::size_t target_bytes) override {
    while (!buffered_.empty() && buffered_.front()->is_filled.load(std::memory_order_acquire)) {
      if (Piece kept = cut_oldest(); kept.max_bytes != 0) {
        return kept;
      }
    }
    if (!has_ended_ && held_ <= memory_ && buffered_.size() < max_buffered_pieces) {
      std::optional<Piece> piece = whole_->next(target_bytes);
      has_ended_ = !piece;
      if (piece && piece->max_bytes != 0) {
        held_ += piece->max_bytes;
        return Piece{record_bytes_,
                     buffered_.emplace_back(std::make_shared<BufferedPiece>(*std::move(piece)))};
      }
    }
    return has_ended_ && buffered_.empty() ? std::nullopt : std::optional(Piece{});
  }

  Filled fill(const Piece& piece, std::span<std::byte> target) override {
    if (const auto* task = std::any_cast<std::shared_ptr<BufferedPiece>>(&piece.token)) {
      fill_buffer(**task);
      return {};
    }
    const auto& [buffer, spans] = std::any_cast<const BufferedSpans&>(piece.token);
    const std::byte* from = buffer->records.get();
    std::byte* to = target.data();
    for (const RowRange& span : spans) {
      to = subset_->copy_kept(span, record_bytes_, from, to);
      from += static_cast<std::size_t>(span.count) * record_bytes_;
    }
    return {static_cast<std::int64_t>(piece.max_bytes / record_bytes_), piece.max_bytes};
  }

 private:
  void fill_buffer(BufferedPiece& buffer) {
    const std::size_t room = buffer.piece.max_bytes;
    buffer.records = std::make_unique_for_overwrite<std::byte[]>(room);  // NOLINT
    buffer.bytes = whole_->fill(buffer.piece, {buffer.records.get(), room}).bytes;
    buffer.piece.token.reset();  // It may hold a batch that the whole no longer counts.
    buffer.is_filled.store(true, std::memory_order_release);
  }

  Piece cut_oldest() {
    BufferedSpans oldest{std::move(buffered_.front())};
    buffered_.pop_front();
    held_ -= oldest.buffer->piece.max_bytes;
    std::int64_t kept = 0;
    for (auto rows = static_cast<std::int64_t>(oldest.buffer->bytes / record_bytes_); rows > 0;) {
      const RowRange& span = oldest.spans.emplace_back(spans_.take(rows));
      kept += subset_->rows_among(span);
      rows -= span.count;
    }
    return {static_cast<std::size_t>(kept) * record_bytes_, std::move(oldest)};
  }

  std::shared_ptr<SerialSource> whole_;
  std::shared_ptr<const RowSubset> subset_;
  RangeCursor spans_;
  std::size_t record_bytes_;
  std::size_t memory_;
  std::deque<std::shared_ptr<BufferedPiece>> buffered_;
  std::size_t held_ = 0;
  bool has_ended_ = false;
};

}  // namespace

std::shared_ptr<SerialSource> subset_records(Dataset& whole,
                                             std::shared_ptr<const RowSubset> subset,
                                             const Record& record,
                                             const std::optional<std::vector<RowRange>>& ranges,
                                             std::size_t memory) {
  const std::optional spans = subset->spans_of(ranges);
  if (subset->is_range()) {
    return whole.read(record, spans, memory);
  }
  const std::size_t buffers = memory / 8;
  return std::make_shared<FilteredRecords>(whole.read(record, spans, memory - buffers),
                                           std::move(subset), RangeCursor(spans, whole.rows()),
                                           record.bytes, buffers);
}

}  // namespace gpuferry::detail
