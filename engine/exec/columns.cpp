#include "engine/exec/columns.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/exec/job_executor.hpp"
#include "engine/exec/prepare_input.hpp"
#include "engine/exec/table_survey.hpp"
#include "engine/io/array/column_picker.hpp"
#include "engine/io/array/host_view_io.hpp"
#include "engine/io/table/dataset_source.hpp"
#include "engine/io/table/table_sink.hpp"
#include "engine/trace/nvtx.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

std::size_t count_distinct(std::vector<std::size_t> columns) {
  std::ranges::sort(columns);
  return columns.size() - std::ranges::unique(columns).size();
}

void choose_from_dataset(Job& job, std::span<const std::string> columns, bool reads_once) {
  const TraceRange range("survey");
  job.await_caller();
  JobInput& input = job.input();
  const std::shared_ptr<Dataset> dataset = input.dataset;
  std::vector<std::size_t> fields = choose_fields(*dataset, columns);
  const auto* table = dynamic_cast<const TableSink*>(job.operands().out_sink.get());
  const bool to_table = table != nullptr;
  if (to_table && count_distinct(fields) < fields.size()) {
    throw Error(ErrorKind::argument, "a column is chosen twice, and a table holds each once.");
  }
  input.leaves_columns =
      job.operands().out_sink && count_distinct(fields) < dataset->fields().size();
  const bool carries = to_table && input.leaves_columns;
  // A user's step may ask for all of the budget as scratch, and only one GPU would have the
  // records.
  const bool may_keep = job.device().is_gpu() && !job.devices().has_user_step() &&
                        !job.devices().names_several_gpus();
  std::optional<csv::ScannedText> scanned =
      survey_table(job, dataset,
                   {.fields = carries && table->keeps_types() ? typed_fields(*dataset) : fields,
                    .reads_once = reads_once && !carries,
                    .is_chosen = !columns.empty()},
                   may_keep ? record_of(*dataset, fields) : Record());
  if (columns.empty() && dataset->dialect()) {
    fields = choose_fields(*dataset, {});  // The survey may have found a column to hold codes.
    input.leaves_columns = fields.size() < dataset->fields().size();
  }
  if (carries && dataset->rows() == unknown_length) {
    throw Error(ErrorKind::argument,
                fmt::format("{}this stream can be read only once, so its other columns cannot be "
                            "passed through. Give a table or a file, or write an npy file.",
                            input.prefix()));
  }
  ArrayInfo info = info_of(*dataset, fields);
  const std::size_t memory = JobExecutor(job).memory();
  input.read_from(read_fields(*dataset, fields, memory));
  if (scanned) {
    parse_text_on_gpu(job, input, *dataset, *scanned, record_of(*dataset, fields), {}, memory);
    job.report().record_path(input.encoded && input.encoded->keeps_blocks() ? Path::decoded
                                                                            : Path::two_pass);
  } else if (job.device().is_gpu()) {
    decode_pages_on_gpu(job, input, *dataset, record_of(*dataset, fields), {}, 1);
  }
  info.layout = input.info.layout;
  if (to_table || !columns.empty()) {
    info.skipped_columns.clear();
  }
  input.info = std::move(info);
  input.fields = fields;
}

/// float64 could round a 64-bit integer, so a copy into text takes its bytes as they are.
void keep_integers_exact(Job& job) {
  JobInput& input = job.input();
  const std::vector<Field> all = input.dataset->fields();
  std::vector<DType> dtypes;
  dtypes.reserve(input.fields.size());
  for (const std::size_t field : input.fields) {
    dtypes.push_back(size_of(*all[field].dtype) == 8 ? *all[field].dtype : input.info.dtype);
  }
  if (std::ranges::count(dtypes, input.info.dtype) < std::ssize(dtypes)) {
    input.read_from(read_fields_as(*input.dataset, input.fields,
                                   info_of(*input.dataset, input.fields), dtypes,
                                   JobExecutor(job).memory()));
    input.column_dtypes = std::move(dtypes);
  }
}

void choose_from_array(Job& job, std::span<const std::string> columns) {
  JobInput& input = job.input();
  const Shape shape = input.info.shape;
  const auto count = static_cast<std::size_t>(shape.size() < 2 ? 1 : shape.back());
  std::vector<std::string> names = input.info.column_names;
  std::vector<std::int64_t> chosen;
  std::vector<std::string> chosen_names;
  bool keeps_all = columns.size() == count;
  const std::vector<std::size_t> found = find_columns(names, count, columns, input.prefix());
  for (const std::size_t index : found) {
    keeps_all = keeps_all && index == chosen.size();
    chosen.push_back(static_cast<std::int64_t>(index));
    chosen_names.push_back(index < names.size() ? names[index] : std::to_string(index));
  }
  if (keeps_all) {
    return;
  }
  if (shape.size() < 2 || job.operands().is_in_place) {
    throw Error(ErrorKind::argument,
                shape.size() < 2 ? "the input is one column, which can be chosen only once."
                                 : "columns cannot be chosen when the output is the input.");
  }
  input.leaves_columns = count_distinct(found) < count;
  if (input.gpu()) {
    input.info.shape.back() = std::ssize(chosen);
    input.info.layout = Layout::rows;
    input.gpu_columns = std::move(chosen);
  } else {
    if (input.serial) {
      spill_input(job);
    }
    job.await_caller();  // No pass will know that the elements come from the caller's memory.
    const Layout layout = input.info.layout;
    input.read_from(pick_columns(
        input.memory ? host_view_source(input.memory->host_view(), layout) : input.indexed,
        std::move(chosen)));
  }
  input.info.column_names = std::move(chosen_names);
}

}  // namespace

void choose_columns(Job& job, std::span<const std::string> columns, bool reads_once,
                    bool is_chosen) {
  if (job.input().dataset) {
    choose_from_dataset(job, columns, reads_once);
  } else if (!columns.empty()) {
    choose_from_array(job, columns);
  }
  if (columns.empty() && job.input().given) {
    job.input().record_text_columns(!is_chosen);
  }
}

void choose_columns_to_copy(Job& job, std::span<const std::string> columns, bool reads_once) {
  JobInput& input = job.input();
  const auto* table = dynamic_cast<const TableSink*>(job.operands().out_sink.get());
  const bool keeps_types = input.dataset && table != nullptr && table->keeps_types();
  choose_columns(job, columns, reads_once && !(keeps_types && input.dataset->dialect()));
  if (!input.dataset || table == nullptr || !input.knows_length()) {
    return;
  }
  if (!keeps_types) {
    keep_integers_exact(job);
    return;
  }
  const std::vector<Field> all = input.dataset->fields();
  std::vector<std::size_t> fields = input.fields;
  const auto widest = std::ranges::max(fields, {}, [&](std::size_t it) { return all[it].dtype; });
  const auto passes = [&](std::size_t it) {
    return all[it].dtype != all[widest].dtype && !all[it].needs_spelling;
  };
  if (std::erase_if(fields, passes) > 0) {
    const std::vector<std::string> names = info_of(*input.dataset, fields).column_names;
    input.read_from(read_fields(*input.dataset, fields, JobExecutor(job).memory()));
    input.info.column_names = names;
    input.fields = std::move(fields);
  }
}

}  // namespace gpuferry::detail
