#include "engine/io/parquet/page_batch.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/io/archive/crc.hpp"
#include "engine/io/parquet/page_codecs.hpp"

namespace gpuferry::detail {
namespace {

/// Ranges of a file cross as one, with the gap between them, since each costs a read, or a copy and
/// a registration. The gaps add no more than this share to a span's pages.
constexpr std::size_t max_gap = 256 * kib;
constexpr std::size_t gap_share = 32;

/// Those that have some of a row group's rows.
struct PagesOfRows {
  PagesOfRows(const ChunkPages& chunk, const LeafRule& rule, RowRange rows) {
    const auto after = [&](std::int64_t value) {
      return std::ranges::upper_bound(chunk.pages, value, {}, &StoredPage::first_value);
    };
    const auto first = after(rows.first * rule.width) - 1;
    const auto end = after(((rows.first + rows.count) * rule.width) - 1);
    const auto first_plain = std::partition_point(
        first, end, [](const StoredPage& page) { return page.encoding == PageEncoding::codes; });
    coded = {first, first_plain};
    plain = {first_plain, end};
    if (chunk.dictionary && !coded.empty()) {
      dictionary = {&*chunk.dictionary, 1};
    }
    skipped = static_cast<std::uint32_t>((rows.first * rule.width) - first->first_value);
  }

  std::span<const StoredPage> dictionary;  ///< One or none.
  std::span<const StoredPage> coded;
  std::span<const StoredPage> plain;
  std::uint32_t skipped;  ///< The values before those of the first row.
};

std::size_t values_in(std::span<const StoredPage> pages) {
  return pages.empty() ? 0
                       : static_cast<std::size_t>(pages.back().first_value + pages.back().values -
                                                  pages.front().first_value);
}

/// With the headers between them.
std::size_t file_bytes_of(std::span<const StoredPage> pages) {
  return static_cast<std::size_t>(pages.back().offset + pages.back().stored_bytes -
                                  pages.front().offset);
}

bool may_have_nulls(const ColumnChunk& chunk, const LeafRule& rule) {
  return chunk.nulls != 0 && rule.min_definition != rule.max_definition && is_float(rule.to);
}

/// One more code stands for a null.
std::uint8_t code_bytes_for(std::uint32_t dictionary_size) {
  return dictionary_size <= 0xFF ? 1 : (dictionary_size <= 0xFFFF ? 2 : 4);
}

/// Takes room at the end of an area, and returns its offset.
std::uint32_t take_room(std::size_t& area_bytes, std::size_t bytes) {
  return static_cast<std::uint32_t>(
      std::exchange(area_bytes, area_bytes + round_up(bytes, cache_line)));
}

/// False if it is damaged.
bool read_whole_page(const File& file, const StoredPage& page, Codec codec,
                     std::span<std::byte> target) {
  const bool inflates = page.is_inflated_by_workers;
  std::unique_ptr<std::byte[]> buffer;  // NOLINT(modernize-avoid-c-arrays)
  std::span<std::byte> stored = target;
  if (inflates) {
    buffer = std::make_unique_for_overwrite<std::byte[]>(page.stored_bytes);  // NOLINT
    stored = {buffer.get(), page.stored_bytes};
  }
  if (file.read_at(page.offset, stored) != stored.size() ||
      (page.crc && extend_crc(0, stored) != page.crc)) {
    return false;
  }
  if (!inflates) {
    return true;
  }
  std::ranges::copy(stored.first(page.level_bytes()), target.begin());
  return inflate_on_host(codec, stored.subspan(page.level_bytes()),
                         target.subspan(page.level_bytes()));
}

template <class T>
std::span<T> table_at(std::byte* area, std::size_t offset, std::size_t count) {
  return {reinterpret_cast<T*>(area + offset), count};
}

}  // namespace

std::vector<RowSpan>::const_iterator DecodedBatch::span_at(std::int64_t position) const {
  return std::ranges::upper_bound(spans, position, {}, &RowSpan::position) - 1;
}

void DecodedBatch::make_records(Device& device, Stream stream, std::int64_t first,
                                std::span<std::byte> out) const {
  const auto tile_of = [&](std::int64_t byte) {
    const std::int64_t row = byte / making.record_bytes;
    const RowSpan& span = *span_at(row);
    return span.first_tile + static_cast<std::uint32_t>((row - span.position) /
                                                        RecordTiling(making.cells.size()).rows);
  };
  RecordMaking work = making;
  work.first_tile = tile_of(first);
  work.tiles = tile_of(first + std::ssize(out) - 1) + 1 - work.first_tile;
  work.first_byte = first;
  work.out = out;
  detail::make_records(device, stream, work);
}

std::size_t device_bytes_for(const PagePlan& plan, const GroupRun& run,
                             std::span<const ChunkPages> chunks, RowRange rows) {
  // Its entries in the tables, and the padding of its parts.
  constexpr std::size_t for_a_page =
      sizeof(EncodedPage) + sizeof(CompressedPage) + (5 * cache_line);
  std::size_t bytes = (plan.cells.size() * 2 * sizeof(CellPlace)) + page_size;
  for (std::size_t column = 0; column < chunks.size(); ++column) {
    const ColumnRead& read = plan.columns_of(run)[column];
    if (chunks[column].pages.empty()) {
      bytes += (2 * read.cell_bytes_in(rows.count)) + for_a_page;
      continue;
    }
    const ColumnChunk& chunk = plan.chunk_of(run, read);
    const auto add = [&](std::span<const StoredPage> pages, std::size_t value_bytes) {
      if (pages.empty()) {
        return;
      }
      const auto inflated =
          static_cast<std::size_t>(pages.back().inflated_before + pages.back().inflated_bytes() -
                                   pages.front().inflated_before);
      bytes +=
          file_bytes_of(pages) + (file_bytes_of(pages) / gap_share) +
          (values_in(pages) * value_bytes) + inflated +
          (chunk.codec == Codec::zstd ? std::min(inflated, pages.size() * max_zstd_block) : 0) +
          (inflated / snappy_fragment * sizeof(CompressedPage)) + ((pages.size() + 1) * for_a_page);
    };
    const std::size_t slot_bytes = may_have_nulls(chunk, read.rule) ? 4 : 0;
    const PagesOfRows pages(chunks[column], read.rule, rows);
    if (!pages.dictionary.empty()) {
      add(pages.dictionary, read.rule.cell_bytes);
      add(pages.coded, code_bytes_for(pages.dictionary[0].values) + slot_bytes);
    }
    add(pages.plain, read.rule.cell_bytes + slot_bytes);
  }
  return bytes;
}

std::uint32_t PageBatch::add_extent(const Extent& extent, std::size_t bytes) {
  const auto start = static_cast<std::uint32_t>(wire_.bytes());
  extents_.push_back(extent);
  wire_.add(bytes);
  return start;
}

template <class T>
std::uint32_t PageBatch::add_table(const std::vector<T>& table) {
  return add_extent({.table = table.data()}, std::span(table).size_bytes());
}

void PageBatch::find_ranges(const GroupRun& run, std::span<const ChunkPages> chunks,
                            RowRange rows) {
  ranges_.clear();
  for (std::size_t column = 0; column < chunks.size(); ++column) {
    if (chunks[column].cells) {
      continue;
    }
    const PagesOfRows of_rows(chunks[column], plan_.columns_of(run)[column].rule, rows);
    for (const std::span pages : {of_rows.dictionary, of_rows.coded, of_rows.plain}) {
      for (bool goes_on = false; const StoredPage& page : pages) {
        if (!page.needs_worker()) {
          (goes_on ? ranges_.back() : ranges_.emplace_back(PageRange{page.offset, 0})).end =
              page.offset + page.stored_bytes;
        }
        goes_on = !page.needs_worker();
      }
    }
  }
  std::ranges::sort(ranges_, {}, &PageRange::offset);
}

// An extent starts at a cache line of its file, so that both sides of a copy are aligned alike.
void PageBatch::place_ranges() {
  std::size_t spare = 0;
  for (const PageRange& range : ranges_) {
    spare += static_cast<std::size_t>(range.end - range.offset) / gap_share;
  }
  for (PageRange& range : ranges_) {
    const bool follows = !extents_.empty() && extents_.back().footer == footer_ &&
                         !extents_.back().page && extents_.back().offset <= range.offset;
    const std::size_t bytes = follows ? wire_[wire_.size() - 1].bytes : 0;
    const auto skipped =
        follows ? static_cast<std::size_t>(range.offset - extents_.back().offset) : 0;
    const std::size_t gap = std::max(skipped, bytes) - bytes;
    if (follows && gap <= std::min(spare, max_gap) + cache_line) {
      spare -= std::min(spare, gap);
    } else {
      add_extent({footer_, range.offset - (range.offset % std::int64_t{cache_line})}, 0);
    }
    const std::int64_t offset = extents_.back().offset;
    const SegmentList::Segment last = wire_[wire_.size() - 1];
    range.place =
        static_cast<std::uint32_t>(last.start) + static_cast<std::uint32_t>(range.offset - offset);
    wire_.resize_last(std::max(last.bytes, static_cast<std::size_t>(range.end - offset)));
  }
}

// Ranges that overlap share an extent, so any of them gives the same place.
std::uint32_t PageBatch::place_page(const StoredPage& page, Codec codec) {
  if (page.needs_worker()) {
    return add_extent({footer_, page.offset, spans(), page, codec},
                      page.is_inflated_by_workers ? page.bytes : page.stored_bytes);
  }
  const PageRange& range =
      std::ranges::upper_bound(ranges_, page.offset, {}, &PageRange::offset)[-1];
  return range.place + static_cast<std::uint32_t>(page.offset - range.offset);
}

/// `form` has what the pages share, and the first one's `out`.
void PageBatch::add_pages(const ColumnChunk& chunk, std::span<const StoredPage> pages,
                          EncodedPage form) {
  form.flag = static_cast<std::uint32_t>(spans());
  for (const StoredPage& stored : pages) {
    const std::uint32_t place = place_page(stored, chunk.codec);
    EncodedPage& page = pages_.emplace_back(form);
    page.count = stored.values;
    page.first_element = static_cast<std::uint32_t>(stored.first_value % form.rule.width);
    page.data = place + stored.level_bytes();
    page.bytes = stored.bytes - stored.level_bytes();
    page.levels = stored.is_version_2 ? place : EncodedPage::none;
    page.repetition_bytes = stored.repetition_bytes;
    page.definition_bytes = stored.definition_bytes;
    page.encoding = stored.encoding;
    page.is_inflated = stored.is_compressed && !stored.is_inflated_by_workers;
    if (page.is_inflated) {
      const bool is_zstd = chunk.codec == Codec::zstd;
      const PageCodec codec = is_zstd ? PageCodec::zstd : PageCodec::snappy;
      const std::uint32_t room = take_room(scratch_bytes_, inflation_room(codec, page.bytes));
      largest_zstd_saving_ = std::max(largest_zstd_saving_, is_zstd ? stored.saved_bytes() : 0);
      list_page(is_zstd ? zstd_ : snappy_, codec,
                {std::exchange(page.data, room), stored.stored_bytes - stored.level_bytes(), room,
                 page.bytes, form.flag});
    }
    if (stored.encoding != PageEncoding::dictionary && may_have_nulls(chunk, form.rule)) {
      page.slots = take_room(scratch_bytes_, std::size_t{4} * stored.values);
    }
    form.out += stored.values *
                (stored.encoding == PageEncoding::codes ? form.code_bytes : form.rule.cell_bytes);
  }
}

void PageBatch::add_column(const ColumnChunk& chunk, const LeafRule& rule, const ChunkPages& pages,
                           RowRange rows) {
  const auto [dictionary, coded, plain, skipped] = PagesOfRows(pages, rule, rows);
  DecodedColumn column{.coded = static_cast<std::uint32_t>(values_in(coded)),
                       .skipped = skipped,
                       .width = rule.width};
  if (!dictionary.empty()) {
    const std::uint32_t size = dictionary[0].values;
    const std::uint8_t code_bytes = code_bytes_for(size);
    column.code_bytes = code_bytes;
    column.dictionary = take_room(column_bytes_, (std::size_t{size} + 1) * rule.cell_bytes);
    column.codes = take_room(column_bytes_, values_in(coded) * code_bytes);
    add_pages(chunk, dictionary, {.rule = rule, .out = column.dictionary});
    add_pages(
        chunk, coded,
        {.rule = rule, .out = column.codes, .dictionary_size = size, .code_bytes = code_bytes});
  }
  if (!plain.empty()) {
    column.cells = take_room(column_bytes_, values_in(plain) * rule.cell_bytes);
    add_pages(chunk, plain, {.rule = rule, .out = column.cells});
  }
  columns_.push_back(column);
}

/// The rows count from the run's first.
void PageBatch::add_cells(const ColumnRead& read, const ChunkPages& chunk, RowRange rows) {
  const std::size_t bytes = read.cell_bytes_in(rows.count);
  const std::uint32_t out = take_room(column_bytes_, bytes);
  const Extent extent{.table = chunk.cells.get() + read.cell_bytes_in(rows.first)};
  arrow_cells_.push_back({chunk.cells, add_extent(extent, bytes), out, bytes});
  columns_.push_back({.cells = out, .width = read.rule.width});
}

void PageBatch::add(RowSpan span, std::span<const ChunkPages> chunks, std::int64_t first_row) {
  if (!span.is_arrows) {
    const GroupRun& run = plan_.runs[span.run];
    const auto count = static_cast<std::uint32_t>(span.rows);
    span.first_tile =
        std::exchange(tiles_, tiles_ + divide_up(count, RecordTiling(plan_.cells.size()).rows));
    parts_.push_back(
        {span.position, count, span.first_tile, static_cast<std::uint32_t>(columns_.size())});
    footer_ = &plan_.footer_of(run);
    find_ranges(run, chunks, {first_row, span.rows});
    place_ranges();
    for (std::size_t column = 0; column < chunks.size(); ++column) {
      const ColumnRead& read = plan_.columns_of(run)[column];
      if (chunks[column].cells) {
        add_cells(read, chunks[column], {span.position - run.position, span.rows});
        ++span.arrow_chunks;
      } else {
        add_column(plan_.chunk_of(run, read), read.rule, chunks[column], {first_row, span.rows});
      }
    }
  }
  decoded_.spans.push_back(span);
}

// The flags come first, and are also the margin of the last page.
void PageBatch::close() {
  if (parts_.empty()) {
    return;
  }
  flags_.resize(spans());
  at_ = {add_table(flags_),      add_table(snappy_), add_table(zstd_),   add_table(pages_),
         add_table(plan_.cells), add_table(parts_),  add_table(columns_)};
  kept_tables_ = take_room(column_bytes_, wire_.bytes() - at_.cells);
}

std::size_t PageBatch::piece_end(std::size_t offset) const {
  if (offset >= wire_.bytes()) {
    return wire_.bytes();
  }
  const std::size_t index = wire_.index_at(offset - 1);
  return round_up(extents_[index].page ? wire_[index].start + wire_[index].bytes : offset,
                  cache_line);
}

std::shared_ptr<const InputFile> PageBatch::open(const ParquetFooter& footer) {
  std::unique_lock lock(mutex_);
  if (opened_footer_ == &footer) {
    return opened_;
  }
  lock.unlock();
  auto file = std::make_shared<const InputFile>(footer.reopen());
  lock.lock();
  opened_footer_ = &footer;
  const std::shared_ptr<const InputFile> previous = std::exchange(opened_, file);
  lock.unlock();
  return file;
}

void PageBatch::read(std::size_t offset, std::span<std::byte> target) {
  const ParquetFooter* footer = nullptr;
  std::shared_ptr<const InputFile> input;
  const auto leave_file = [&] {
    if (input) {
      input->require_unchanged(input->size());
    }
  };
  wire_.for_each(offset, target.size(), [&](const SegmentList::Overlap& part) {
    const Extent& extent = extents_[part.index];
    const std::span room = target.subspan(part.in_range, part.bytes);
    if (extent.table != nullptr) {
      std::memcpy(room.data(), static_cast<const std::byte*>(extent.table) + part.in_segment,
                  room.size());
      return;
    }
    if (extent.footer != footer) {
      leave_file();
      footer = extent.footer;
      input = open(*footer);
    }
    if (!extent.page) {
      const std::int64_t start = extent.offset + static_cast<std::int64_t>(part.in_segment);
      if (const std::size_t got = input->file().read_at(start, room); got != room.size()) {
        leave_file();
        input->throw_cut_short(input->size(), start + static_cast<std::int64_t>(got));
      }
    } else if (!read_whole_page(input->file(), *extent.page, extent.codec, room)) {
      has_fault_[extent.span] = true;
      std::ranges::fill(room, std::byte{0});
    }
  });
  leave_file();
}

FileRun PageBatch::file_run(std::size_t offset) {
  if (offset >= wire_.bytes()) {
    return {0};
  }
  const std::size_t index = wire_.index_at(offset);
  const Extent& extent = extents_[index];
  const std::size_t inside = offset - wire_[index].start;
  FileRun run{wire_[index].bytes - inside};
  // A short one would not be registered, and so is not worth opening its file for.
  if (extent.table == nullptr && !extent.page && run.bytes > max_gap) {
    const std::shared_ptr<const InputFile> input = open(*extent.footer);
    run = {run.bytes, input.get(), extent.offset + static_cast<std::int64_t>(inside), input};
  }
  return run;
}

void PageBatch::decode(Device& device, Stream stream, std::byte* wire, std::byte* columns,
                       std::byte* flags) {
  const auto stored = table_at<const std::uint8_t>(wire, 0, wire_bytes());
  const auto scratch = table_at<std::uint8_t>(wire, wire_bytes(), scratch_bytes_);
  const auto area = table_at<std::uint8_t>(columns, 0, column_bytes_);
  const auto own_flags = table_at<std::uint8_t>(wire, at_.flags, spans());
  std::byte* tables = columns + kept_tables_;
  device.copy(tables, wire + at_.cells, wire_bytes() - at_.cells, Direction::on_device, stream);
  for (const ArrowCells& cells : arrow_cells_) {
    device.copy(columns + cells.out, wire + cells.place, cells.bytes, Direction::on_device, stream);
  }
  const auto inflate = [&](PageCodec codec, std::uint32_t offset, std::size_t count) {
    if (count != 0) {
      inflate_pages(
          device, stream,
          {codec, table_at<CompressedPage>(wire, offset, count), stored, scratch, own_flags});
    }
  };
  inflate(PageCodec::snappy, at_.snappy, snappy_.size());
  inflate(PageCodec::zstd, at_.zstd, zstd_.size());
  decode_pages(device, stream,
               {table_at<const EncodedPage>(wire, at_.pages, pages_.size()), stored, scratch, area,
                own_flags});
  device.copy(flags, own_flags.data(), own_flags.size(), Direction::download, stream);
  decoded_.making = {
      .area = area,
      .cells = table_at<const CellPlace>(tables, 0, plan_.cells.size()),
      .parts = table_at<const DecodedRows>(tables, at_.parts - at_.cells, parts_.size()),
      .columns = table_at<const DecodedColumn>(tables, at_.columns - at_.cells, 0).data(),
      .record_bytes = static_cast<std::int64_t>(plan_.rows->record.bytes)};
}

DecodedBatch PageBatch::finish(const std::byte* flags) {
  for (std::size_t index = 0; index < spans(); ++index) {
    bool& is_arrows = decoded_.spans[index].is_arrows;
    is_arrows = is_arrows || has_fault_[index] || flags[index] != std::byte{0};
  }
  return std::move(decoded_);
}

}  // namespace gpuferry::detail
