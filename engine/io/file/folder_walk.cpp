#include "engine/io/file/folder_walk.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <system_error>
#include <unordered_set>
#include <utility>

#include "engine/io/archive/safetensors.hpp"
#include "engine/io/archive/shard_folder.hpp"
#include "engine/io/file/file.hpp"
#include "engine/io/formats.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

namespace fs = std::filesystem;
using PathList = std::vector<fs::path>;

constexpr std::string_view unknown_name = "whose name is not that of a data file";

bool is_folder(const fs::path& path) {
  std::error_code reported_when_opened;
  return fs::is_directory(path, reported_when_opened);
}

/// A partition folder such as "_id=1" is not.
bool is_hidden(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with('.') ||
         (name.starts_with('_') && (name.find('=') == std::string::npos || !is_folder(path)));
}

/// Macs keep the attributes of "a.csv" in "._a.csv".
bool may_be_hidden_data(const fs::path& path) {
  const std::string name = path.filename();
  return (is_named_as_data(path) && !name.starts_with("._")) ||
         (name.starts_with('_') && is_folder(path));
}

/// Its subfolders hold other models, earlier checkpoints and logs.
bool is_model_folder(const PathList& entries) {
  const auto has = [&entries](std::string_view ending) {
    return std::ranges::any_of(
        entries, [ending](const fs::path& path) { return path.native().ends_with(ending); });
  };
  return has(safetensors_extension) && (has("config.json") || has("model_index.json"));
}

void sort_distinct(PathList& paths) {
  if (std::ranges::adjacent_find(paths, std::ranges::greater_equal()) != paths.end()) {
    std::ranges::sort(paths);
    paths.erase(std::ranges::unique(paths).begin(), paths.end());
  }
}

fs::path real_path(const fs::path& path) {
  std::error_code reported_when_opened;
  return fs::weakly_canonical(fs::absolute(path.empty() ? "." : path), reported_when_opened);
}

using PathSet = std::unordered_set<std::string>;

/// Sorted, with the hidden ones. Those that the listing itself shows to be regular files, and not
/// links, are added to `regular`, which spares a system call for each question about them.
PathList folder_entries(const fs::path& folder, PathSet* regular = nullptr) {
  PathList entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
       !error && entry != end; entry.increment(error)) {
    entries.push_back(folder / entry->path().filename());
    if (std::error_code unknown;
        regular != nullptr && !entry->is_symlink(unknown) && entry->is_regular_file(unknown)) {
      regular->insert(entries.back().native());
    }
  }
  if (error) {
    throw_file_error(folder.native(), "list its files", error.value());
  }
  std::ranges::sort(entries, {}, &fs::path::native);
  return entries;
}

/// Empty unless the folder is that of a table which keeps a log.
std::string_view table_format_of(const fs::path& folder) {
  if (is_folder(folder / "_delta_log")) {
    return "a Delta";
  }
  if (is_folder(folder / ".hoodie")) {
    return "a Hudi";
  }
  const auto is_snapshot = [](const fs::path& path) {
    return without_compression(path).native().ends_with(".metadata.json");
  };
  const fs::path log = folder / "metadata";
  return is_folder(log) && std::ranges::any_of(folder_entries(log), is_snapshot) ? "an Iceberg"
                                                                                 : "";
}

struct Matches {
  PathList paths{};
  PathList hidden{};  ///< A hidden name matches only a pattern that starts as it does.
};

void match_glob(const fs::path& start, std::span<const fs::path> parts, Matches& found) {
  if (parts.empty()) {
    if (std::error_code absent; fs::exists(fs::symlink_status(start, absent))) {
      found.paths.push_back(start);
    }
  } else if (!has_wildcard(parts.front())) {
    match_glob(start / parts.front(), parts.subspan(1), found);
  } else if (start.empty() || is_folder(start)) {
    const std::string& pattern = parts.front().native();
    const bool any_depth = pattern == "**";
    if (any_depth && parts.size() > 1) {
      match_glob(start, parts.subspan(1), found);
    }
    for (const fs::path& entry : folder_entries(start)) {
      const std::string name = entry.filename();
      if (::fnmatch(pattern.c_str(), name.c_str(), 0) != 0) {
        continue;
      }
      if (is_hidden(entry) && name.front() != pattern.front()) {
        if (parts.size() == 1 || (is_folder(entry) && may_be_hidden_data(entry))) {
          found.hidden.push_back(entry);
        }
        continue;
      }
      const bool descends = any_depth && is_folder(entry);
      if (!any_depth || descends || parts.size() == 1) {
        match_glob(entry, descends ? parts : parts.subspan(1), found);
      }
    }
  }
}

class FolderWalk {
 public:
  explicit FolderWalk(bool is_raw) : is_raw_(is_raw) {}

  /// Returns whether files that are named as data lie in or below it. Where such files lie there or
  /// above it, its plain text files are no data.
  bool add_folder(const fs::path& folder, bool has_data_above = false) {
    const fs::path real = real_path(folder);
    if (std::ranges::count(way_down_, real) > 0) {
      content_.left_out.push_back({folder, "which links to a folder above it"});
      return false;
    }
    require_no_log(real);
    ++folders_;
    const PathList entries = visible_entries(folder);
    if (add_checkpoint(entries)) {
      return true;
    }
    const auto is_data = [](const fs::path& path) {
      return is_named_as_data(path) && !is_folder(path);
    };
    bool has_data = std::ranges::any_of(entries, is_data);
    has_data_above = has_data_above || has_data;
    PathList files;
    const bool is_model = is_model_folder(entries);
    way_down_.push_back(real);
    for (const fs::path& entry : entries) {
      if (is_own_shard(entry) && !is_raw_) {
        content_.left_out.push_back({entry, "a shard with no index, as an unfinished save leaves"});
      } else if (regular_.contains(entry.native()) || !is_folder(entry)) {
        files.push_back(entry);
      } else if (is_model) {
        content_.left_out.push_back({entry, "a folder beside the weights of a model"});
      } else {
        has_data = add_folder(entry, has_data_above) || has_data;
      }
    }
    way_down_.pop_back();
    for (const fs::path& file : files) {
      add_file(file, is_raw_ || is_named_as_data(file) ||
                         (name_kind(file) == NameKind::plain && !has_data && !has_data_above));
    }
    return has_data;
  }

  void add_matches(Matches matches) {
    sort_distinct(matches.hidden);
    for (const fs::path& path : matches.hidden) {
      add_hidden(path);
    }
    PathList files;
    for (const fs::path& match : matches.paths) {
      if (is_folder(match)) {
        add_folder(match);
        continue;
      }
      if (files.empty() || files.back().parent_path() != match.parent_path()) {
        require_no_log(real_path(match.parent_path()));
      }
      add_file(files.emplace_back(match), true);
    }
    if (content_.files.empty()) {
      content_.files = std::move(files);  // Such as the index of a checkpoint.
    }
  }

  FolderContent finish() && {
    // A folder and a file in it may both match a glob.
    PathList& files = content_.files;
    sort_distinct(files);
    // A checkpoint comes with files of all kinds: its settings, its tokenizer.
    const bool is_checkpoint = std::ranges::all_of(files, [](const fs::path& file) {
      return name_kind(file) == NameKind::json ||
             lower_case_extension(file) == safetensors_extension;
    });
    const auto is_read = [&](const fs::path& path) {
      return std::ranges::binary_search(files, path);
    };
    for (FolderContent::LeftOut& other : std::exchange(content_.left_out, {})) {
      if (is_checkpoint && other.reason == unknown_name) {
        content_.extras.push_back(std::move(other.path));
      } else if (!is_read(other.path)) {
        content_.left_out.push_back(std::move(other));
      }
    }
    std::erase_if(content_.extras, is_read);
    sort_distinct(content_.extras);
    leave_out_links();
    require_no_twins();
    return std::move(content_);
  }

 private:
  void add_file(const fs::path& file, bool may_be_data) {
    const NameKind kind = name_kind(file);
    if (kind == NameKind::document) {
      content_.extras.push_back(file);
    } else if (may_be_data && kind != NameKind::json) {
      content_.files.push_back(file);
    } else {
      content_.left_out.push_back({file, unknown_name});
    }
  }

  void add_hidden(const fs::path& path) {
    if (may_be_hidden_data(path)) {
      content_.left_out.push_back({path, R"(whose name starts with "_" or ".")"});
    } else {
      content_.extras.push_back(path);
    }
  }

  PathList visible_entries(const fs::path& folder) {
    PathList visible;
    for (fs::path& entry : folder_entries(folder, &regular_)) {
      if (is_hidden(entry)) {
        add_hidden(entry);
      } else {
        visible.push_back(std::move(entry));
      }
    }
    return visible;
  }

  /// The one index of a folder stands for it.
  bool add_checkpoint(const PathList& entries) {
    const auto is_index = [](const fs::path& path) {
      return path.native().ends_with(safetensors_index_ending);
    };
    if (is_raw_ || std::ranges::count_if(entries, is_index) != 1) {
      return false;
    }
    for (const fs::path& entry : entries) {
      if (is_index(entry)) {
        content_.files.push_back(entry);
      } else if (is_named_as_data(entry) || is_folder(entry)) {
        content_.beside_index.push_back(entry);
      } else {
        content_.extras.push_back(entry);
      }
    }
    return true;
  }

  /// The files of such a table lie in partition folders, and with Iceberg under "data".
  void require_no_log(fs::path folder) {
    while (cleared_.insert(folder).second) {
      if (const std::string_view format = table_format_of(folder); !format.empty()) {
        throw Error(ErrorKind::data,
                    fmt::format("{} is {} table, and only its log tells which of its files count. "
                                "Read it with that format's library, and pass on the Arrow table "
                                "or save it as Parquet.",
                                folder.string(), format));
      }
      if (const std::string name = folder.filename();
          name == "data" || name.find('=') != std::string::npos) {
        folder = folder.parent_path();
      }
    }
  }

  /// A link such as "latest", to a file or its folder, would count that file twice. Links to files
  /// that lie elsewhere are data, even where they share one.
  void leave_out_links() {
    const auto is_regular = [this](const fs::path& file) {
      return regular_.contains(file.native());
    };
    if (folders_ == 1 && std::ranges::all_of(content_.files, is_regular)) {
      return;
    }
    const auto is_link = [&](const fs::path& path) {
      std::error_code reported_when_opened;
      return !is_regular(path) && fs::is_symlink(path, reported_when_opened);
    };
    std::map<fs::path, fs::path> real_folders;
    std::map<fs::path, std::vector<fs::path>> ways;  // To each real file.
    for (const fs::path& file : content_.files) {
      const auto [folder, is_new] = real_folders.try_emplace(file.parent_path());
      if (is_new) {
        folder->second = real_path(file.parent_path());
      }
      ways[is_link(file) ? real_path(file) : folder->second / file.filename()].push_back(file);
    }
    std::set<fs::path> repeats;
    for (const auto& [real, files] : ways) {
      const auto own = std::ranges::min_element(files, {}, [&](const fs::path& file) {
        return std::pair(is_link(file), is_link(file.parent_path()));
      });
      if (files.size() > 1 && !is_link(*own)) {
        repeats.insert(files.begin(), files.end());
        repeats.erase(*own);
      }
    }
    for (const fs::path& file : repeats) {
      content_.left_out.push_back({file, "which links to another of the files"});
    }
    std::erase_if(content_.files, [&](const fs::path& file) { return repeats.contains(file); });
  }

  void require_no_twins() const {
    std::map<fs::path, const fs::path*> seen;
    for (const fs::path& file : content_.files) {
      if (const auto [twin, is_new] = seen.try_emplace(without_compression(file), &file); !is_new) {
        throw Error(ErrorKind::data,
                    fmt::format("{} and {} seem to hold the same data, which would count twice. "
                                "Move one away, or name the files to read.",
                                twin->second->string(), file.string()));
      }
    }
  }

  bool is_raw_;
  FolderContent content_;
  PathSet regular_;
  std::size_t folders_ = 0;  ///< That have been listed.
  PathList way_down_;
  std::set<fs::path> cleared_;  ///< The folders that are known to keep no log.
};

}  // namespace

bool has_wildcard(const std::string& name) {
  return name.find_first_of("*?[") != std::string::npos;
}

FolderContent walk_folder(const fs::path& folder, bool is_raw) {
  FolderWalk walk(is_raw);
  walk.add_folder(folder);
  return std::move(walk).finish();
}

FolderContent walk_glob(const fs::path& pattern, bool is_raw) {
  Matches matches;
  match_glob({}, PathList(pattern.begin(), pattern.end()), matches);
  FolderWalk walk(is_raw);
  walk.add_matches(std::move(matches));
  return std::move(walk).finish();
}

}  // namespace gpuferry::detail
