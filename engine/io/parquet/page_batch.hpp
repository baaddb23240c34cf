#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "engine/io/parquet/page_index.hpp"
#include "engine/io/parquet/page_plan.hpp"
#include "engine/memory/segment_list.hpp"
#include "engine/pipeline/lender.hpp"
#include "kernels/inflate_pages/kernel.hpp"

namespace gpuferry::detail {

/// Rows of one `GroupRun` that are decoded together, by the kernels or else by Arrow.
struct RowSpan {
  std::size_t run = 0;
  std::int64_t position = 0;  ///< Among the rows that are read.
  std::int64_t rows = 0;
  bool is_arrows = false;
  std::size_t arrow_chunks = 0;  ///< Else: those that Arrow has decoded beside the kernels.
  std::uint32_t first_tile = 0;  ///< As in `DecodedRows`.

  [[nodiscard]] std::int64_t end() const { return position + rows; }
};

/// Consecutive spans whose columns lie decoded on a GPU.
struct DecodedBatch {
  std::vector<RowSpan> spans;
  RecordMaking making{};  ///< With no range yet.

  /// Queues the records' bytes from `first` on, which are all of spans that are not Arrow's.
  void make_records(Device& device, Stream stream, std::int64_t first,
                    std::span<std::byte> out) const;

  [[nodiscard]] std::vector<RowSpan>::const_iterator span_at(std::int64_t position) const;
};

/// No less of a GPU's memory than a batch takes for these rows of the run's row group.
[[nodiscard]] std::size_t device_bytes_for(const PagePlan& plan, const GroupRun& run,
                                           std::span<const ChunkPages> chunks, RowRange rows);

/// The pages of some spans, from any row groups and files, which share their launches. Spans are
/// added until it is closed. Its *wire* is then the bytes that cross the link: the pages, and the
/// kernels' tables. On the GPU it needs room for those, for scratch, and for the decoded columns.
class PageBatch {
 public:
  static constexpr std::size_t max_spans = 256;

  explicit PageBatch(const PagePlan& plan) : plan_(plan) {}

  /// `chunks` has the pages or the cells of each of the run's columns, and is not used for a span
  /// of Arrow's. `first_row` is the span's, in its row group.
  void add(RowSpan span, std::span<const ChunkPages> chunks, std::int64_t first_row);
  void close();

  [[nodiscard]] std::size_t spans() const noexcept { return decoded_.spans.size(); }

  /// Among the pages that a kernel inflates.
  [[nodiscard]] std::size_t largest_zstd_saving() const noexcept { return largest_zstd_saving_; }

  /// Each is a multiple of a cache line, and all are zero if every span is Arrow's.
  [[nodiscard]] std::size_t wire_bytes() const noexcept { return wire_.bytes(); }
  [[nodiscard]] std::size_t scratch_bytes() const noexcept { return scratch_bytes_; }
  [[nodiscard]] std::size_t column_bytes() const noexcept { return column_bytes_; }

  /// Where a worker's piece of the wire may end, at `offset` or after it.
  [[nodiscard]] std::size_t piece_end(std::size_t offset) const;

  /// Fills such a piece. For any thread.
  void read(std::size_t offset, std::span<std::byte> target);

  /// The wire from this byte on, which is empty at its end. For any thread.
  [[nodiscard]] FileRun file_run(std::size_t offset);

  /// Queues the kernels, and a copy of a flag for each span to the host. `wire` is followed by the
  /// scratch.
  void decode(Device& device, Stream stream, std::byte* wire, std::byte* columns, std::byte* flags);

  /// Once that work is done. A span that has a flag, or that a worker found fault with, is Arrow's.
  [[nodiscard]] DecodedBatch finish(const std::byte* flags);

 private:
  /// What a segment of the wire holds: bytes of a file, one page that a worker checks or inflates,
  /// or else a table or Arrow's cells.
  struct Extent {
    const ParquetFooter* footer = nullptr;
    std::int64_t offset = 0;
    std::size_t span = 0;  ///< Of the page.
    std::optional<StoredPage> page{};
    Codec codec = Codec::none;
    const void* table = nullptr;
  };

  /// Pages that cross as they lie in their file, with the headers between them.
  struct PageRange {
    std::int64_t offset;
    std::int64_t end;
    std::uint32_t place = 0;  ///< On the wire.
  };

  /// What Arrow has decoded crosses on the wire, and is then copied among the columns.
  struct ArrowCells {
    std::shared_ptr<const std::byte> owner;
    std::uint32_t place;
    std::uint32_t out;
    std::size_t bytes;
  };

  std::uint32_t add_extent(const Extent& extent, std::size_t bytes);
  template <class T>
  std::uint32_t add_table(const std::vector<T>& table);
  void find_ranges(const GroupRun& run, std::span<const ChunkPages> chunks, RowRange rows);
  void place_ranges();
  [[nodiscard]] std::uint32_t place_page(const StoredPage& page, Codec codec);
  [[nodiscard]] std::shared_ptr<const InputFile> open(const ParquetFooter& footer);
  void add_cells(const ColumnRead& read, const ChunkPages& chunk, RowRange rows);
  void add_column(const ColumnChunk& chunk, const LeafRule& rule, const ChunkPages& pages,
                  RowRange rows);
  void add_pages(const ColumnChunk& chunk, std::span<const StoredPage> pages, EncodedPage form);

  const PagePlan& plan_;
  DecodedBatch decoded_;
  SegmentList wire_{cache_line};
  std::vector<Extent> extents_;  ///< For each segment.
  std::vector<ArrowCells> arrow_cells_;
  std::size_t scratch_bytes_ = 0;
  std::size_t column_bytes_ = 0;
  std::uint32_t tiles_ = 0;
  std::uint32_t largest_zstd_saving_ = 0;
  std::array<std::atomic<bool>, max_spans> has_fault_{};

  // Of the span that is being added.
  const ParquetFooter* footer_ = nullptr;
  std::vector<PageRange> ranges_;  ///< In the order of their offsets.

  std::mutex mutex_;  ///< For the file that was opened last, which the next slice mostly needs too.
  const ParquetFooter* opened_footer_ = nullptr;
  std::shared_ptr<const InputFile> opened_;

  // The tables, and their offsets on the wire.
  std::vector<std::uint8_t> flags_;
  std::vector<CompressedPage> snappy_;
  std::vector<CompressedPage> zstd_;
  std::vector<EncodedPage> pages_;
  std::vector<DecodedRows> parts_;
  std::vector<DecodedColumn> columns_;
  struct {
    std::uint32_t flags, snappy, zstd, pages, cells, parts, columns;
  } at_{};
  std::uint32_t kept_tables_ = 0;  ///< Among the decoded columns: a copy of the last three.
};

}  // namespace gpuferry::detail
