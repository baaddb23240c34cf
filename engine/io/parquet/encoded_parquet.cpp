#include "engine/io/parquet/encoded_parquet.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/io/parquet/page_decoder.hpp"
#include "engine/pipeline/tuning.hpp"

namespace gpuferry::detail {
namespace {

/// Arrow decodes so many values in the time that the kernels' launches and their flags take. To
/// start on a row group costs it a quarter of that.
constexpr double min_values_for_gpu = 65'536;

constexpr std::size_t min_page_memory = 64 * kib;

/// Offsets in a batch have 32 bits.
constexpr std::size_t max_page_memory = gib;

/// What the footers suggest. They are doubles, since a footer may claim anything.
struct PageEstimate {
  explicit PageEstimate(const PagePlan& plan) {
    for (const GroupRun& run : plan.runs) {
      values += min_values_for_gpu / 4;
      for (const ColumnRead& read : plan.columns_of(run)) {
        const ColumnChunk& chunk = plan.chunk_of(run, read);
        const auto count = static_cast<double>(run.rows.count * read.rule.width);
        const double bytes = std::max(static_cast<double>(chunk.bytes), 0.0) + page_size;
        const double cells = count * read.rule.cell_bytes;
        values += count;
        if (!plan.suits_kernels(run, read)) {
          batch_bytes += 2 * cells;
          column_bytes += cells + page_size;
          continue;
        }
        zstd_saving += chunk.codec == Codec::zstd
                           ? std::max(bytes - static_cast<double>(chunk.stored_bytes), 0.0)
                           : 0;
        batch_bytes += (3 * bytes) + cells + (4 * count);
        // A code takes one byte, or up to twice its bits.
        column_bytes += std::min(cells + bytes, std::max(count, 2 * bytes) + (count / 4));
      }
    }
  }

  double values = 0;
  double batch_bytes = 0;
  double column_bytes = 0;
  double zstd_saving = 0;
};

/// A page's time goes with the bytes that Zstandard has saved, and a kernel takes seven times as
/// long as a core. It gets the pages that it ends well before the workers would have ended all that
/// the GPU's memory holds at once.
std::size_t max_zstd_saving(const PageEstimate& estimate, std::size_t device_bytes, int threads) {
  const double at_once = std::min(estimate.zstd_saving, static_cast<double>(device_bytes));
  return std::max(static_cast<std::size_t>(at_once / 24 / threads), 16 * kib);
}

/// A power of two, which pools can reuse, or else whole pages up to the limit.
std::size_t size_within(double wanted, std::size_t limit) {
  const std::size_t bytes = static_cast<std::size_t>(std::min(wanted, static_cast<double>(limit)));
  return std::min(std::bit_ceil(std::max(bytes, min_page_memory)),
                  whole_units(limit, 4 * page_size));
}

class EncodedParquet final : public EncodedSource {
 public:
  EncodedParquet(PagePlan plan, const PageBudget& budget, std::size_t column_bytes)
      : state_{.plan = std::move(plan), .budget = budget}, column_bytes_(column_bytes) {
    state_.arrow_chunks = std::vector<std::atomic<std::size_t>>(state_.plan.runs.size());
    for (std::size_t index = 0; const GroupRun& run : state_.plan.runs) {
      const std::size_t chunks = state_.plan.columns_of(run).size();
      chunks_ += chunks;
      state_.arrow_chunks[index++] = chunks - run.kernel_chunks;
    }
  }

  [[nodiscard]] BlockCounts blocks() const override {
    const std::size_t on_host = state_.chunks_for_arrow();
    return {chunks_ - on_host, on_host};
  }

  [[nodiscard]] std::size_t memory_bytes() const override { return state_.budget.device_bytes; }
  [[nodiscard]] std::size_t min_ring_bytes() const override { return state_.budget.ring_bytes; }

  [[nodiscard]] std::size_t bytes_in_files() const override {
    const PagePlan& plan = state_.plan;
    std::size_t bytes = 0;
    for (const GroupRun& run : plan.runs) {
      bytes += run.end() > state_.kept_rows() ? run.stored_bytes : 0;
    }
    return bytes;
  }

  [[nodiscard]] std::unique_ptr<Decoder> make_decoder(const DecoderContext& context) override {
    return std::make_unique<PageDecoder>(context, state_);
  }

  [[nodiscard]] std::size_t bytes_to_keep() const override { return column_bytes_; }
  void keep_in(const KeptMemory& memory) override {
    state_.kept = memory;
    state_.kept_batches.clear();
  }
  [[nodiscard]] bool keeps_blocks() const override { return !state_.kept.bytes.empty(); }
  void drop_kept() override { keep_in({}); }

 private:
  PageState state_;
  std::size_t column_bytes_;
  std::size_t chunks_ = 0;
};

}  // namespace

std::shared_ptr<EncodedSource> encoded_parquet(const Dataset& dataset, const Record& record,
                                               const std::optional<std::vector<RowRange>>& ranges,
                                               const PageBudget& limits, int threads) {
  std::vector<ParquetPart> parts = dataset.parquet_parts(fields_of_record(record));
  // A quarter of the ring is for Arrow, and holds two records.
  const std::size_t min_ring = std::max(min_page_memory, std::bit_ceil(8 * record.bytes));
  const std::size_t max_ring = std::min(limits.ring_bytes, tuning.ring / 2);
  if (parts.empty() || limits.device_bytes < min_page_memory || max_ring < min_ring) {
    return nullptr;
  }
  const std::size_t cell_bytes = limits.arrow_bytes / 2;
  PagePlan plan(std::make_shared<const ParquetRows>(std::move(parts), record), ranges, cell_bytes);
  const PageEstimate estimate(plan);
  if (estimate.values < min_values_for_gpu) {
    return nullptr;
  }
  const PageBudget budget{
      size_within((2 * estimate.batch_bytes) + mib, std::min(limits.device_bytes, max_page_memory)),
      size_within(std::max(estimate.batch_bytes / 2, static_cast<double>(min_ring)), max_ring),
      limits.arrow_bytes - cell_bytes, cell_bytes,
      max_zstd_saving(estimate, limits.device_bytes, threads)};
  const auto column_bytes = static_cast<std::size_t>(std::min(estimate.column_bytes, 0x1p56));
  return std::make_shared<EncodedParquet>(std::move(plan), budget, column_bytes);
}

}  // namespace gpuferry::detail
