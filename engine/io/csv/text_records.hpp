#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/core/notes.hpp"
#include "engine/io/csv/block_index.hpp"
#include "engine/io/csv/record_parser.hpp"
#include "engine/io/csv/row_scanner.hpp"
#include "engine/io/csv/text_input.hpp"

namespace gpuferry::detail::csv {

/// Some rows, and the text that holds them.
struct TextChunk {
  TextPlace place;
  std::int64_t skipped_rows = 0;  ///< Before them in the text.
  std::int64_t rows = 0;
  std::int64_t empty_rows = 0;  ///< The first of them, which have no value and are not in the text.
  const StoredText* stored = nullptr;
  std::int64_t stored_end = 0;
  std::string text{};  ///< Where it is not stored.
};

/// Parses chunks side by side. Of several faults it reports the first, whichever is met first.
class TextRecords : public SerialSource {
 public:
  [[nodiscard]] ArrayInfo info() const override { return {}; }
  [[nodiscard]] std::string name() const override { return parser_.form().name; }
  Filled fill(const Piece& piece, std::span<std::byte> target) override;

  /// Of a piece that has yet to be filled. One that is parsed elsewhere needs a call of `finish`.
  [[nodiscard]] std::shared_ptr<const TextChunk> chunk_of(const Piece& piece);
  void finish(const Piece& piece);

 protected:
  TextRecords(RecordParser parser, std::size_t memory, std::size_t expected_row);

  [[nodiscard]] const RecordParser& parser() const noexcept { return parser_; }

  /// At least one.
  [[nodiscard]] std::int64_t rows_in(std::size_t bytes) const;

  [[nodiscard]] Piece make_piece(TextChunk chunk);
  void forget_chunks();

  /// The bytes that chunks hold.
  [[nodiscard]] std::size_t unfinished_text();

  /// Throws for the first fault in the unfinished chunks before that one, if there is any.
  void check_chunks_before(std::int64_t number);

 private:
  void parse(const TextChunk& chunk, std::byte* records, std::size_t stride);

  RecordParser parser_;
  ScannerPool scanners_;
  std::mutex mutex_;
  std::map<std::int64_t, std::shared_ptr<const TextChunk>> unfinished_;
  std::int64_t pieces_made_ = 0;
};

[[nodiscard]] std::shared_ptr<SerialSource> indexed_records(RecordParser parser,
                                                            std::shared_ptr<const BlockIndex> index,
                                                            std::vector<RowRange> ranges,
                                                            std::size_t memory);

/// Reads the input once, as it arrives. A chunk of several rows has at most `max_text` bytes up to
/// its last row's end.
[[nodiscard]] std::shared_ptr<TextRecords> streamed_records(RecordParser parser,
                                                            std::shared_ptr<TextInput> input,
                                                            std::shared_ptr<Notes> notes,
                                                            std::size_t memory,
                                                            std::size_t max_text);

}  // namespace gpuferry::detail::csv
