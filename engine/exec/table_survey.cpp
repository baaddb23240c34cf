#include "engine/exec/table_survey.hpp"

#include <algorithm>
#include <utility>

#include "engine/exec/job_executor.hpp"
#include "engine/exec/pass/input_cache.hpp"
#include "engine/exec/pass/pass.hpp"
#include "engine/exec/segments.hpp"
#include "engine/io/array/file_source.hpp"
#include "engine/io/csv/streamed_text.hpp"
#include "engine/io/parquet/encoded_parquet.hpp"
#include "engine/io/subset/encoded_subset.hpp"
#include "engine/pipeline/tuning.hpp"

namespace gpuferry::detail {
namespace {

/// Has a scan parse the tables in each chunk. The pass's input is their texts in a row.
class ScanOp final : public ChunkOp {
 public:
  ScanOp(Device& device, csv::TextScan& scan, const SegmentList& texts, const KeptMemory& records)
      : device_(device), scan_(scan), texts_(texts), records_(records) {}

  [[nodiscard]] std::size_t memory_bytes(const Tiling& tiling) const override {
    return scan_.memory_bytes(static_cast<std::size_t>(tiling.largest().size()));
  }

  void begin(const Tiling& /*tiling*/, std::byte* memory, Stream stream) override {
    scan_.begin(device_, memory, records_.bytes, stream);
  }

  void run(const StepChunk& chunk, Stream stream) override {
    const Tile& tile = chunk.tile;
    texts_.for_each(static_cast<std::size_t>(tile.first_row * tile.columns),
                    static_cast<std::size_t>(tile.size()), [&](const SegmentList::Overlap& part) {
                      scan_.parse(device_, part.index, static_cast<std::int64_t>(part.in_segment),
                                  {chunk.in + part.in_range, part.bytes}, stream);
                    });
  }

  void end(Stream stream) override { scan_.end(device_, stream); }

 private:
  Device& device_;
  csv::TextScan& scan_;
  const SegmentList& texts_;
  const KeptMemory& records_;
};

/// Null unless the dataset is all text, and is not parsed as it arrives.
std::shared_ptr<csv::TextScan> prepare_scan(JobExecutor& executor, Dataset& table,
                                            const Demand& demand, Record likely) {
  std::vector<TextPart> parts = table.text_parts(demand.fields);
  const auto streams = [&demand](const TextPart& part) {
    return part.table->streams({part.fields, demand.reads_once});
  };
  if (parts.empty() || std::ranges::any_of(parts, streams)) {
    return nullptr;
  }
  executor.for_each(std::ssize(parts), [&](std::int64_t index) {
    parts[static_cast<std::size_t>(index)].table->store(executor);
  });
  std::int64_t bytes = 0;
  std::int64_t min_bytes = 0;
  for (const TextPart& part : parts) {
    bytes += part.table->stored_bytes();
    min_bytes += part.table->sizes().min_for_gpu / (min_bytes == 0 ? 1 : tuning.tables_for_a_pass);
  }
  return bytes < min_bytes ? nullptr
                           : csv::TextScan::of(std::move(parts), demand.fields, std::move(likely));
}

/// Zero where the budgets have no room for groups of whole blocks.
std::size_t max_wire_bytes(Job& job, const csv::TextScan& scan, std::size_t record_bytes) {
  std::size_t min_bytes = record_bytes;
  std::size_t text_bytes = 0;
  for (const csv::TextScan::Table& table : scan.tables()) {
    min_bytes = std::max(min_bytes, 2 * static_cast<std::size_t>(table.state.stretch_bytes));
    text_bytes += static_cast<std::size_t>(table.state.data_bytes());
  }
  const std::size_t device_limit = job.device().budget->limit();
  const std::size_t room = std::min(device_limit / 32, job.runtime().host_budget().limit() / 8);
  if (min_bytes > room || scan.memory_bytes(room) > device_limit / 8) {
    return 0;
  }
  return std::clamp(std::min(tuning.encoded_group, text_bytes), min_bytes, room);
}

/// Takes room for a quarter more rows than are likely, as far as the budget goes.
KeptMemory try_to_keep_records(Job& job, const csv::TextScan& scan, std::size_t spare) {
  const std::size_t limit = job.device().budget->limit();
  const std::size_t max_rows = (limit - spare) / scan.record().bytes;
  const auto rows = static_cast<std::size_t>(scan.likely_rows());
  return rows > max_rows
             ? KeptMemory()
             : try_to_keep(job, std::min(max_rows, rows + (rows / 4) + 1) * scan.record().bytes,
                           spare);
}

/// A plain file is added as one, so that the pass may register it.
void add_text(HostSegments& texts, const csv::TextState& table) {
  const csv::StoredText& text = table.text;
  const std::int64_t first = table.form->data.offset;
  if (text.file) {
    const RawArray bytes{{.dtype = DType::uint8, .shape = {table.data_bytes()}}};
    texts.add(std::make_shared<FileSource>(text.file, text.start + first, bytes, table.form->name));
    return;
  }
  texts.add(static_cast<std::size_t>(table.data_bytes()),
            [&text, first](std::size_t offset, std::span<std::byte> target) {
              text.read(first + static_cast<std::int64_t>(offset),
                        {reinterpret_cast<char*>(target.data()), target.size()});
            });
}

void run_scan(Job& job, csv::TextScan& scan, csv::ScannedText& scanned) {
  const auto texts = std::make_shared<HostSegments>(DType::uint8, device_alignment);
  for (const csv::TextScan::Table& table : scan.tables()) {
    add_text(*texts, table.state);
  }
  const JobInput input(texts);
  if (input.is_empty()) {
    return;
  }
  // Chunks of whole rows keep every piece of text aligned.
  const Matrix matrix{1, static_cast<std::int64_t>(input.bytes() / device_alignment),
                      device_alignment};
  ScanOp op(*job.device().device, scan, texts->list(), scanned.records);
  PassSpec spec{.name = "survey pass", .input = input, .matrix = matrix, .op = &op};
  const PassPlan plan = plan_pass(job.runtime(), job.device(), spec);
  if (scan.record().bytes != 0) {
    const std::size_t spare =
        std::max(job.device().budget->limit() / budget_shares, plan.memory.device_bytes);
    scanned.records = try_to_keep_records(job, scan, spare);
    scanned.text = scanned.records.owner ? KeptMemory() : try_to_keep(job, input.bytes(), spare);
    scanned.places = texts->list();
  }
  CachedChunks whole_text{{scanned.text.bytes.data()}};
  spec.cache = {&whole_text, scanned.text.owner ? 1U : 0U};
  Pass pass(job, spec, plan);
  pass.drain_as_survey();
}

std::shared_ptr<EncodedSource> encoded_scan(Job& job, const Dataset& table,
                                            const csv::ScannedText& scanned,
                                            const TableRead& read) {
  const auto encode = [&](const Dataset& /*stored*/, const auto& spans, std::size_t /*reserved*/) {
    return csv::encoded_text(scanned, read.record, spans, read.memory);
  };
  return encoded_rows(table, read.record, read.ranges, job.device().budget->limit(), encode);
}

/// Null unless the table is Parquet.
std::shared_ptr<EncodedSource> encoded_pages(Job& job, const Dataset& table,
                                             const TableRead& read) {
  const std::size_t sharers = read.sharers;
  const std::size_t lanes = job.devices().names_several_gpus() ? job.team().size() : 1;
  const std::size_t device_limit =
      lanes > 1 ? job.team().device_limit() : job.device().budget->limit();
  const PageBudget limits{device_limit / budget_shares / sharers,
                          job.runtime().host_budget().limit() / 8 / (lanes * sharers),
                          JobExecutor(job).memory() / (lanes * sharers)};
  const auto encode = [&](const Dataset& stored, const auto& spans, std::size_t reserved) {
    PageBudget rest = limits;
    rest.device_bytes -= reserved;
    return encoded_parquet(stored, read.record, spans, rest, job.devices().threads());
  };
  std::shared_ptr<EncodedSource> encoded =
      encoded_rows(table, read.record, read.ranges, device_limit / sharers, encode);
  // Each lane would have Arrow decode all of the row groups that are left to it.
  return encoded && (lanes == 1 || encoded->blocks().on_host == 0) ? encoded : nullptr;
}

}  // namespace

std::optional<csv::ScannedText> survey_table(Job& job, const std::shared_ptr<Dataset>& table,
                                             Demand demand, Record kept_as) {
  JobExecutor executor(job);
  Clock::time_point start = Clock::now();
  const std::size_t record_bytes = std::max(kept_as.bytes, demand.fields.size() * sizeof(double));
  const std::shared_ptr<Dataset> stored = table->whole() ? table->whole() : table;
  demand.reads_once = demand.reads_once && stored == table;
  const std::shared_ptr<csv::TextScan> scan =
      job.device().is_gpu() ? prepare_scan(executor, *stored, demand, std::move(kept_as)) : nullptr;
  std::optional<csv::ScannedText> scanned;
  if (const std::size_t wire_bytes = scan ? max_wire_bytes(job, *scan, record_bytes) : 0) {
    job.report().add_source_time(Clock::now() - start);
    scanned = {stored, scan, wire_bytes};
    run_scan(job, *scan, *scanned);
    demand.scan = scan.get();
    start = Clock::now();
  }
  table->survey(executor, demand);
  job.report().add_source_time(Clock::now() - start);
  return scanned;
}

void attach_decoder(Job& job, JobInput& input, const std::shared_ptr<Dataset>& table,
                    const csv::ScannedText* scanned, const TableRead& read) {
  if (!job.device().is_gpu()) {
    return;
  }
  if (table->rows() == unknown_length) {
    const std::size_t room =
        std::min(job.device().budget->limit() / 16, job.runtime().host_budget().limit() / 4);
    input.encoded = csv::streamed_text(table, read.record, room, read.memory);
    return;
  }
  std::shared_ptr<EncodedSource> encoded = scanned != nullptr
                                               ? encoded_scan(job, *table, *scanned, read)
                                               : encoded_pages(job, *table, read);
  if (!encoded) {
    return;
  }
  // The blocks are the host's until a pass takes the decoder.
  const BlockCounts blocks = encoded->blocks();
  job.report().record_blocks({.on_host = blocks.on_gpu + blocks.on_host});
  if (blocks.on_gpu != 0) {
    input.encoded = std::move(encoded);
  }
}

}  // namespace gpuferry::detail
