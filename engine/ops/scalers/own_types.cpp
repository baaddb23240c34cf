#include "engine/ops/scalers/own_types.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "engine/exec/job_executor.hpp"
#include "engine/io/table/dataset_source.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

using ColumnsByType = std::map<DType, std::vector<std::size_t>>;

/// The input's columns under int64, uint64 and, for all the others, float64. Empty unless its
/// common type can round, and it can be read again.
ColumnsByType columns_by_type(const JobInput& input) {
  ColumnsByType columns;
  if (!input.dataset || input.info.dtype != DType::float64 ||
      input.dataset->rows() == unknown_length) {
    return columns;
  }
  const std::vector<Field> fields = input.dataset->fields();
  for (std::size_t column = 0; column < input.fields.size(); ++column) {
    const DType own = *fields[input.fields[column]].dtype;
    columns[own == DType::int64 || own == DType::uint64 ? own : DType::float64].push_back(column);
  }
  return columns.size() > 1 ? columns : ColumnsByType();
}

void read_only(Job& job, std::span<const std::size_t> fields) {
  JobInput& input = job.input();
  input.read_from(read_fields(*input.dataset, fields, JobExecutor(job).memory()));
  input.info.column_names = info_of(*input.dataset, fields).column_names;
}

/// Nothing if the integers turn out to fit float64.
std::optional<FitStats> learn_by_type(Job& job, const ColumnsByType& groups, const Learn& learn) {
  const JobInput& input = job.input();
  const std::size_t width = input.fields.size();
  std::vector<Moments> states(width);
  std::vector<DType> dtypes(width);
  std::vector<Quantiles> quantiles;
  bool is_needed = false;
  for (const auto& [dtype, columns] : groups) {  // The integers come first.
    if (dtype == DType::float64 && !is_needed) {
      break;
    }
    std::vector<std::size_t> fields;
    for (const std::size_t column : columns) {
      fields.push_back(input.fields[column]);
    }
    read_only(job, fields);
    job.report().expect_another_pass();
    const FitStats part = learn();
    is_needed = is_needed || has_long_values(part.stats);
    quantiles.resize(part.quantiles.empty() ? 0 : width);
    for (std::size_t index = 0; index < columns.size(); ++index) {
      states[columns[index]] = part.stats.columns[index];
      dtypes[columns[index]] = dtype;
      if (!quantiles.empty()) {
        quantiles[columns[index]] = part.quantiles[index];
      }
    }
  }
  read_only(job, input.fields);
  job.report().expect_bytes(input.bytes());
  FitStats all{stats_of(input.info, Per::column, std::move(states)), std::move(quantiles)};
  all.stats.column_dtypes = std::move(dtypes);
  return is_needed ? std::optional(std::move(all)) : std::nullopt;
}

bool is_long(const Moments& state) { return state.count > 0 && magnitude_of(state) >= 0x1p53; }

template <class Integer>
void centre_cell(std::byte* cell, const ColumnMap& map) {
  Integer value = 0;
  std::memcpy(&value, cell, sizeof value);
  const double distance = centred(value, map);
  std::memcpy(cell, &distance, sizeof distance);
}

}  // namespace

bool has_long_values(const StatsState& stats) {
  return std::ranges::any_of(stats.columns, is_long);
}

FitStats learn_in_own_types(Job& job, Per per, const Learn& first, const Learn& again) {
  if (per != Per::column || !job.input().dataset) {
    return first();
  }
  FitStats fit_stats;
  try {
    fit_stats = first();
  } catch (const Error& error) {
    // A reader refuses to round an integer. If none would, the fault is another, and stands.
    const ColumnsByType groups =
        error.kind() == ErrorKind::data ? columns_by_type(job.input()) : ColumnsByType();
    if (std::optional<FitStats> exact =
            groups.empty() ? std::nullopt : learn_by_type(job, groups, again)) {
      return *std::move(exact);
    }
    throw;
  }
  // Long integers that happen not to round would still be taken for floats with rounding noise.
  const ColumnsByType groups =
      has_long_values(fit_stats.stats) ? columns_by_type(job.input()) : ColumnsByType();
  for (const auto& [dtype, columns] : groups) {
    for (const std::size_t column : columns) {
      if (dtype != DType::float64 && is_long(fit_stats.stats.columns[column])) {
        fit_stats.stats.column_dtypes.resize(fit_stats.stats.columns.size(), DType::float64);
        fit_stats.stats.column_dtypes[column] = dtype;
      }
    }
  }
  return fit_stats;
}

void centre_integers_on_host(Job& job, std::span<ColumnMap> maps) {
  JobInput& input = job.input();
  Record record{.bytes = input.fields.size() * sizeof(double)};
  std::vector<std::pair<Cell, ColumnMap>> integers;
  for (const auto& [dtype, columns] : columns_by_type(input)) {
    for (const std::size_t column : columns) {
      const bool centres = dtype != DType::float64 && maps[column].prescale == 1;
      record.cells.push_back(
          {input.fields[column], centres ? dtype : DType::float64, column * sizeof(double)});
      if (centres) {
        integers.emplace_back(record.cells.back(), maps[column]);
        maps[column].centre = {};
      }
    }
  }
  if (integers.empty()) {
    return;
  }
  std::ranges::sort(record.cells, {}, &Cell::offset);
  const auto centre = [integers](std::byte* row) {
    for (const auto& [cell, map] : integers) {
      (cell.dtype == DType::int64 ? centre_cell<std::int64_t>
                                  : centre_cell<std::uint64_t>)(row + cell.offset, map);
    }
  };
  const auto records = input.dataset->read(record, std::nullopt, JobExecutor(job).memory());
  input.read_from(records_as(amended_records(records, record.bytes, centre),
                             {DType::float64, input.info.shape}, input.name));
}

}  // namespace gpuferry::detail
