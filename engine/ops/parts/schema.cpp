#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "engine/exec/access.hpp"
#include "engine/exec/call.hpp"
#include "engine/exec/table_survey.hpp"
#include "engine/io/array/joined_array.hpp"
#include "engine/io/table/dataset_source.hpp"
#include "engine/io/table/joined_dataset.hpp"
#include "engine/io/table/outline.hpp"
#include "engine/ops/parts/message_bytes.hpp"
#include "engine/ops/parts/parts.hpp"

namespace gpuferry::detail {

struct SchemaState {
  static constexpr std::string_view kind = "a schema";

  /// Of the first part, and of each that shows something which those before it do not. Their
  /// number does not grow with that of the parts.
  std::vector<Outline> outlines{};
  bool is_uniform = true;
};

void members(auto& archive, Field& it) {
  archive(it.name, it.dtype, it.stored_as_float, it.list, it.is_blank, it.needs_spelling,
          it.only_if_chosen);
}
void members(auto& archive, ArrowType& it) {
  archive(it.format, it.name, it.metadata, it.flags, it.children, it.dictionary);
}
void members(auto& archive, Dialect& it) {
  archive(it.syntax.delimiter, it.syntax.has_quotes, it.syntax.escape, it.decimal, it.shows_decimal,
          it.line_end, it.missing, it.encoding, it.is_encoding_given, it.has_header, it.has_bom,
          it.quotes_names, it.quotes_text, it.header, it.columns);
}
void members(auto& archive, Outline& it) {
  archive(it.name, it.is_table, it.dtype, it.shape, it.has_rows, it.has_names, it.fields, it.types,
          it.index, it.dialect);
}
void members(auto& archive, SchemaState& it) { archive(it.outlines, it.is_uniform); }

namespace {

/// Some properties of an outline, as bytes that can be compared.
using Fact = std::string;

Shape without_rows(Shape shape) {
  if (!shape.empty()) {
    shape.front() = 0;
  }
  return shape;
}

Fact form_of(const Outline& it) {
  return to_msgpack(it.dtype, without_rows(it.shape), it.has_names, it.fields, it.types, it.index,
                    it.dialect.value_or(Dialect()).decimal);
}

/// Returns whether any was new.
bool add_facts(const Outline& it, std::set<Fact>& facts) {
  const std::size_t before = facts.size();
  std::vector<std::string> names;
  for (std::size_t field = 0; field < it.fields.size(); ++field) {
    names.push_back(it.fields[field].name);
    facts.insert(to_msgpack(it.has_rows, it.fields[field],
                            it.types.empty() ? ArrowType() : it.types[field]));
  }
  std::ranges::sort(names);
  facts.insert(
      to_msgpack(it.dtype, without_rows(it.shape), it.has_rows, it.has_names, names, it.index));
  if (it.dialect && it.dialect->shows_decimal) {
    facts.insert(to_msgpack(it.dialect->decimal));
  }
  return facts.size() > before;
}

std::vector<std::shared_ptr<Dataset>> stand_in_tables(
    const std::shared_ptr<const SchemaState>& state) {
  std::vector<std::shared_ptr<Dataset>> tables;
  for (const Outline& outline : state->outlines) {
    tables.push_back(stand_in_table({state, &outline}));
  }
  return tables;
}

void require_one_kind(const Outline& first, const std::string& name, bool is_table) {
  if (first.is_table != is_table) {
    throw Error(ErrorKind::data,
                fmt::format("{} is a table and {} is an array, so they cannot be joined. Name "
                            "files of one kind.",
                            is_table ? name : first.name, is_table ? first.name : name));
  }
}

void require_joinable(const std::shared_ptr<const SchemaState>& state) {
  std::vector<std::shared_ptr<Source>> arrays;
  for (const Outline& outline : state->outlines) {
    arrays.push_back(stand_in_array(outline.name, outline.dtype, outline.shape));
  }
  if (state->outlines.front().is_table) {
    std::ignore = joined_dataset(stand_in_tables(state), "");
  } else {
    std::ignore = joined_array(std::move(arrays), "");
  }
}

struct SurveyCall {
  static constexpr const char* name = "survey";
  const std::shared_ptr<Dataset>& table;
  std::span<const std::string> columns;

  static void describe(JobRequest& request) { request.to = Place::host; }
  [[nodiscard]] Outline run(Job& job) const {
    try {
      std::ignore = survey_table(job, table, {typed_fields(*table)});
    } catch (const Error& error) {
      if (columns.empty() || error.kind() != ErrorKind::data) {
        throw;
      }
      std::ignore = survey_table(job, table, {choose_fields(*table, columns)});
    }
    return outline_of(*table);
  }
};

}  // namespace

Schema Schema::of(Engine& engine, const std::shared_ptr<Source>& part,
                  std::span<const std::string> columns, const CallOptions& call) {
  auto state = std::make_shared<SchemaState>();
  if (const auto* table = dynamic_cast<const DatasetSource*>(part.get())) {
    // The job lends its threads and its device alone. A part with no numeric column could not be
    // its input.
    state->outlines.push_back(
        run_now<Outline>(Access::runtime(engine), SurveyCall{table->dataset(), columns},
                         stand_in_array("", DType::uint8, {0}), nullptr, call));
  } else {
    const ArrayInfo info = part->info();
    state->outlines.push_back({.name = part->name(),
                               .has_rows = info.shape.empty() || info.shape.front() != 0,
                               .dtype = info.dtype,
                               .shape = info.shape});
  }
  return Schema(std::move(state));
}

Schema Schema::merge(const Schema& other) const {
  const Outline& first = state_->outlines.front();
  const Outline& next = other.state_->outlines.front();
  require_one_kind(first, next.name, next.is_table);
  auto merged = std::make_shared<SchemaState>(*state_);
  merged->is_uniform = is_uniform() && other.is_uniform() && form_of(first) == form_of(next);
  std::set<Fact> facts;
  for (const Outline& outline : state_->outlines) {
    add_facts(outline, facts);
  }
  for (const Outline& outline : other.state_->outlines) {
    if (add_facts(outline, facts)) {
      merged->outlines.push_back(outline);
    }
  }
  if (!merged->is_uniform) {
    require_joinable(merged);
  }
  return Schema(std::move(merged));
}

bool Schema::is_uniform() const noexcept { return state_->is_uniform; }

void Schema::require_same_columns() const {
  const auto require_all_of = [](const Outline& one, const Outline& other) {
    std::set<std::string_view> names;
    for (const Field& field : other.fields) {
      names.insert(field.name);
    }
    for (const Field& field : one.fields) {
      if (!names.contains(field.name)) {
        throw Error(ErrorKind::data,
                    fmt::format("{} lacks the column \"{}\", which {} has. Add it, or leave out "
                                "one of the two.",
                                other.name, field.name, one.name));
      }
    }
  };
  const Outline* first = nullptr;
  for (const Outline& outline : state_->outlines) {
    if (outline.has_rows) {
      first = first == nullptr ? &outline : first;
      require_all_of(*first, outline);
      require_all_of(outline, *first);
    }
  }
}

bool Schema::has_rows() const noexcept {
  return std::ranges::any_of(state_->outlines, &Outline::has_rows);
}

Format Schema::format() const noexcept {
  const Outline& first = state_->outlines.front();
  if (!first.is_table) {
    return Format::npy;
  }
  return first.dialect ? Format::csv : Format::parquet;
}

std::shared_ptr<Source> Schema::conform(std::shared_ptr<Source> part) const {
  const auto* table = dynamic_cast<const DatasetSource*>(part.get());
  const std::string name = part->name();
  require_one_kind(state_->outlines.front(), name, table != nullptr);
  if (is_uniform() && format() != Format::csv) {
    return part;
  }
  if (table != nullptr) {
    std::vector<std::shared_ptr<Dataset>> tables = stand_in_tables(state_);
    tables.push_back(table->dataset());
    return std::make_shared<DatasetSource>(joined_dataset(tables, name));
  }
  std::vector<std::shared_ptr<Source>> arrays{std::move(part)};
  for (const Outline& outline : state_->outlines) {
    arrays.push_back(stand_in_array(outline.name, outline.dtype, without_rows(outline.shape)));
  }
  return joined_array(std::move(arrays), name);
}

std::vector<std::byte> Schema::to_bytes() const { return message_bytes(*state_); }

Schema Schema::from_bytes(std::span<const std::byte> bytes) {
  return Schema(std::make_shared<const SchemaState>(read_message<SchemaState>(bytes)));
}

}  // namespace gpuferry::detail
