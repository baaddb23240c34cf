#include "engine/io/file_content.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <set>
#include <string_view>
#include <utility>

#include "engine/core/notes.hpp"
#include "engine/device/machine.hpp"
#include "engine/io/file/data_paths.hpp"
#include "engine/io/file/file_pool.hpp"
#include "engine/io/formats.hpp"
#include "engine/io/table/partition_keys.hpp"
#include "engine/pipeline/thread_pool.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

void record_file(OpenedFiles& opened, const std::filesystem::path& path, FileId id, bool is_named) {
  const bool is_standard = path.native() == "-";
  opened.files.push_back({is_standard ? "standard input" : path.string(),
                          is_standard ? "" : std::filesystem::absolute(path), id, is_named});
}

void require_distinct_members(const FileContent& content) {
  std::vector<std::string_view> names;
  for (const Member& member : *content.members) {
    names.emplace_back(member.name);
  }
  std::ranges::sort(names);
  if (const auto twice = std::ranges::adjacent_find(names); twice != names.end()) {
    throw Error(ErrorKind::data, fmt::format("{} holds two arrays named \"{}\". Save it again.",
                                             content.name, *twice));
  }
}

/// As a frame with no rows and no columns is saved to Parquet.
bool is_bare_table(const FileContent& file) {
  return file.table && file.table->rows() == 0 && file.table->fields().empty();
}

void leave_out_bare_tables(Contents& contents) {
  if (std::ranges::all_of(contents.files, is_bare_table)) {
    return;
  }
  for (const FileContent& file : contents.files) {
    if (is_bare_table(file)) {
      contents.opened.notes.emplace_back(fmt::format("left out {}, which is empty.", file.name));
    }
  }
  std::erase_if(contents.files, is_bare_table);
}

/// A file whose header has been read, or else what that threw.
struct Opening {
  FileContent content{};
  std::optional<FileId> id{};  ///< Of a regular file.
  std::exception_ptr failure{};
};

Opening open_data_file(const DataFile& file, const OpenOptions& options,
                       const std::shared_ptr<FilePool>& pool, const Dataset* previous) {
  Opening opening;
  try {
    InputFile input(file.path, pool);
    if (input.is_regular()) {
      opening.id = {input.status().st_dev, input.status().st_ino};
    }
    opening.content = open_file(std::move(input), file.path, options, previous);
  } catch (...) {
    opening.failure = std::current_exception();
  }
  return opening;
}

/// In order, up to the first that fails. No engine is at hand, so many files are shared among
/// threads that end with the call, unless one is a pipe, whose turn matters.
std::vector<Opening> open_data_files(const std::vector<DataFile>& files,
                                     const OpenOptions& options) {
  constexpr std::size_t task_files = 8;
  constexpr std::size_t thread_files = 24;  // They take longer than a thread does to start and end.
  constexpr std::size_t max_threads = 8;
  const std::shared_ptr<FilePool> pool = FilePool::for_files(files.size());
  std::vector<Opening> openings(files.size());
  std::atomic<std::size_t> end = files.size();
  const auto open_some = [&](std::size_t first, std::size_t count) {
    for (std::size_t index = first; index < std::min(first + count, end.load()); ++index) {
      const Dataset* previous = openings[index == first ? 0 : index - 1].content.table.get();
      openings[index] = open_data_file(files[index], options, pool, previous);
      for (std::size_t seen = end; openings[index].failure && index < seen;) {
        end.compare_exchange_weak(seen, index);
      }
    }
  };
  const std::size_t threads = std::min(files.size() / thread_files, max_threads);
  if (threads < 2 ||
      !std::ranges::all_of(files, [](const DataFile& file) { return file.size.has_value(); })) {
    open_some(0, files.size());
    return openings;
  }
  open_some(0, 1);
  ThreadPool(std::min(static_cast<int>(threads), usable_cores()))
      .for_each(static_cast<std::int64_t>(divide_up(files.size() - 1, task_files)),
                [&](std::int64_t task) {
                  open_some(1 + (static_cast<std::size_t>(task) * task_files), task_files);
                });
  return openings;
}

void add_content(const DataFile& file, Opening opening, const OpenOptions& options,
                 Contents& contents) {
  if (opening.failure) {
    std::rethrow_exception(opening.failure);
  }
  OpenedFiles& opened = contents.opened;
  const std::optional<std::size_t> place =
      opening.id ? std::optional(opened.files.size()) : std::nullopt;
  if (opening.id) {
    record_file(opened, file.path, *opening.id, file.is_named);
  }
  FileContent& content = contents.files.emplace_back(std::move(opening.content));
  content.opened = place;
  append(opened.notes, content.notes);
  for (const std::filesystem::path& shard : content.shards) {
    record_file(opened, shard, file_id_at(shard).value_or(FileId()), false);
  }
  if (content.members) {
    require_distinct_members(content);
  }
  if (place && options.raw && options.raw->offset > 0) {
    opened.files[*place].rest = "the bytes before its elements";
  }
  if (content.table && !is_bare_table(content)) {
    content.table = with_partition_keys(std::move(content.table), file.keys);
  }
}

void record_unlisted(const std::vector<std::filesystem::path>& beside_index, OpenedFiles& opened) {
  std::set<std::filesystem::path> read;  // With the folders above them.
  for (std::size_t file = 0; file < opened.files.size() && !beside_index.empty(); ++file) {
    for (auto path = opened.files[file].absolute.lexically_normal(); read.insert(path).second;) {
      path = path.parent_path();
    }
  }
  for (const std::filesystem::path& path : beside_index) {
    if (!read.contains(std::filesystem::absolute(path).lexically_normal())) {
      opened.notes.emplace_back(
          fmt::format("left out {}, which the index beside it does not list.", path.string()));
    }
  }
}

}  // namespace

Contents read_contents(const Paths& paths, const OpenOptions& options) {
  Listing listing = list_data_files(paths.list, options);
  std::vector<Opening> openings = open_data_files(listing.files, options);
  Contents contents{
      .opened = {.notes = std::move(listing.notes), .output_mark = std::move(listing.output_mark)}};
  for (std::size_t index = 0; index < openings.size(); ++index) {
    add_content(listing.files[index], std::move(openings[index]), options, contents);
  }
  leave_out_bare_tables(contents);
  record_unlisted(listing.beside_index, contents.opened);
  if (const std::filesystem::path& keys = listing.files.front().keys;
      !keys.empty() && !contents.files.front().table) {
    contents.opened.notes.emplace_back(fmt::format(
        "left out the keys of folders such as {}, since only a table can take them as columns.",
        keys.string()));
  }
  const auto is_text = [](const FileContent& file) { return file.table && file.table->dialect(); };
  if (options.text != TextOptions{.verbatim = options.text.verbatim} &&
      std::ranges::none_of(contents.files, is_text)) {
    throw Error(
        ErrorKind::argument,
        fmt::format("{} is not text, so options such as a delimiter, a header or an encoding "
                    "cannot apply. Leave them out.",
                    contents.files.front().name));
  }
  return contents;
}

}  // namespace gpuferry::detail
