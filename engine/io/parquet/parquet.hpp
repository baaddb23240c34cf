#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include "engine/io/file/input_file.hpp"
#include "engine/io/file/output_file.hpp"
#include "engine/io/table/dataset.hpp"
#include "gpuferry/sink.hpp"

namespace gpuferry::detail {

class ParquetBackend;

inline constexpr std::string_view parquet_magic = "PAR1";

/// A key of a column's metadata. A Parquet output would not hold that column as it was, and so is
/// refused. The value gives the cause and a remedy.
inline constexpr std::string_view not_for_parquet_key = "gpuferry:not_for_parquet";

/// A run of a file's row groups.
struct GroupRange {
  std::size_t first = 0;
  std::size_t count = 0;
};

/// Reads the footer of `input`, which `path` opens again whenever it is read. "-" is standard
/// input. A pipe is refused, since the footer comes last. A null `backend` means the Parquet
/// module. If `similar` is a file with the same schema, the back end is not asked for that.
[[nodiscard]] std::shared_ptr<Dataset> parquet_dataset(
    const InputFile& input, const std::filesystem::path& path,
    std::shared_ptr<ParquetBackend> backend, const Dataset* similar,
    std::optional<GroupRange> part = std::nullopt);

/// A `TableSink`. It writes in order, so the output may be a pipe.
[[nodiscard]] std::shared_ptr<Sink> parquet_sink(std::unique_ptr<OutputFile> output,
                                                 std::shared_ptr<ParquetBackend> backend = nullptr);

}  // namespace gpuferry::detail
