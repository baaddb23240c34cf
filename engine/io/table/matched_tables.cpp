#include "engine/io/table/matched_tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "engine/core/compose.hpp"
#include "engine/io/table/dataset_source.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

constexpr std::size_t absent_field = std::numeric_limits<std::size_t>::max();

void require_comparable(const Dataset& first, const Dataset& other) {
  if (first.has_names() != other.has_names()) {
    const auto [named, bare] =
        first.has_names() ? std::pair(&first, &other) : std::pair(&other, &first);
    throw Error(ErrorKind::data,
                compose("{} has a header and {} has none, so their columns cannot be matched. "
                        "Give each a header, or settle it with {} or {}.",
                        named->name(), bare->name(), flag("TextOptions::header"),
                        flag("TextOptions::header", false)));
  }
  if (!first.has_names() && first.fields().size() != other.fields().size()) {
    throw Error(
        ErrorKind::data,
        fmt::format("{} has {} columns and {} has {}, and there are no names to match them "
                    "by. Give each a header.",
                    first.name(), first.fields().size(), other.name(), other.fields().size()));
  }
}

}  // namespace

MatchedTables::MatchedTables(std::vector<std::shared_ptr<Dataset>> tables)
    : tables_(std::move(tables)) {
  // Columns of one name match in their order.
  std::map<std::pair<std::string, int>, std::size_t> known;
  std::vector<Field> previous;
  for (const auto& table : tables_) {
    require_comparable(*tables_.front(), *table);
    std::vector<Field> fields = table->fields();
    if (!places_.empty() && std::ranges::equal(fields, previous, {}, &Field::name, &Field::name)) {
      places_.push_back(places_.back());
      continue;
    }
    previous = std::move(fields);
    std::map<std::string, int> repeats;
    std::vector<std::size_t>& places = places_.emplace_back(names_.size(), absent_field);
    std::size_t place = 0;
    for (const Field& field : previous) {
      const auto [entry, is_new] =
          known.try_emplace({field.name, repeats[field.name]++}, names_.size());
      if (is_new) {
        names_.push_back(field.name);
        places.emplace_back();
      }
      places[entry->second] = place++;
    }
  }
}

std::vector<Field> MatchedTables::fields() const {
  std::vector<Field> all;
  all.reserve(names_.size());
  for (const std::string& name : names_) {
    all.emplace_back().name = name;
  }
  bool has_rows = false;
  for (const auto& table : tables_) {
    has_rows = has_rows || table->may_have_rows();
  }
  std::vector<bool> has_numbers(all.size());
  std::vector<bool> has_text(all.size());
  for (std::size_t table = 0; table < size(); ++table) {
    // A table without rows can only guess at its types.
    if (has_rows && !tables_[table]->may_have_rows()) {
      continue;
    }
    const std::vector<Field> own = tables_[table]->fields();
    for (std::size_t field = 0; field < places_[table].size(); ++field) {
      const std::size_t place = places_[table][field];
      if (place == absent_field) {
        continue;
      }
      all[field].is_partition_key = all[field].is_partition_key || own[place].is_partition_key;
      if (all[field].note.empty()) {
        all[field].note = own[place].note;
      }
      if (!own[place].dtype) {
        has_text[field] = true;
      } else {
        has_numbers[field] = has_numbers[field] || !own[place].is_blank;
        all[field].needs_spelling = all[field].needs_spelling || own[place].needs_spelling;
        all[field].only_if_chosen = all[field].only_if_chosen || own[place].only_if_chosen;
        all[field].list = own[place].list;
        all[field].dtype =
            common_dtype(all[field].dtype.value_or(DType::boolean), *own[place].dtype);
        all[field].stored_as_float = all[field].stored_as_float || own[place].stored_as_float;
      }
    }
  }
  for (std::size_t field = 0; field < all.size(); ++field) {
    if (has_text[field] && (!has_numbers[field] || all[field].only_if_chosen)) {
      all[field].dtype.reset();
      all[field].only_if_chosen = false;
    }
  }
  return all;
}

std::vector<std::size_t> MatchedTables::fields_in(std::size_t table,
                                                  std::span<const std::size_t> fields) const {
  const std::vector<std::size_t>& places = places_[table];
  std::vector<std::size_t> own;
  for (const std::size_t field : fields) {
    if (field >= places.size() || places[field] == absent_field) {
      throw Error(ErrorKind::data,
                  compose("{} lacks the column \"{}\", which other files have. Add it, or "
                          "leave out that file or, with {}, that column.",
                          tables_[table]->name(), names_[field], option("columns")));
    }
    own.push_back(places[field]);
  }
  return own;
}

std::vector<std::size_t> MatchedTables::numeric_fields_in(
    std::size_t table, std::span<const std::size_t> fields) const {
  const std::vector<Field> all = tables_[table]->fields();
  std::vector<std::size_t> own = fields_in(table, fields);
  for (const std::size_t field : own) {
    if (!all[field].dtype) {
      throw Error(ErrorKind::data,
                  compose("{}: the column \"{}\" is not numeric, as it is in other files. Mark "
                          "its text as missing with {}, or choose others with {}.",
                          tables_[table]->name(), all[field].name, option("TextOptions::na"),
                          option("columns")));
    }
  }
  return own;
}

}  // namespace gpuferry::detail
