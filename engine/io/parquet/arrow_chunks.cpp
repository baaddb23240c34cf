#include "engine/io/parquet/arrow_chunks.hpp"

#include <algorithm>

#include "engine/trace/nvtx.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {

std::shared_ptr<const ParquetFile> ArrowChunks::open(const ParquetPart& part) {
  const std::scoped_lock lock(mutex_);
  if (part_ != &part) {
    const ParquetFooter& footer = *part.footer;
    file_ = std::make_shared<const ParquetFile>(
        part.footer, footer.batch_rows(footer.table->columns_of(part.fields), batch_bytes_));
    part_ = &part;
  }
  return file_;
}

bool ArrowChunks::decode(const GroupRun& run, const ColumnRead& read, std::span<std::byte> cells) {
  const TraceRange range("column chunk", std::ssize(cells));
  const auto [part, group] = plan_.rows->groups[run.group];
  const ParquetFooter& footer = plan_.footer_of(run);
  Record record;
  for (std::size_t element = 0; element < read.rule.width; ++element) {
    record.cells.push_back({read.first_field + element, read.rule.to, record.bytes});
    record.bytes += read.rule.cell_bytes;
  }
  const std::int64_t first = plan_.first_row_of(run);
  try {
    GroupScan scan(open(plan_.rows->parts[part]), group, {read.column});
    for (std::int64_t start = 0; !cells.empty();) {
      const std::shared_ptr<const RecordBatch> batch = scan.next_batch();
      const std::int64_t skipped = std::clamp<std::int64_t>(first - start, 0, batch->rows());
      const std::int64_t rows = std::min(batch->rows(), first + run.rows.count - start) - skipped;
      const BatchRows wanted{batch, footer.starts[group] + start, {skipped, rows}};
      cells = cells.subspan(fill_records(*footer.table, record, wanted, cells).bytes);
      start += batch->rows();
    }
  } catch (const Error&) {
    return false;
  }
  return true;
}

}  // namespace gpuferry::detail
