#include <fmt/format.h>

#include <algorithm>

#include "engine/core/dtype_traits.hpp"
#include "engine/exec/access.hpp"
#include "engine/exec/call.hpp"
#include "engine/exec/job_executor.hpp"
#include "engine/exec/matrices.hpp"
#include "engine/exec/pass/pass.hpp"
#include "engine/exec/prepare_input.hpp"
#include "engine/exec/table_survey.hpp"
#include "engine/io/table/dataset_source.hpp"
#include "engine/ops/parts/key_states.hpp"
#include "engine/ops/scalers/column_match.hpp"
#include "engine/ops/scalers/key_count.hpp"
#include "engine/ops/scalers/stats_job.hpp"
#include "gpuferry/split_fit.hpp"

namespace gpuferry {
namespace detail {
namespace {

/// From now on the job reads only the columns at these positions, in this type.
void read_columns_as(Job& job, std::span<const std::size_t> columns, DType dtype) {
  JobInput& input = job.input();
  const std::vector<Field> all = input.dataset ? input.dataset->fields() : std::vector<Field>();
  std::vector<std::size_t> fields;
  for (const std::size_t column : columns) {
    if (column >= input.fields.size() ||
        common_dtype(*all[input.fields[column]].dtype, dtype) != dtype) {
      throw Error(ErrorKind::data, input.prefix() +
                                       "the part has other columns than the whole. Give all parts "
                                       "the same columns and types.");
    }
    fields.push_back(input.fields[column]);
  }
  const TableRead read{.record = record_of(fields, dtype), .memory = JobExecutor(job).memory()};
  ArrayInfo info = info_of(*input.dataset, fields);
  info.dtype = dtype;
  input.read_from(records_as(input.dataset->read(read.record, std::nullopt, read.memory),
                             std::move(info), input.dataset->name()));
  attach_decoder(job, input, input.dataset, input.scanned.get(), read);
  if (input.scanned) {
    job.report().record_path(Path::two_pass);
  }
}

std::vector<std::uint64_t> count_part(Job& job, const KeyQuery& query) {
  const Census& census = query.census;
  require_arithmetic(job.input().info.dtype, job.input().prefix());
  std::ignore = choose_columns_to_fit(job, query.columns, false);
  const JobInput& origin = job.input();
  if (!query.positions.empty()) {
    read_columns_as(job, query.positions, query.dtype);
  }
  if (!origin.knows_length()) {
    spill_input(job);
  }
  if (origin.is_empty()) {
    return std::vector<std::uint64_t>(census.counters());
  }
  const Matrix table = matrix_for(origin.info, query.per, false);
  const Block whole =
      block_of(origin.info.dtype, table, {0, table.rows, 0, table.columns}, query.per);
  if (whole.dtype != query.dtype || whole.columns + 1 != std::ssize(census.starts)) {
    throw Error(ErrorKind::data,
                fmt::format("{}the part has {} columns of {}, and the whole has {} of {}. Give all "
                            "parts the same columns and type.",
                            origin.prefix(), whole.columns, name_of(whole.dtype),
                            census.starts.size() - 1, name_of(query.dtype)));
  }
  const std::size_t size = census.counters();
  const std::size_t windows = census.windows.size();
  const auto bins = static_cast<std::size_t>(census.bins);
  const std::size_t room = std::min(job.device().budget->limit(), whole.bytes()) / 8;
  const std::size_t copies = counter_copies(job, whole, bins, room / std::max(windows, 1UL));
  std::vector<std::uint64_t> counters(size * copies);
  KeyCounter counter(*job.device().device, query.dtype, table, query.per,
                     round_up(windows * window_bytes(bins, copies), cache_line));
  counter.set_census(census, counters);
  run_pass(job, {.name = "quantile pass", .input = origin, .matrix = table, .op = &counter});
  census.merge(counters, std::span(counters).subspan(size));
  counters.resize(size);
  counters.shrink_to_fit();
  return counters;
}

struct CountCall {
  static constexpr const char* name = "count keys";
  KeyQuery query;

  static void describe(JobRequest& request) { StatsCall::describe(request); }
  [[nodiscard]] KeyCounts run(Job& job) const { return {query.census, count_part(job, query)}; }
};

}  // namespace
}  // namespace detail

SplitFit::Bytes SplitFit::count(Engine& engine, std::span<const std::byte> query, const Input& part,
                                const CallOptions& call) {
  using namespace detail;
  return message_bytes(run_now<KeyCounts>(
      Access::runtime(engine), CountCall{read_message<KeyQuery>(query)}, part, nullptr, call));
}

SplitFit::Bytes SplitFit::merge(std::span<const std::byte> counts,
                                std::span<const std::byte> others) {
  using namespace detail;
  auto sum = read_message<KeyCounts>(counts);
  const auto added = read_message<KeyCounts>(others);
  require_same_census(sum.census, added.census);
  sum.census.merge(sum.counters, added.counters);
  return message_bytes(sum);
}

}  // namespace gpuferry
