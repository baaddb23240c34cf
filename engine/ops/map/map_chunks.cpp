#include "engine/ops/map/map_chunks.hpp"

#include <fmt/format.h>

#include "engine/exec/columns.hpp"
#include "engine/exec/matrices.hpp"
#include "engine/exec/pass/pass.hpp"
#include "engine/exec/prepare_input.hpp"
#include "engine/ops/map/user_op.hpp"
#include "engine/pipeline/ring_writer.hpp"
#include "engine/pipeline/tuning.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

/// A user's kernel may count with `int`, and a user's step may make temporaries of a chunk's size.
constexpr std::size_t user_gpu_chunk = 256 * mib;

/// Room for so many scratch arrays of a chunk's size is reserved with the pass's own memory. Calls
/// that each held some of the budget and waited for more would wait for one another.
constexpr std::size_t reserved_scratch_arrays = 4;

[[noreturn]] void throw_bad_map(const std::string& message) {
  throw Error(ErrorKind::argument, message);
}

void check_options(const char* call, const JobInput& input, const ChunkOptions& options) {
  if (input.info.shape.empty()) {
    throw_bad_map(fmt::format("{} needs rows, and the input has no dimensions.", call));
  }
  const auto row_bytes = static_cast<std::int64_t>(row_bytes_of(input.info));
  if (options.overlap < 0 || options.overlap > max_array_bytes / std::max(row_bytes, 1L)) {
    throw_bad_map(fmt::format("the overlap of {} rows is negative, or larger than any array.",
                              options.overlap));
  }
  if (options.chunk_rows && *options.chunk_rows <= options.overlap) {
    throw_bad_map(fmt::format("chunk_rows is {}, and must be more than the overlap of {}.",
                              *options.chunk_rows, options.overlap));
  }
}

ArrayInfo output_info(Job& job, const MapOptions& options) {
  const ArrayInfo& in = job.input().info;
  const std::optional<MemoryView>& memory = job.operands().out_memory;
  const Shape& model = memory && !memory->shape().empty() ? memory->shape() : in.shape;
  Shape shape = options.row_shape.value_or(Shape(model.begin() + 1, model.end()));
  shape.insert(shape.begin(), in.shape.front());

  ArrayInfo out{.dtype = output_dtype(job, options.dtype, in.dtype), .shape = shape};
  if (shape == in.shape) {
    out.column_names = in.column_names;
  }
  if (in.shape.front() != 0 && (row_bytes_of(in) == 0) != (row_bytes_of(out) == 0)) {
    throw_bad_map(
        fmt::format("map_chunks cannot turn the shape {} into {}: rows must have elements.",
                    to_string(in.shape), to_string(shape)));
  }
  return out;
}

Matrix output_matrix(const ArrayInfo& info) {
  Matrix matrix = row_matrix(info);
  if (info.layout == Layout::columns && !has_one_order(info.shape)) {
    matrix.layout = Layout::columns;
  }
  return matrix;
}

/// The pass over an input that is not empty. `target` is null if there is no output. Returns the
/// number of rows.
std::int64_t run_steps(Job& job, const Steps& steps, const ChunkOptions& options,
                       const JobOutput* target) {
  const JobInput& input = job.input();
  const Matrix matrix = row_matrix(input.info);
  ChunkFields form{.in_dtype = input.info.dtype,
                   .columns = matrix.columns,
                   .row_shape = std::span(input.info.shape).subspan(1)};
  Matrix out_matrix{};
  if (target != nullptr) {
    out_matrix = output_matrix(target->info());
    form.out_dtype = target->info().dtype;
    form.out_columns = out_matrix.columns;
    form.out_row_shape = std::span(target->info().shape).subspan(1);
  }
  std::int64_t overlap = options.overlap;
  if (matrix.knows_length()) {
    overlap = std::min(overlap, matrix.rows);
    const std::size_t bytes =
        std::max(input.bytes(), out_matrix.bytes(matrix.rows * form.out_columns));
    job.devices().expect_chunks(
        options.chunk_rows ? static_cast<std::size_t>(divide_up(matrix.rows, *options.chunk_rows))
                           : usual_chunks(job.runtime(), bytes));
  }
  DeviceState& device = job.device();
  UserOp op(job, device, steps, form, overlap,
            job.operands().is_in_place && is_resident(input, device));
  const PassSpec spec{.name = target != nullptr ? "map pass" : "for_each pass",
                      .input = input,
                      .matrix = matrix,
                      .op = &op,
                      .target = target,
                      .out_matrix = out_matrix,
                      .limits = {.rows = options.chunk_rows,
                                 .min_rows = overlap + 1,
                                 .whole_rows = true,
                                 .resident_bytes = device.is_gpu() ? user_gpu_chunk : tuning.chunk,
                                 .scratch_arrays = reserved_scratch_arrays}};
  const PassPlan plan = plan_pass(job, spec);
  const std::size_t limit = plan.is_shared ? job.team().device_limit() : device.budget->limit();
  op.limit_scratch(
      {.reserved = plan.memory.scratch_bytes, .most = limit - plan.memory.device_bytes});
  const std::int64_t rows = run_pass(job, spec, plan);
  job.report().record_pass_memory(plan.memory.device_bytes + op.scratch_peak());
  return rows;
}

}  // namespace

Array run_map_chunks(Job& job, const Steps& steps, const MapOptions& options) {
  choose_columns(job, options.columns, !output_needs_length(job));
  const JobInput& input = job.input();
  const ChunkOptions chunks{.overlap = options.overlap, .chunk_rows = options.chunk_rows};
  check_options(MapCall::name, input, chunks);
  if (!input.knows_length() && output_needs_length(job)) {
    spill_input(job);
  }
  read_input_as(job, Layout::rows);
  JobOutput target(job, output_info(job, options));
  target.prefer(Layout::rows);
  if (target.info().layout == Layout::columns && target.info().shape.size() > 2) {
    throw_bad_map("map_chunks can write to a sink in the column layout only with two dimensions.");
  }
  target.begin();
  if (input.is_empty()) {
    return target.commit(0);
  }
  return target.commit(run_steps(job, steps, chunks, &target));
}

std::int64_t run_for_each_chunk(Job& job, const Steps& steps, const ChunkOptions& options) {
  choose_columns(job, options.columns, true);
  check_options(ForEachCall::name, job.input(), options);
  read_input_as(job, Layout::rows);
  return job.input().is_empty() ? 0 : run_steps(job, steps, options, nullptr);
}

}  // namespace gpuferry::detail
