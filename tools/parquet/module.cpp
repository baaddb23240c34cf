#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <arrow/type_traits.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/io_util.h>
#include <arrow/util/key_value_metadata.h>
#include <fcntl.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/writer.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <utility>

#include "engine/io/parquet/parquet_backend.hpp"
#include "gpuferry/error.hpp"

// The Parquet back end over Arrow's C++ library, which libgpuferry loads on first use. It is one
// file because Arrow's headers are slow to compile.

namespace gpuferry::detail {
namespace {

/// With a buffer, a column is read page by page, and not a row group's worth at once.
constexpr std::int64_t buffer_bytes = 64 * 1024;

void require_ok(const arrow::Status& status) {
  if (status.ok()) {
    return;
  }
  // Arrow calls a damaged page an I/O error too, but gives it no number.
  if (const int code = arrow::internal::ErrnoFromStatus(status); code != 0) {
    throw Error(ErrorKind::io, status.message(), code);
  }
  throw Error(status.IsOutOfMemory() ? ErrorKind::memory : ErrorKind::data, status.message());
}

template <class T>
T value_of(arrow::Result<T> result) {
  require_ok(result.status());
  return result.MoveValueUnsafe();
}

/// The Parquet library also throws exceptions of its own.
template <class Code>
auto translated(Code code) {
  try {
    return code();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw Error(ErrorKind::memory, "memory ran out");
  } catch (const std::exception& error) {
    throw Error(ErrorKind::data, error.what());
  }
}

class Batches final : public ParquetBatches {
 public:
  explicit Batches(std::unique_ptr<arrow::RecordBatchReader> reader) : reader_(std::move(reader)) {}

  bool next(ArrowArray* target) override {
    const auto batch = translated([&] { return value_of(reader_->Next()); });
    if (batch) {
      require_ok(arrow::ExportRecordBatch(*batch, target));
    }
    return batch != nullptr;
  }

 private:
  std::unique_ptr<arrow::RecordBatchReader> reader_;
};

/// The dictionary is a chunk's first page, and holds each value after its length.
std::int64_t longest_in_dictionary(parquet::PageReader& pages) {
  const std::shared_ptr<parquet::Page> page = pages.NextPage();
  std::int64_t longest = 0;
  if (page && page->type() == parquet::PageType::DICTIONARY_PAGE) {
    std::uint32_t length = 0;
    for (std::int64_t at = 0; at + 4 <= page->size(); at += 4 + std::int64_t{length}) {
      std::memcpy(&length, page->data() + at, sizeof length);
      longest = std::max<std::int64_t>(longest, length);
    }
  }
  return longest;
}

std::int64_t longest_value(parquet::ByteArrayReader& column) {
  std::array<parquet::ByteArray, 16> values;
  std::array<std::int16_t, values.size()> definitions{};
  std::array<std::int16_t, values.size()> repetitions{};
  std::int64_t longest = 0;
  for (std::int64_t count = 0; column.ReadBatch(values.size(), definitions.data(),
                                                repetitions.data(), values.data(), &count) > 0;) {
    for (const parquet::ByteArray& value : std::span(values).first(std::size_t(count))) {
      longest = std::max<std::int64_t>(longest, value.len);
    }
  }
  return longest;
}

class Reader final : public ParquetReader {
 public:
  Reader(int descriptor, std::int64_t batch_rows, Int96Unit unit) {
    parquet::ReaderProperties pages;
    pages.enable_buffered_stream();
    pages.set_buffer_size(buffer_bytes);
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrays(/*use_threads=*/false);
    arrays.set_pre_buffer(false);
    arrays.set_batch_size(batch_rows);
    arrays.set_arrow_extensions_enabled(true);
    arrays.set_coerce_int96_timestamp_unit(unit == Int96Unit::nanoseconds ? arrow::TimeUnit::NANO
                                                                          : arrow::TimeUnit::MICRO);
    parquet::arrow::FileReaderBuilder builder;
    require_ok(builder.Open(
        value_of(arrow::io::ReadableFile::Open(fcntl(descriptor, F_DUPFD_CLOEXEC, 0))), pages));
    reader_ = value_of(builder.properties(arrays)->Build());
    footer_ = reader_->parquet_reader()->metadata();
  }

  void export_schema(ArrowSchema* target) override {
    std::shared_ptr<arrow::Schema> schema;
    require_ok(translated([&] { return reader_->GetSchema(&schema); }));
    // A stored schema hides the entries that were added to the footer alone.
    if (const auto& own = footer_->key_value_metadata()) {
      const auto all = schema->metadata() ? own->Merge(*schema->metadata()) : own->Copy();
      std::ignore = all->Delete("ARROW:schema");
      schema = schema->WithMetadata(all);
    }
    require_ok(arrow::ExportSchema(*schema, target));
  }

  std::string annotation(int leaf) override {
    return translated([&] { return footer_->schema()->Column(leaf)->logical_type()->ToString(); });
  }

  std::int64_t longest_repeat(int group, int leaf) override {
    return translated([&]() -> std::int64_t {
      const parquet::ColumnDescriptor& column = *footer_->schema()->Column(leaf);
      if (column.physical_type() != parquet::Type::BYTE_ARRAY) {
        return std::max(column.type_length(), 8);
      }
      const auto pages = reader_->parquet_reader()->RowGroup(group);
      const auto facts = pages->metadata()->ColumnChunk(leaf);
      if (std::ranges::count(facts->encodings(), parquet::Encoding::DELTA_BYTE_ARRAY) > 0) {
        return longest_value(static_cast<parquet::ByteArrayReader&>(*pages->Column(leaf)));
      }
      return longest_in_dictionary(*pages->GetColumnPageReader(leaf));
    });
  }

  void set_batch_rows(std::int64_t rows) override { reader_->set_batch_size(rows); }

  std::unique_ptr<ParquetBatches> read(int group, const std::vector<int>& leaves) override {
    return std::make_unique<Batches>(
        translated([&] { return value_of(reader_->GetRecordBatchReader({group}, leaves)); }));
  }

 private:
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::shared_ptr<parquet::FileMetaData> footer_;
};

/// Passes what is written to `emit`, with small writes gathered, and all while there is none.
class Collector final : public arrow::io::OutputStream {
 public:
  arrow::Status Write(const void* data, std::int64_t bytes) override {
    const auto* start = static_cast<const std::byte*>(data);
    if (emit == nullptr || std::ssize(gathered_) + bytes < buffer_bytes) {
      gathered_.insert(gathered_.end(), start, start + bytes);
    } else {
      pass_on();
      (*emit)({start, start + bytes});
    }
    position_ += bytes;
    return {};
  }
  using OutputStream::Write;
  [[nodiscard]] arrow::Result<std::int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return {}; }
  [[nodiscard]] bool closed() const override { return false; }

  void pass_on() {
    (*emit)(gathered_);
    gathered_.clear();
  }

  const ParquetWriter::Emit* emit = nullptr;

 private:
  std::vector<std::byte> gathered_;
  std::int64_t position_ = 0;
};

class Writer final : public ParquetWriter {
 public:
  explicit Writer(ArrowSchema* schema) : schema_(value_of(arrow::ImportSchema(schema))) {
    parquet::WriterProperties::Builder pages;
    pages.compression(arrow::Compression::SNAPPY)->disable_dictionary();
    pages.max_row_group_length(INT64_MAX);
    for (const auto& field : schema_->fields()) {
      if (!arrow::is_floating(field->type()->id())) {
        pages.enable_dictionary(field->name());
      }
    }
    writer_ = value_of(parquet::arrow::FileWriter::Open(
        *schema_, arrow::default_memory_pool(), output_, pages.build(),
        parquet::ArrowWriterProperties::Builder().store_schema()->build()));
  }

  std::size_t add(ArrowArray* given) override {
    const auto& batch = *batches_.emplace_back(value_of(arrow::ImportRecordBatch(given, schema_)));
    const arrow::Result<std::int64_t> bytes = arrow::util::ReferencedBufferSize(batch);
    return static_cast<std::size_t>(bytes.ok() ? *bytes : arrow::util::TotalBufferSize(batch));
  }

  void flush(bool is_last, const Emit& emit) override {
    output_->emit = &emit;
    const std::unique_ptr<Collector, void (*)(Collector*)> lent(
        output_.get(), [](Collector* output) { output->emit = nullptr; });
    if (!batches_.empty()) {
      const auto table = value_of(arrow::Table::FromRecordBatches(std::exchange(batches_, {})));
      require_ok(translated([&] { return writer_->WriteTable(*table, table->num_rows()); }));
    }
    if (is_last) {
      require_ok(translated([&] { return writer_->Close(); }));
    }
    output_->pass_on();
  }

 private:
  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<Collector> output_ = std::make_shared<Collector>();
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
  arrow::RecordBatchVector batches_;
};

class Backend final : public ParquetBackend {
 public:
  std::unique_ptr<ParquetReader> open(int descriptor, std::int64_t batch_rows,
                                      Int96Unit unit) override {
    return translated([&] { return std::make_unique<Reader>(descriptor, batch_rows, unit); });
  }

  std::unique_ptr<ParquetWriter> create(ArrowSchema* schema) override {
    return translated([&] { return std::make_unique<Writer>(schema); });
  }
};

}  // namespace
}  // namespace gpuferry::detail

/// The caller owns the result.
extern "C" [[gnu::visibility("default")]] gpuferry::detail::ParquetBackend*
gpuferry_parquet_backend() {
  return new gpuferry::detail::Backend;
}
