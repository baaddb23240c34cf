#include "engine/ops/batches/batch_input.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "engine/core/dtype_traits.hpp"
#include "engine/exec/job_executor.hpp"
#include "engine/exec/narrow_input.hpp"
#include "engine/exec/pass/pass_plan.hpp"
#include "engine/exec/prepare_input.hpp"
#include "engine/io/table/dataset_source.hpp"
#include "engine/ops/scalers/column_match.hpp"
#include "engine/pipeline/ring_writer.hpp"
#include "engine/trace/nvtx.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {

RowPart part_of_row(const Shape& shape, const Strides& strides, DType dtype,
                    std::span<const std::int64_t> columns) {
  Shape one_row = shape;
  one_row.front() = 1;
  if (columns.empty() && is_dense(one_row, strides, dtype, Layout::rows)) {
    return {size_of(dtype), element_count(one_row)};
  }
  const Strides steps = strides.empty() ? dense_strides(one_row, dtype) : strides;
  std::vector<std::int64_t> offsets{0};
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    const bool is_chosen = axis + 1 == shape.size() && !columns.empty();
    const std::int64_t extent = is_chosen ? std::ssize(columns) : shape[axis];
    for (const std::int64_t outer : std::exchange(offsets, {})) {
      for (std::int64_t index = 0; index < extent; ++index) {
        const std::int64_t stored = is_chosen ? columns[static_cast<std::size_t>(index)] : index;
        offsets.push_back(outer + (stored * steps[axis]));
      }
    }
  }
  const auto has_gap = [size = static_cast<std::int64_t>(size_of(dtype))](
                           std::int64_t one, std::int64_t next) { return next != one + size; };
  if (std::ranges::adjacent_find(offsets, has_gap) == offsets.end()) {
    return {size_of(dtype), std::ssize(offsets), offsets.front()};
  }
  return {size_of(dtype), std::ssize(offsets), 0, std::move(offsets)};
}

std::vector<std::string> columns_of(const BatchArray& array, const JobInput& job_input) {
  return array.columns.empty() && array.scaler ? columns_to_scale(job_input, fit_of(*array.scaler))
                                               : array.columns;
}

ArraySpec make_array_spec(const BatchArray& array, ArrayInfo taken, RowPart part,
                          const JobInput& job_input) {
  ArraySpec spec{array.input, job_input.prefix(), std::move(taken), std::move(part)};
  spec.shape = spec.taken.shape;
  if (array.flat && spec.shape.size() > 1) {
    if (spec.shape.back() != 1) {
      throw Error(ErrorKind::argument,
                  fmt::format("{}a flat array takes one column, and this one has {}.", spec.prefix,
                              spec.shape.back()));
    }
    spec.shape.pop_back();
  }
  if (array.scaler) {
    require_arithmetic(spec.taken.dtype, spec.prefix);
    spec.scaling =
        scaling_for(*array.scaler, spec.taken,
                    fitted_places(job_input, fit_of(*array.scaler), array.columns), spec.prefix);
  }
  spec.dtype = array.dtype.value_or(spec.scaling ? spec.scaling->dtype : spec.taken.dtype);
  if (spec.scaling && !is_float(spec.dtype)) {
    throw Error(ErrorKind::argument,
                fmt::format("scaled values need a float type, and dtype asks for {}.",
                            name_of(spec.dtype)));
  }
  require_convertible(spec.taken.dtype, spec.dtype, spec.prefix);
  return spec;
}

namespace {

using ArrayIndices = std::vector<std::size_t>;

ArrayInfo bytes_of_rows(std::int64_t rows, std::size_t row_bytes) {
  return {.dtype = DType::uint8, .shape = {rows, static_cast<std::int64_t>(row_bytes)}};
}

/// Each array's cells lie side by side in its type. The widest types come first, so none needs
/// padding.
Record lay_out_record(const Dataset& dataset, const std::map<std::size_t, ArrayIndices>& fields,
                      std::map<std::size_t, RowPart>& parts) {
  Record record;
  std::size_t widest = 1;
  for (std::size_t size = sizeof(double); size > 0; size /= 2) {
    for (const auto& [array, chosen] : fields) {
      const DType dtype = info_of(dataset, chosen).dtype;
      if (size_of(dtype) != size) {
        continue;
      }
      widest = std::max(widest, size);
      parts[array] = {size, std::ssize(chosen), static_cast<std::int64_t>(record.bytes)};
      for (const std::size_t field : chosen) {
        record.cells.push_back({field, dtype, record.bytes});
        record.bytes += size;
      }
    }
  }
  record.bytes = round_up(record.bytes, widest);
  return record;
}

bool takes_numeric_columns(const BatchArray& array) {
  return array.columns.empty() && (!array.scaler || array.scaler->names().empty());
}

BatchInput input_from_table(Job& job, const ArrayIndices& own, std::span<const BatchArray> arrays,
                            std::span<ArraySpec> array_specs) {
  const TraceRange range("survey");
  JobInput& job_input = job.input();
  Dataset& dataset = *job_input.dataset;
  std::map<std::size_t, ArrayIndices> fields;
  Demand demand;
  for (const std::size_t array : own) {
    fields[array] = choose_fields(dataset, columns_of(arrays[array], job_input));
    demand.fields.insert(demand.fields.end(), fields[array].begin(), fields[array].end());
  }
  std::ranges::sort(demand.fields);
  demand.fields.erase(std::ranges::unique(demand.fields).begin(), demand.fields.end());
  JobExecutor executor(job);
  std::optional<csv::ScannedText> scanned = survey_for_loader(job, job_input.dataset, demand);
  for (const std::size_t array : own) {
    if (takes_numeric_columns(arrays[array])) {
      // The survey may have found a column to hold codes.
      fields[array] = choose_fields(dataset, columns_of(arrays[array], job_input));
    }
  }

  std::map<std::size_t, RowPart> parts;
  const Record record = lay_out_record(dataset, fields, parts);
  for (const std::size_t array : own) {
    array_specs[array] = make_array_spec(arrays[array], info_of(dataset, fields[array]),
                                         std::move(parts[array]), job_input);
  }
  if (std::ranges::none_of(own, [&](std::size_t array) { return arrays[array].columns.empty(); })) {
    job_input.info.skipped_columns.clear();
  }
  if (std::ranges::any_of(
          own, [&](std::size_t array) { return takes_numeric_columns(arrays[array]); })) {
    job_input.record_text_columns(true);
  }
  job_input.info.column_names.clear();
  if (dataset.rows() == unknown_length) {
    job_input.read_from(records_as(dataset.read(record, std::nullopt, executor.memory()),
                                   bytes_of_rows(unknown_length, record.bytes), job_input.name));
    spill_input(job);
    return {.job_input = job_input, .row_bytes = record.bytes};
  }
  job_input.info.shape.front() = dataset.rows();
  const Cell& cell = record.cells.front();
  const bool is_in_memory = dataset.read_columns({&cell.field, 1}, cell.dtype) != nullptr;
  return {.job_input = job_input,
          .row_bytes = record.bytes,
          .record = record,
          .block_starts = is_in_memory ? std::vector<std::int64_t>() : dataset.block_starts(),
          .scanned = std::move(scanned)};
}

ArraySpec spec_from_array(const BatchInput& input, const Strides& strides,
                          const BatchArray& array) {
  const JobInput& job_input = input.job_input;
  ArrayInfo info = job_input.info;
  info.dtype = input.narrowed_to.value_or(info.dtype);
  const bool has_axis = info.shape.size() > 1;
  const std::int64_t width = has_axis ? info.shape.back() : 1;
  const bool has_names = !info.column_names.empty();
  std::vector<std::int64_t> chosen;
  std::vector<std::string> names;
  for (const std::size_t index : find_columns(info.column_names, static_cast<std::size_t>(width),
                                              columns_of(array, job_input), job_input.prefix())) {
    chosen.push_back(static_cast<std::int64_t>(index));
    names.push_back(index < info.column_names.size() ? info.column_names[index]
                                                     : std::to_string(index));
  }
  if (!has_axis && chosen.size() > 1) {
    throw Error(ErrorKind::argument, "the input is one column, which can be chosen only once.");
  }
  ArrayInfo taken = info;
  if (has_axis && !chosen.empty()) {
    taken.shape.back() = std::ssize(chosen);
    taken.column_names = has_names ? names : std::vector<std::string>();
  }
  ArraySpec spec = make_array_spec(array, std::move(taken),
                                   part_of_row(info.shape, strides, info.dtype, chosen), job_input);
  if (!chosen.empty()) {
    spec.taken.column_names = std::move(names);  // So that an error names the input's column.
  }
  return spec;
}

// A value in a column that no array takes need not fit. Pinned rows need no work of the host at
// all.
std::optional<DType> narrower_type(Job& job, const ArrayIndices& own,
                                   std::span<const BatchArray> arrays) {
  const std::optional<DType> to = arrays[own.front()].dtype;
  const auto only_converts = [&](std::size_t array) {
    return arrays[array].dtype == to && !arrays[array].scaler && arrays[array].columns.empty();
  };
  const bool narrows = to && std::ranges::all_of(own, only_converts) &&
                       !gpu_can_reach(job.input().memory) &&
                       shrinks_as(job.input(), *to, job.device());
  return narrows ? to : std::nullopt;
}

BatchInput input_from_array(Job& job, const ArrayIndices& own, std::span<const BatchArray> arrays,
                            std::span<ArraySpec> array_specs) {
  JobInput& job_input = job.input();
  if (job_input.info.shape.empty() || row_bytes_of(job_input.info) == 0) {
    throw Error(ErrorKind::argument,
                fmt::format("{}an input of shape {} has no rows of values to cut into batches.",
                            job_input.prefix(), to_string(job_input.info.shape)));
  }
  if (job_input.serial) {
    spill_input(job);
  }
  job_input.read_as(Layout::rows);
  BatchInput batch_input{.job_input = job_input,
                         .row_bytes = row_bytes_of(job_input.info),
                         .narrowed_to = narrower_type(job, own, arrays)};
  Strides strides;
  if (job_input.gpu() || is_resident(job_input, job.device())) {
    strides = job_input.memory->device_view(Layout::rows).strides;
    batch_input.resident = {.data = job_input.memory->data(),
                            .stride = strides.front(),
                            .bounds = span_of(job_input.memory->host_view(), "input")};
  }
  for (const std::size_t array : own) {
    array_specs[array] = spec_from_array(batch_input, strides, arrays[array]);
  }
  return batch_input;
}

}  // namespace

JobInput BatchInput::read_records(Job& job, const EpochOrder& epoch_order, std::size_t memory,
                                  std::size_t inputs) const {
  std::optional<std::vector<RowRange>> ranges;
  if (!epoch_order.order.is_stored_order() || epoch_order.read.count != rows()) {
    ranges = epoch_order.order.ranges_of(epoch_order.read);
  }
  JobInput input(records_as(job_input.dataset->read(*record, ranges, memory),
                            bytes_of_rows(epoch_order.read.count, row_bytes), job_input.name));
  if (scanned) {
    parse_text_on_gpu(job, input, *job_input.dataset, *scanned, *record, ranges, memory);
  } else if (job.device().is_gpu()) {
    // Half is left to the windows and groups.
    decode_pages_on_gpu(job, input, *job_input.dataset, *record, ranges, 2 * inputs);
  }
  return input;
}

BatchInput make_batch_input(Job& job, std::size_t input, std::span<const BatchArray> arrays,
                            std::span<ArraySpec> array_specs) {
  ArrayIndices own;
  for (std::size_t array = 0; array < arrays.size(); ++array) {
    if (arrays[array].input == input) {
      own.push_back(array);
    }
  }
  if (own.empty()) {
    throw Error(ErrorKind::argument,
                fmt::format("no array comes from input {}. Add one, or leave it out.", input));
  }
  return job.input().dataset ? input_from_table(job, own, arrays, array_specs)
                             : input_from_array(job, own, arrays, array_specs);
}

}  // namespace gpuferry::detail
