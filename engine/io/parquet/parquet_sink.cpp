#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/core/dtype_traits.hpp"
#include "engine/io/arrow/arrow_table.hpp"
#include "engine/io/arrow/output_columns.hpp"
#include "engine/io/csv/encoding.hpp"
#include "engine/io/parquet/parquet.hpp"
#include "engine/io/parquet/parquet_metadata.hpp"
#include "engine/io/parquet/parquet_module.hpp"
#include "engine/io/table/dataset_source.hpp"
#include "engine/io/table/table_sink.hpp"
#include "engine/memory/sizes.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

constexpr std::int64_t max_group_rows = 1 << 20;

/// A stage stays in the cache, unless it would then have too few rows to repay a batch's cost.
constexpr std::size_t cached_stage_bytes = 1000 * kib;
constexpr std::size_t min_stage_rows = 8000;

/// Each column costs a fixed time in each batch and each row group, and a fixed share of the footer
/// in the latter. Were those of a wide table to shrink with the budget, the costs would grow with
/// the square of its width. So a column may have this much of each, whatever the budget.
constexpr std::size_t min_stage_bytes_a_column = 2 * kib;
constexpr std::size_t min_group_bytes_a_column = 8 * kib;

/// Rows are staged, turned into batches, and held by the writer until they make a row group.
class ParquetSink final : public TableSink {
 public:
  ParquetSink(std::unique_ptr<OutputFile> output, std::shared_ptr<ParquetBackend> backend)
      : output_(std::move(output)),
        backend_(backend_or_module(std::move(backend), output_->name())) {}

  void attach(const TableContext& context) override {
    memory_ = context.executor.memory();
    input_ = context.input;
    replaced_ = context.replaced;
  }

  void begin(const ArrayInfo& info) override {
    require_table(info);
    columns_.emplace(info, input_.get(), replaced_, memory_ / 4);
    for (const ArrowType& column : columns_->type().children) {
      csv::require_utf8_names({&column.name, 1}, input_ ? error_prefix(input_->name()) : "");
    }
    const std::size_t wanted = std::max(cached_stage_bytes, min_stage_rows * columns_->row_bytes());
    const std::size_t width = columns_->type().children.size();
    const std::size_t room = std::max(memory_ / 8, width * min_stage_bytes_a_column);
    stage_bytes_ = whole_units(std::min(wanted, room), columns_->row_bytes());
    group_bytes_ = std::max(memory_ / 4, width * min_group_bytes_a_column);
    require_columns_fit();
    left_out_ = columns_->left_out();
    Owned<ArrowSchema> schema = export_type(columns_->type());
    encode([&] { writer_ = backend_->create(schema.get()); });
    offset_ = 0;
    output_->begin(0);
  }

  void write(std::int64_t /*first*/, std::span<const std::byte> data) override {
    while (!data.empty()) {
      const std::span part = data.first(std::min(data.size(), stage_bytes_ - staged_.size()));
      data = data.subspan(part.size());
      if (part.size() == stage_bytes_) {
        hand_over(part);
        continue;
      }
      staged_.insert(staged_.end(), part.begin(), part.end());
      if (staged_.size() == stage_bytes_) {
        hand_over(staged_);
        staged_.clear();
      }
    }
  }

  void commit(const Shape& /*shape*/) override {
    hand_over(staged_);
    flush(true);
    let_go();
    output_->commit();
  }

  void abort() noexcept override {
    let_go();
    output_->discard();
  }

  [[nodiscard]] std::vector<Message> notes() const override {
    if (left_out_.empty()) {
      return {};
    }
    return {
        fmt::format("{}: left out metadata that differs between the input's files, or that "
                    "describes columns as they were before: {}.",
                    output_->name(), some_of(left_out_))};
  }

 private:
  void require_columns_fit() const {
    for (const ArrowType& column : columns_->type().children) {
      if (const auto cause = column.metadata_at(not_for_parquet_key)) {
        throw Error(ErrorKind::data, fmt::format("{}: the output cannot hold the column \"{}\": {}",
                                                 output_->name(), column.name, *cause));
      }
    }
  }

  void require_table(const ArrayInfo& info) const {
    const Shape& shape = info.shape;
    if (shape.size() > 2 || (shape.size() == 2 && shape[1] == 0)) {
      throw Error(ErrorKind::argument,
                  fmt::format("{}: Parquet holds a table, and the shape {} is none. Write an npy "
                              "or a safetensors file.",
                              output_->name(), to_string(shape)));
    }
    if (traits_of(info.dtype).arrow_format.empty()) {
      throw Error(ErrorKind::argument,
                  fmt::format("{}: Parquet has no {}. Choose float16 or float32, or write a "
                              "safetensors file.",
                              output_->name(), name_of(info.dtype)));
    }
  }

  void encode(const std::function<void()>& call) const {
    call_backend(output_->name() + ": cannot write Parquet",
                 "Write an npy file for the numbers alone.", call);
  }

  void hand_over(std::span<const std::byte> rest) {
    while (!rest.empty()) {
      Owned<ArrowArray> batch = columns_->batch_of(rest);
      group_.rows += batch->length;
      rest = rest.subspan(static_cast<std::size_t>(batch->length) * columns_->row_bytes());
      encode([&] { group_.bytes += static_cast<std::int64_t>(writer_->add(batch.get())); });
      // The encoded row group needs as much room again.
      if (group_.rows >= max_group_rows || std::cmp_greater_equal(group_.bytes, group_bytes_)) {
        flush(false);
      }
    }
  }

  void flush(bool is_last) {
    std::exception_ptr unwritten;
    const auto emit = [&](std::span<const std::byte> bytes) {
      try {
        if (!unwritten) {
          output_->write(std::exchange(offset_, offset_ + std::ssize(bytes)), bytes);
        }
      } catch (...) {
        unwritten = std::current_exception();
      }
    };
    encode([&] { writer_->flush(is_last, emit); });
    if (unwritten) {
      std::rethrow_exception(unwritten);
    }
    group_ = {};
  }

  void let_go() noexcept {
    writer_.reset();
    columns_.reset();
    input_.reset();
    staged_ = std::vector<std::byte>();
    group_ = {};
  }

  std::unique_ptr<OutputFile> output_;
  std::shared_ptr<ParquetBackend> backend_;
  std::size_t memory_ = 64 * mib;
  std::shared_ptr<Dataset> input_;
  std::vector<std::size_t> replaced_;

  std::optional<OutputColumns> columns_;
  std::unique_ptr<ParquetWriter> writer_;
  std::size_t stage_bytes_ = 0;
  std::size_t group_bytes_ = 0;
  std::vector<std::string> left_out_;
  std::vector<std::byte> staged_;
  RowGroup group_;
  std::int64_t offset_ = 0;
};

}  // namespace

std::shared_ptr<Sink> parquet_sink(std::unique_ptr<OutputFile> output,
                                   std::shared_ptr<ParquetBackend> backend) {
  return std::make_shared<ParquetSink>(std::move(output), std::move(backend));
}

}  // namespace gpuferry::detail
