#include "engine/io/formats.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "engine/core/compose.hpp"
#include "engine/core/names.hpp"
#include "engine/io/archive/deflated_npy.hpp"
#include "engine/io/archive/npz.hpp"
#include "engine/io/archive/safetensors.hpp"
#include "engine/io/archive/safetensors_writer.hpp"
#include "engine/io/array/npy.hpp"
#include "engine/io/array/spill.hpp"
#include "engine/io/csv/gzip.hpp"
#include "engine/io/csv/text.hpp"
#include "engine/io/parquet/parquet.hpp"
#include "engine/io/table/dataset_source.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

using namespace std::string_view_literals;

/// Enough of a file to recognize every format.
constexpr std::size_t start_bytes = 24;

[[noreturn]] void throw_bad_content(const InputFile& input, std::string_view fault) {
  throw Error(ErrorKind::data, fmt::format("{} {}", input.name(), fault));
}

/// A regular file whose offsets count from the start of `taken`.
InputFile seekable(InputFile input, std::string taken) {
  if (input.is_regular() && input.position() == std::ssize(taken)) {
    return input;
  }
  return spill_pipe(std::move(input), std::move(taken));
}

FileContent archive_content(std::string name, Archive archive) {
  return {.name = std::move(name),
          .members = std::move(archive.members),
          .shards = std::move(archive.shards),
          .notes = std::move(archive.notes),
          .metadata = std::move(archive.metadata)};
}

/// Also for a file that ends inside the magic string.
bool looks_like_npy(std::string_view start) {
  return npy_magic.starts_with(start.substr(0, npy_magic.size()));
}

/// A length of 64 bits, and the start of a JSON object.
bool looks_like_safetensors(std::string_view start) {
  return start.size() > 8 && start.substr(4, 5) == "\0\0\0\0{"sv;
}

/// Text may start with "PAR1" too, but goes on without control characters.
bool looks_like_parquet(std::string_view start) {
  const auto is_binary = [](unsigned char byte) {
    return byte < ' ' && byte != '\t' && byte != '\r' && byte != '\n';
  };
  return start.starts_with(parquet_magic) && std::ranges::any_of(start, is_binary);
}

/// The level of compression comes between the two strings.
bool looks_like_bzip2(std::string_view start) {
  return start.starts_with("BZh") && start.find("1AY&SY") == 4;
}

[[noreturn]] void throw_not_numpy(const FileToOpen& file, std::string_view format) {
  throw_bad_content(file.input,
                    fmt::format("is not an {} file. Save it with NumPy or, if it is text, "
                                "name it .csv.",
                                format));
}

FileContent open_npy(FileToOpen& file) {
  if (!looks_like_npy(file.start)) {
    throw_not_numpy(file, "npy");
  }
  if (file.start.size() < npy_magic.size()) {
    throw_bad_content(file.input, "is truncated inside its header. Copy or save the file again.");
  }
  return {.name = file.input.name(), .array = npy_source(std::move(file.input), file.start)};
}

bool looks_like_zip(std::string_view start) {
  return start.starts_with("PK\3\4") || start.starts_with("PK\5\6");
}

FileContent open_npz(FileToOpen& file) {
  if (!looks_like_zip(file.start)) {
    throw_not_numpy(file, "npz");
  }
  std::string name = file.input.name();
  return archive_content(std::move(name),
                         npz_members(seekable(std::move(file.input), std::move(file.start))));
}

FileContent open_text(FileToOpen& file) {
  return {.name = file.input.name(),
          .table = text_dataset(std::move(file.input), std::move(file.start), file.options.text)};
}

/// Text, or an npy file in a regular file.
FileContent open_gzip(FileToOpen& file) {
  if (file.input.is_regular()) {
    const auto input = std::make_shared<InputFile>(std::move(file.input));
    const std::int64_t offset = input->position() - std::ssize(file.start);
    if (auto array =
            deflated_npy({input, offset, input->size() - offset, std::nullopt, input->name()})) {
      return {.name = input->name(), .array = std::move(array)};
    }
    file.input = std::move(*input);
  }
  return open_text(file);
}

FileContent open_parquet(FileToOpen& file) {
  return {.name = file.input.name(),
          .table = parquet_dataset(file.input, file.path, file.options.parquet, file.previous)};
}

FileContent open_safetensors(FileToOpen& file) {
  std::string name = file.input.name();
  FileContent content = archive_content(
      std::move(name), safetensors_members(seekable(std::move(file.input), std::move(file.start))));
  content.is_shard = true;
  return content;
}

FileContent open_safetensors_index(FileToOpen& file) {
  FileContent content = archive_content(
      file.input.name(), safetensors_index_members(file.input, file.path.parent_path()));
  content.is_shard = true;
  return content;
}

// The length that starts a safetensors file may spell any short magic string, so that row comes
// before those with one. Messages list the formats in this order.
std::vector<FileFormat> make_table() {
  using enum NameKind;
  using Output = std::unique_ptr<OutputFile>;
  using Options = const CreateOptions&;
  return {
      {.name = "npy",
       .kind = array,
       .extensions = {".npy"},
       .recognizes = looks_like_npy,
       .opens_by_extension = true,
       .open = open_npy,
       .id = Format::npy,
       .create = [](Output output, Options) { return npy_sink(std::move(output)); }},
      {.name = "csv",
       .kind = table,
       .extensions = {".csv"},
       .open = open_text,
       .id = Format::csv,
       .content = Content::text,
       .create = [](Output output, Options) { return text_sink(std::move(output), ','); }},
      {.name = "tsv",
       .kind = table,
       .extensions = {".tsv", ".tab"},
       .open = open_text,
       .id = Format::tsv,
       .content = Content::text,
       .create = [](Output output, Options) { return text_sink(std::move(output), '\t'); }},
      {.name = "parquet",
       .kind = table,
       .extensions = {".parquet", ".parq", ".pq"},
       .recognizes = looks_like_parquet,
       .opens_by_extension = true,
       .open = open_parquet,
       .id = Format::parquet,
       .create = [](Output output,
                    Options options) { return parquet_sink(std::move(output), options.parquet); }},
      {.name = "safetensors",
       .kind = array,
       .extensions = {safetensors_extension},
       .recognizes = looks_like_safetensors,
       .opens_by_extension = true,
       .open = open_safetensors,
       .id = Format::safetensors,
       .create = [](Output output,
                    Options options) { return safetensors_sink(std::move(output), options.array); },
       .rewrite = safetensors_rewriter},
      {.name = "text",
       .kind = plain,
       .extensions = {".txt"},
       .input_extensions = {"", ".dat", ".data"},
       .open = open_text,
       .content = Content::text,
       .create = [](Output output, Options) { return text_sink(std::move(output), std::nullopt); }},

      // Formats that are read, and not written.
      {.name = "npz",
       .kind = array,
       .extensions = {".npz"},
       .recognizes = looks_like_zip,
       .opens_by_extension = true,
       .open = open_npz},
      {.name = "safetensors index",
       .kind = json,
       .extensions = {".json"},
       .opens_by_extension = true,
       .open = open_safetensors_index},
      {.name = "gzip",
       .kind = compressed,
       .extensions = {".gz"},
       .input_extensions = {".gzip", ".bgz"},
       .magic = {csv::gzip_magic},
       .open = open_gzip},

      // Formats that are known only to be refused, or to be left out of a folder.
      {.name = "bzip2",
       .kind = compressed,
       .extensions = {".bz2"},
       .recognizes = looks_like_bzip2,
       .refusal = "is compressed with bzip2. Pipe it in through bzcat."},
      {.name = "zstd",
       .kind = compressed,
       .extensions = {".zst"},
       .input_extensions = {".zstd"},
       .magic = {"\x28\xb5\x2f\xfd"},
       .refusal = "is compressed with zstd. Pipe it in through zstdcat."},
      {.name = "xz",
       .kind = compressed,
       .extensions = {".xz"},
       .input_extensions = {".lzma"},
       .magic = {"\3757zXZ"},
       .refusal = "is compressed with xz. Pipe it in through xzcat."},
      {.name = "lz4",
       .kind = compressed,
       .input_extensions = {".lz4"},
       .magic = {"\x04\x22\x4d\x18"},
       .refusal = "is compressed with lz4. Pipe it in through lz4cat."},
      {.name = "other compression",
       .kind = compressed,
       .extensions = {".zip"},
       .input_extensions = {".br", ".brotli", ".snappy", ".deflate", ".7z"}},
      {.name = "pickle",
       .extensions = {".pkl", ".pt"},
       .magic = {"\x80\x02", "\x80\x03", "\x80\x04", "\x80\x05"},
       .refusal = "is a Python pickle. Save the array with numpy.save."},
      {.name = "HDF5",
       .extensions = {".h5", ".hdf5", ".mat"},
       .magic = {"\x89HDF"},
       .refusal = "is an HDF5 file. Save the array with numpy.save."},
      {.name = "Arrow IPC",
       .extensions = {".arrow", ".feather"},
       .magic = {"ARROW1\0"sv},
       .refusal = "is an Arrow IPC (Feather) file. Save the table as Parquet."},
      {.name = "Office",
       .extensions = {".xls", ".xlsx"},
       .magic = {"\xd0\xcf\x11\xe0"},
       .refusal = "is an Excel or other Office file. Save the sheet as CSV."},
      {.name = "SQLite",
       .magic = {"SQLite format 3\0"sv},
       .refusal = "is an SQLite database. Export the table as CSV."},
      {.name = "GGUF",
       .magic = {"GGUF\3"},
       .refusal = "is a GGUF file. Use the model's safetensors files."},
      {.name = "Git LFS pointer",
       .magic = {"version https://git-lfs"},
       .refusal = "is a Git LFS pointer. Run git lfs pull."},
      {.name = "document",
       .kind = document,
       .input_extensions = {".md", ".rst", ".yaml", ".yml", ".toml", ".crc", ".sha256", ".md5"}},
  };
}

/// Such a file is a document, unless its extension is that of data.
constexpr std::array<std::string_view, 7> document_stems{
    "readme", "license", "licence", "copying", "md5sums", "sha1sums", "sha256sums"};

/// The first row that passes the test, or null.
template <class Test>
const FileFormat* find_format(const Test& test) {
  const std::span<const FileFormat> formats = file_formats();
  const auto found = std::ranges::find_if(formats, test);
  return found != formats.end() ? &*found : nullptr;
}

bool has_extension(std::span<const std::string_view> extensions, std::string_view extension) {
  return std::ranges::find(extensions, extension) != extensions.end();
}

NameKind kind_of_extension(const std::filesystem::path& path) {
  const std::string extension = lower_case_extension(path);
  const FileFormat* format = find_format([&](const FileFormat& row) {
    return has_extension(row.extensions, extension) ||
           has_extension(row.input_extensions, extension);
  });
  return format != nullptr ? format->kind : NameKind::other;
}

/// Null for text.
const FileFormat* input_format(const FileToOpen& file) {
  const auto starts_file = [&](std::string_view magic) { return file.start.starts_with(magic); };
  if (const FileFormat* format = find_format([&](const FileFormat& row) {
        return std::ranges::any_of(row.magic, starts_file) ||
               (row.recognizes != nullptr && row.recognizes(file.start));
      })) {
    return format;
  }
  const std::string extension = lower_case_extension(file.path);
  return find_format([&](const FileFormat& row) {
    return row.opens_by_extension && row.extensions.front() == extension;
  });
}

[[noreturn]] void throw_not_written(const std::filesystem::path& path) {
  std::vector<std::string_view> written;
  for (const FileFormat& format : file_formats()) {
    if (format.id) {
      written.push_back(format.extensions.front());
    }
  }
  throw Error(ErrorKind::argument,
              fmt::format("{}: gpuferry does not write {} files. End the name in {} or {}.",
                          path.string(), lower_case_extension(path),
                          fmt::join(written.begin(), written.end() - 1, ", "), written.back()));
}

bool is_text_source(const Source* source) {
  const auto* table = dynamic_cast<const DatasetSource*>(source);
  return table != nullptr && table->dataset()->dialect().has_value();
}

std::string in_lower_case(std::string text) {
  for (char& letter : text) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return text;
}

// Any bytes pass for raw elements, so a mistake would give numbers that look like a result.
void require_raw(const InputFile& input, const std::filesystem::path& path, const RawOptions& raw) {
  const std::string start = input.read(0, std::min<std::int64_t>(input.size(), 1024));
  // A few elements may lack control characters by chance, but hardly be ASCII as well.
  const auto is_ascii = [](unsigned char byte) { return byte < 0x80; };
  const bool is_text = printable(start, "\t\r\n") == start &&
                       start.find('\n') != std::string::npos &&
                       start.find_first_of("0123456789") != std::string::npos &&
                       (start.size() >= 256 || std::ranges::all_of(start, is_ascii));
  const bool has_format = is_named_as_data(path) || start.starts_with(npy_magic);
  if ((is_text && size_of(raw.dtype) > 1) || (has_format && raw.offset == 0)) {
    throw Error(
        ErrorKind::argument,
        compose("{} is {}, and {} is for a file of nothing but elements. Leave it out of "
                "opening the file, and give the job {} to convert the values.",
                input.name(), is_text ? "text" : "a file with a format",
                Message("OpenOptions::raw", "the dtype= of gf.open", "--raw"), option("dtype")));
  }
}

}  // namespace

std::span<const FileFormat> file_formats() {
  // Never destroyed, since another thread may still open a file while the process exits.
  static const auto* const table = new std::vector<FileFormat>(make_table());
  return *table;
}

FileContent open_file(InputFile input, const std::filesystem::path& path,
                      const OpenOptions& options, const Dataset* previous) {
  if (options.raw) {
    FileContent content{input.name()};
    InputFile whole = seekable(std::move(input), "");
    require_raw(whole, path, *options.raw);
    content.array = raw_source(std::move(whole), *options.raw);
    return content;
  }
  std::string start = input.take(start_bytes);
  if (start.empty()) {
    throw_bad_content(input, "is empty (0 bytes). Check the program that wrote it.");
  }
  FileToOpen file{std::move(input), std::move(start), path, options, previous};
  const FileFormat* format = input_format(file);
  if (format == nullptr) {
    return open_text(file);
  }
  if (format->open == nullptr) {
    throw_bad_content(file.input, format->refusal);
  }
  return format->open(file);
}

const FileFormat& output_format(const std::filesystem::path& path, const CreateOptions& options) {
  std::string extension = lower_case_extension(path);
  if (extension.empty() && is_text_source(options.like)) {
    extension = ".txt";
  }
  const FileFormat* format = find_format([&](const FileFormat& row) {
    return options.format ? row.id == options.format : has_extension(row.extensions, extension);
  });
  if (format == nullptr) {
    return *find_format([](const FileFormat& row) { return row.id == Format::npy; });
  }
  if (format->create == nullptr) {
    throw_not_written(path);
  }
  return *format;
}

std::string lower_case_extension(const std::filesystem::path& path) {
  return in_lower_case(path.extension());
}

std::filesystem::path without_compression(const std::filesystem::path& path) {
  return kind_of_extension(path) == NameKind::compressed ? path.parent_path() / path.stem() : path;
}

NameKind name_kind(const std::filesystem::path& path) {
  if (const NameKind kind = kind_of_extension(path);
      kind == NameKind::array || kind == NameKind::table) {
    return kind;
  }
  const std::filesystem::path name = without_compression(path.filename());
  const NameKind kind = kind_of_extension(name);
  const bool is_document = kind != NameKind::array && kind != NameKind::table &&
                           std::ranges::count(document_stems, in_lower_case(name.stem())) > 0;
  return is_document ? NameKind::document : kind;
}

}  // namespace gpuferry::detail

namespace gpuferry {

Format parse_format(std::string_view name) {
  std::vector<std::string_view> names;
  std::vector<Format> ids;
  for (const detail::FileFormat& format : detail::file_formats()) {
    if (format.id) {
      names.push_back(format.name);
      ids.push_back(*format.id);
    }
  }
  return ids[detail::index_of_name(name, names, "format")];
}

}  // namespace gpuferry
