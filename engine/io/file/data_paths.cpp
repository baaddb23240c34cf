#include "engine/io/file/data_paths.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>
#include <span>
#include <string_view>
#include <system_error>
#include <utility>

#include "engine/io/csv/text_input.hpp"
#include "engine/io/file/folder_walk.hpp"
#include "engine/io/file/input_file.hpp"
#include "engine/io/file/opened_files.hpp"
#include "engine/io/formats.hpp"
#include "engine/io/table/dataset_source.hpp"
#include "engine/io/table/partition_keys.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

namespace fs = std::filesystem;

fs::path plain_absolute(const fs::path& path) {
  return fs::absolute(path.empty() ? "." : path).lexically_normal();
}

fs::path common_start(const fs::path& one, const fs::path& other) {
  fs::path start;
  for (auto a = one.begin(), b = other.begin(); a != one.end() && b != other.end() && *a == *b;
       ++a, ++b) {
    start /= *a;
  }
  return start;
}

/// The folder that a glob starts from.
fs::path fixed_start(const fs::path& pattern) {
  fs::path start;
  for (auto part = pattern.begin(); part != pattern.end() && !has_wildcard(*part); ++part) {
    start /= *part;
  }
  return start;
}

void record_left_out(Listing& listing, const fs::path& path, std::string_view reason) {
  listing.notes.emplace_back(fmt::format("left out {}, {}.", path.string(), reason));
}

/// They share one note, so as not to crowd out those on data.
void record_extras(Listing& listing, const fs::path& folder, std::span<const fs::path> extras) {
  constexpr std::size_t max_named = 100;
  std::vector<std::string> names;
  names.reserve(extras.size());
  for (const fs::path& path : extras) {
    names.push_back(path.lexically_proximate(folder));
  }
  if (!names.empty()) {
    listing.notes.emplace_back(fmt::format("left out what lies beside the data of {}: {}.",
                                           folder.empty() ? "." : folder.string(),
                                           some_of(names, max_named)));
  }
}

/// Returns the folder that all the path's files lie under.
fs::path add_files_of(const fs::path& path, bool is_raw, Listing& listing) {
  std::error_code reported_when_opened;
  const bool is_glob =
      has_wildcard(path) && !fs::exists(fs::symlink_status(path, reported_when_opened));
  if (!is_glob && (path == "-" || !fs::is_directory(path, reported_when_opened))) {
    listing.files.push_back({path, true});
    return path.parent_path();
  }
  const FolderContent content = is_glob ? walk_glob(path, is_raw) : walk_folder(path, is_raw);
  if (content.files.empty()) {
    throw Error(ErrorKind::io,
                fmt::format("{} {}. Check the path, or name the files.", path.string(),
                            is_glob ? "matches no data file" : "is a folder without data files"),
                ENOENT);
  }
  for (const fs::path& file : content.files) {
    listing.files.push_back({file});
  }
  for (const auto& [file, reason] : content.left_out) {
    record_left_out(listing, file, reason);
  }
  std::ranges::copy(content.beside_index, std::back_inserter(listing.beside_index));
  fs::path folder = is_glob ? fixed_start(path) : path;
  record_extras(listing, folder, content.extras);
  return folder;
}

/// Leaves out the files that pass the test, unless all do.
template <class Test>
void leave_out_files(Listing& listing, std::string_view reason, const Test& test) {
  std::vector<DataFile>& files = listing.files;
  const auto unwanted =
      std::ranges::stable_partition(files, [&](const DataFile& file) { return !test(file); });
  if (unwanted.size() < files.size()) {
    for (const DataFile& file : unwanted) {
      record_left_out(listing, file.path, reason);
    }
    files.erase(unwanted.begin(), unwanted.end());
  }
}

/// As a writer leaves a part that has no rows: blank, or with the comment of `numpy.savetxt`.
bool is_empty_part(const DataFile& file, bool is_raw) {
  constexpr std::size_t max_bytes = 1024;
  const std::uintmax_t size = file.size.value_or(max_bytes);
  if (size >= max_bytes || is_raw) {
    return size == 0;
  }
  csv::TextInput input(InputFile(file.path), "", std::nullopt);
  const std::string bytes = csv::take(*input.open(), max_bytes);
  std::string_view text = bytes;
  text.remove_prefix(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  text.remove_prefix(text.starts_with(R"("")") ? 2 : 0);  // The name that pandas gives its index.
  while (text.starts_with("# ")) {
    text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size()));
    text.remove_prefix(std::min(text.find_first_not_of("\r\n"), text.size()));
  }
  return bytes.size() < max_bytes && text.find_first_not_of(" \t\r\n") == std::string_view::npos;
}

/// Its path from the output's folder, which holds if both are moved. A file adds its size and time:
/// once it has new rows, an output that is named with it may hold the only copy of the old ones.
std::string describe_input(const fs::path& path, const fs::path& folder) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || S_ISDIR(status.st_mode)) {
    status = {};
  }
  return fmt::format("{} {} {}.{}\n",
                     (plain_absolute(path).lexically_relative(folder) / "").native(),
                     status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

// Nothing in a file tells an earlier result from a part of the data, which must not be overwritten
// unread. So an output among the inputs is marked with the paths that it was made from.
void leave_out_earlier_output(const std::vector<fs::path>& paths, const fs::path& output,
                              Listing& listing) {
  const auto is_output = [&output](const fs::path& path) {
    std::error_code absent;
    return fs::equivalent(path, output, absent);
  };
  const fs::path folder = plain_absolute(output).parent_path();
  std::string inputs;
  for (const fs::path& path : paths) {
    if (!is_output(path)) {
      inputs += describe_input(path, folder);
    }
  }
  const std::string mark = fmt::format("{:x}", std::hash<std::string>()(inputs));
  const auto names_arrays = [](const fs::path& path) { return name_kind(path) == NameKind::array; };
  const auto could_join_it = [&](const DataFile& file) {
    return is_output(file.path) ? file.is_named : names_arrays(file.path) == names_arrays(output);
  };
  const bool is_other_kind = std::ranges::none_of(listing.files, could_join_it);
  // The mark does not show that a folder or a pipe has new rows, to add to a named output.
  const bool may_gather = std::ranges::any_of(paths, is_output) &&
                          !std::ranges::all_of(paths, [](const fs::path& path) {
                            return file_id_at(path).has_value();
                          });
  if (is_other_kind || (!may_gather && mark_of(output) == mark)) {
    leave_out_files(listing, "which an earlier run wrote",
                    [&](const DataFile& file) { return is_output(file.path); });
  }
  if (!is_other_kind && std::ranges::none_of(listing.files, is_output, &DataFile::path)) {
    listing.output_mark = {mark, !std::ranges::all_of(listing.files, &DataFile::is_named)};
  }
}

void add_partition_keys(const fs::path& root, std::vector<DataFile>& files) {
  std::set<std::string> all;
  std::vector<std::set<std::string>> own;
  for (DataFile& file : files) {
    own.emplace_back();
    if (file.path.is_absolute() && file.path.native().find('=') == std::string::npos) {
      continue;
    }
    for (const fs::path& folder :
         plain_absolute(file.path).parent_path().lexically_relative(root)) {
      const std::size_t sign = folder.native().find('=');
      if (sign != std::string::npos && sign > 0) {
        file.keys /= folder;
        all.insert(*own.back().insert(folder.native().substr(0, sign)).first);
      }
    }
  }
  for (std::size_t file = 0; file < files.size(); ++file) {
    for (const std::string& key : all) {
      if (!own[file].contains(key)) {
        files[file].keys /= fmt::format("{}={}", key, missing_partition_value);
      }
    }
  }
}

}  // namespace

Listing list_data_files(const std::vector<fs::path>& paths, const OpenOptions& options) {
  if (paths.empty() || std::ranges::count(paths, "-") > 1) {
    throw Error(ErrorKind::argument, paths.empty() ? "the list of inputs is empty. Name a file."
                                                   : "standard input can be named only once.");
  }
  const bool is_raw = options.raw.has_value();
  Listing listing;
  fs::path root;
  for (const fs::path& path : paths) {
    const fs::path folder = add_files_of(path, is_raw, listing);
    root = root.empty() ? plain_absolute(folder) : common_start(root, plain_absolute(folder));
  }
  if (const fs::path& output = options.output; !output.empty() && output != "-") {
    if (!plain_absolute(output).lexically_relative(root).native().starts_with("..")) {
      leave_out_earlier_output(paths, output, listing);
    }
  }
  if (paths.size() == 1 && listing.files.front().is_named) {
    return listing;
  }
  for (DataFile& file : listing.files) {
    std::error_code not_regular;
    const std::uintmax_t size = fs::file_size(file.path, not_regular);
    file.size = not_regular || file.path.native() == "-" ? std::nullopt : std::optional(size);
  }
  leave_out_files(listing, "which is empty",
                  [is_raw](const DataFile& file) { return is_empty_part(file, is_raw); });
  add_partition_keys(root, listing.files);
  return listing;
}

}  // namespace gpuferry::detail
