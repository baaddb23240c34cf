#include <utility>

#include "engine/io/file/data_paths.hpp"
#include "engine/io/parquet/parquet.hpp"
#include "engine/io/table/dataset_source.hpp"
#include "engine/io/table/partition_keys.hpp"
#include "engine/ops/parts/parts.hpp"

namespace gpuferry::detail {

PartFiles list_files(const Paths& paths, bool are_raw) {
  Listing listing =
      list_data_files(paths.list, {.raw = are_raw ? std::optional(RawOptions()) : std::nullopt});
  PartFiles parts{.notes = std::move(listing.notes)};
  for (const DataFile& file : listing.files) {
    parts.files.emplace_back(file.path, file.keys);
  }
  return parts;
}

std::shared_ptr<Source> with_keys(std::shared_ptr<Source> part, const std::filesystem::path& keys) {
  const auto* table = dynamic_cast<const DatasetSource*>(part.get());
  if (table == nullptr || keys.empty()) {
    return part;
  }
  return std::make_shared<DatasetSource>(with_partition_keys(table->dataset(), keys));
}

std::shared_ptr<Source> open_row_groups(const std::filesystem::path& path, unsigned first,
                                        unsigned count, std::shared_ptr<ParquetBackend> backend) {
  return std::make_shared<DatasetSource>(parquet_dataset(InputFile(path), path, std::move(backend),
                                                         nullptr, GroupRange{first, count}));
}

}  // namespace gpuferry::detail
