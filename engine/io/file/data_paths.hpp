#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/io/file/output_file.hpp"
#include "gpuferry/files.hpp"

namespace gpuferry::detail {

struct DataFile {
  std::filesystem::path path;
  bool is_named = false;  ///< By the caller, and not found in a folder or by a glob.

  /// The partition folders that it lies in, such as "year=2024/day=3". All files have the same
  /// keys.
  std::filesystem::path keys{};

  std::optional<std::uintmax_t> size{};  ///< Of a regular file, unless it is named alone.
};

struct Listing {
  std::vector<DataFile> files{};                      ///< At least one.
  std::vector<Message> notes{};                       ///< On the files that were left out.
  std::vector<std::filesystem::path> beside_index{};  ///< As in `FolderContent`.
  OutputMark output_mark{};                           ///< For `OpenOptions::output`.
};

/// The paths in order, each folder and glob replaced by its data files. Raw files have no telling
/// extension, so with `options.raw` all but documents and settings are data.
[[nodiscard]] Listing list_data_files(const std::vector<std::filesystem::path>& paths,
                                      const OpenOptions& options);

}  // namespace gpuferry::detail
