#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/io/archive/member.hpp"
#include "engine/io/file/input_file.hpp"
#include "engine/io/file/output_file.hpp"
#include "engine/io/table/dataset.hpp"
#include "gpuferry/files.hpp"

namespace gpuferry::detail {

/// What one file holds: an array, a table or named arrays.
struct FileContent {
  std::string name;
  std::shared_ptr<Source> array{};
  std::shared_ptr<Dataset> table{};
  std::optional<std::vector<Member>> members{};

  /// Its named arrays may be a share of those that several files hold between them.
  bool is_shard = false;

  std::vector<std::filesystem::path> shards{};  ///< The files that an index lists.
  std::vector<Message> notes{};                 ///< On what the file holds and is left out.
  std::map<std::string, std::string> metadata{};

  std::optional<std::size_t> opened{};  ///< Its place in `OpenedFiles::files`.
};

/// A file whose format is known, as that format's `open` gets it.
struct FileToOpen {
  InputFile input;
  std::string start;  ///< The first bytes, which have been taken from `input`.
  const std::filesystem::path& path;
  const OpenOptions& options;
  const Dataset* previous;  ///< The table of the file before it, or null.
};

/// What a file's name says about it. That decides whether a folder or a glob includes the file.
enum class NameKind : std::uint8_t {
  array,       ///< Data: one array, or named ones.
  table,       ///< Data: a table.
  plain,       ///< Text that may be a table: ".txt", or no extension.
  json,        ///< Settings, records or the index of a checkpoint.
  document,    ///< A README, a licence, settings or a checksum.
  compressed,  ///< The extension before this one tells the rest.
  other,
};

/// A row of the table of formats. To add a format, write its source and sink in a file of its own,
/// and add a row in formats.cpp. A format that `CreateOptions` can name also needs a `Format`.
///
/// An input has the format of the first row that recognizes its first bytes. Failing that, it has
/// the format whose first extension it bears, if `opens_by_extension` is set. Else it is text.
/// An output has the format of its extension, which is an error for a row without `create`. Any
/// other output is npy.
struct FileFormat {
  std::string_view name;
  NameKind kind = NameKind::other;
  std::vector<std::string_view> extensions{};        ///< In lower case, with the dot.
  std::vector<std::string_view> input_extensions{};  ///< These say nothing about an output.

  // A file is recognized if it starts with any of `magic`, or if it passes `recognizes`.
  std::vector<std::string_view> magic{};
  bool (*recognizes)(std::string_view start) = nullptr;
  bool opens_by_extension = false;

  /// Reads the header. Where it is null, the file is refused, and `refusal` follows its name.
  FileContent (*open)(FileToOpen& file) = nullptr;
  std::string_view refusal{};

  std::optional<Format> id{};
  Content content = Content::binary;
  std::shared_ptr<Sink> (*create)(std::unique_ptr<OutputFile> output,
                                  const CreateOptions& options) = nullptr;

  /// Makes a sink that replaces one array of the file `old`, and keeps the rest. See `CreatedFile`.
  std::shared_ptr<Sink> (*rewrite)(std::unique_ptr<OutputFile> output,
                                   const std::filesystem::path& old, std::string array,
                                   std::function<void()> tick) = nullptr;
};

[[nodiscard]] std::span<const FileFormat> file_formats();

/// Finds the format of a file and reads its header. With `options.raw` the file has no format.
[[nodiscard]] FileContent open_file(InputFile input, const std::filesystem::path& path,
                                    const OpenOptions& options, const Dataset* previous);

/// Returns a row that has `create`, or throws.
[[nodiscard]] const FileFormat& output_format(const std::filesystem::path& path,
                                              const CreateOptions& options);

/// ".csv" for "A.CSV".
[[nodiscard]] std::string lower_case_extension(const std::filesystem::path& path);

/// "a.csv" for "a.csv.gz".
[[nodiscard]] std::filesystem::path without_compression(const std::filesystem::path& path);

/// Looks past one compression, even one that is then refused.
[[nodiscard]] NameKind name_kind(const std::filesystem::path& path);

[[nodiscard]] inline bool is_named_as_data(const std::filesystem::path& path) {
  const NameKind kind = name_kind(path);
  return kind == NameKind::array || kind == NameKind::table;
}

}  // namespace gpuferry::detail
