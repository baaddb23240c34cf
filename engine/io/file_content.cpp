#include "engine/io/file_content.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "engine/core/notes.hpp"
#include "engine/io/file/data_paths.hpp"
#include "engine/io/file/file_pool.hpp"
#include "engine/io/formats.hpp"
#include "engine/io/table/partition_keys.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

void record_file(OpenedFiles& opened, const std::filesystem::path& path, FileId id, bool is_named) {
  opened.files.push_back({path == "-" ? "standard input" : path.string(),
                          path == "-" ? "" : std::filesystem::absolute(path), id, is_named});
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

void add_content(const DataFile& file, const OpenOptions& options,
                 const std::shared_ptr<FilePool>& pool, Contents& contents) {
  OpenedFiles& opened = contents.opened;
  InputFile input(file.path, pool);
  const std::optional<std::size_t> place =
      input.is_regular() ? std::optional(opened.files.size()) : std::nullopt;
  if (place) {
    record_file(opened, file.path, {input.status().st_dev, input.status().st_ino}, file.is_named);
  }
  const Dataset* previous = contents.files.empty() ? nullptr : contents.files.back().table.get();
  FileContent& content =
      contents.files.emplace_back(open_file(std::move(input), file.path, options, previous));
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
  const std::shared_ptr<FilePool> pool = FilePool::for_files(listing.files.size());
  Contents contents{
      .opened = {.notes = std::move(listing.notes), .output_mark = std::move(listing.output_mark)}};
  for (const DataFile& file : listing.files) {
    add_content(file, options, pool, contents);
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
