#include "engine/exec/pass/pass_plan.hpp"

#include <fmt/format.h>

#include <bit>

#include "engine/codec/packed_decoder.hpp"
#include "engine/core/compose.hpp"
#include "engine/core/dtype_traits.hpp"
#include "engine/pipeline/ring_writer.hpp"
#include "engine/pipeline/tuning.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

constexpr std::size_t min_ring = 4 * kib;
constexpr std::size_t min_shrunk_chunk = 2 * kib;

/// Resident chunks are as large as may be, short of making a cancellation wait.
constexpr std::size_t resident_gpu_chunk = 16 * gib;
constexpr std::size_t resident_cpu_chunk = 128 * mib;

constexpr std::size_t max_packed_growth = 8;
constexpr std::size_t decoded_growth = 8;

bool crosses(Route route) { return route >= Route::straight; }

bool needs_no_staging(const MemoryView& memory) {
  const bool is_small = byte_count(memory.shape(), memory.dtype()) <= tuning.direct_copy;
  return memory.kind() == MemoryKind::pinned || (is_small && memory.kind() == MemoryKind::pageable);
}

/// `limit` and `host_limit` are a lane's.
bool has_room_to_decode(const EncodedSource& source, std::size_t limit, std::size_t host_limit) {
  const std::size_t slots = static_cast<std::size_t>(tuning.slots) * source.max_wire_bytes();
  return slots + source.memory_bytes() <= limit / budget_shares &&
         source.min_ring_bytes() <= host_limit / 2;
}

/// Through wire slots, each chunk sends all the blocks that it has rows of.
bool would_resend_blocks(const PassSpec& spec) {
  const BlockCounts blocks = spec.input.encoded->blocks();
  const auto count = static_cast<std::int64_t>(blocks.on_gpu + blocks.on_host);
  return spec.input.encoded->max_wire_bytes() != 0 && spec.limits.rows &&
         *spec.limits.rows < spec.matrix.rows / count / 2;
}

Route route_in(const PassSpec& spec, const DeviceState& device, std::size_t limit,
               std::size_t host_limit, bool contiguous) {
  const JobInput& input = spec.input;
  if (spec.is_cached || is_resident(input, device)) {
    return Route::resident;
  }
  if (input.segments != nullptr || input.gpu()) {
    return Route::scattered;
  }
  if (!device.is_gpu()) {
    return input.serial ? Route::staged : Route::on_cpu;
  }
  if (contiguous && input.encoded && !would_resend_blocks(spec) &&
      has_room_to_decode(*input.encoded, limit, host_limit)) {
    return Route::decoded;
  }
  if (const PackedSource* packed = input.packed();
      contiguous && packed != nullptr && packed_slot_bytes(*packed, limit) != 0) {
    return Route::packed;
  }
  const bool straight = contiguous && input.plain() != nullptr && needs_no_staging(*input.memory);
  return straight ? Route::straight : Route::staged;
}

Route route_out(const PassSpec& spec, const DeviceState& device, bool contiguous) {
  const JobOutput* target = spec.target;
  if (target == nullptr) {
    return Route::none;
  }
  if (is_resident(*target, device)) {
    return Route::resident;
  }
  if (target->segments() != nullptr || (target->memory() && target->memory()->gpu())) {
    return Route::scattered;
  }
  if (!device.is_gpu()) {
    return Route::on_cpu;
  }
  const bool straight =
      contiguous && target->plain() != nullptr && needs_no_staging(*target->memory());
  return straight ? Route::straight : Route::staged;
}

bool is_worth_packing(const Matrix& matrix) {
  return !matrix.knows_length() || matrix.bytes(matrix.rows * matrix.columns) > tuning.direct_copy;
}

/// For a matrix whose source or sink may need `largest_piece` bytes at once.
RingNeed ring_need(const Matrix& matrix, std::size_t largest_piece) {
  const std::size_t least = std::max(min_ring, round_up(largest_piece, page_size));
  std::size_t wanted = tuning.ring;
  if (matrix.knows_length()) {
    wanted = std::min(wanted, std::bit_ceil(matrix.bytes(matrix.rows * matrix.columns)));
  }
  return {least, std::max(wanted, std::bit_ceil(2 * least))};
}

/// Whether each chunk starts and ends between the rows in which the source cuts its pieces.
bool has_whole_records(const Tiling& tiling, const SerialSource& source) {
  const Tile tile = tiling.largest();
  return tiling.is_contiguous() && tile.columns == tiling.matrix().columns &&
         tiling.matrix().bytes(tile.size()) % row_bytes_of(source.info()) == 0;
}

std::size_t list_bytes(const DeviceSegments* segments) {
  return segments != nullptr ? segments->list_bytes() : 0;
}

}  // namespace

PassPlanner::PassPlanner(Runtime& runtime, DeviceState& device, std::size_t limit,
                         const PassSpec& spec, std::span<const std::unique_ptr<ChunkOp>> branches)
    : runtime_(runtime), device_(device), limit_(limit), spec_(spec), branches_(branches) {
  const JobInput& input = spec.input;
  const ChunkLimits& limits = spec.limits;
  plan_.memory.device = &device;
  plan_.is_shared = !branches.empty();
  plan_.transposes = spec.target != nullptr && spec.out_matrix.layout != spec.matrix.layout;
  plan_.rule = limits.within != nullptr
                   ? limits.within->rule
                   : TileRule{.square = plan_.transposes && !limits.whole_rows && !input.encoded,
                              .min_rows = limits.min_rows};
  const std::size_t lanes = std::max<std::size_t>(branches.size(), 1);
  plan_.in =
      route_in(spec, device, limit, runtime.host_budget().limit() / lanes, !plan_.rule.square);
  plan_.out = route_out(spec, device, !plan_.transposes);

  const bool only_moves = spec.op == nullptr && !plan_.transposes;
  const bool leaves_as_it_lies = only_moves && plan_.in == Route::resident && crosses(plan_.out);
  plan_.lands_in_target = only_moves && crosses(plan_.in) && plan_.out == Route::resident;
  plan_.is_pulled = only_moves && plan_.out == Route::none;
  plan_.has_step = !plan_.lands_in_target && !leaves_as_it_lies && !plan_.is_pulled;
  plan_.migrates = input.is_managed && plan_.in == Route::resident && plan_.has_step;
  // A kernel would pull unified memory to the GPU, only to send it back.
  plan_.packs = spec.compress.value_or(false) && input.gpu() && !input.is_managed &&
                crosses(plan_.out) && device.device->info().reads_pinned &&
                is_worth_packing(spec.out_matrix);
  plan_rings();
}

PassPlan PassPlanner::plan() {
  const std::optional<std::int64_t>& rows = spec_.limits.rows;
  if (spec_.is_cached) {
    lay_out(spec_.limits.within->tiling, tuning.slots);
  } else if (rows) {
    lay_out({spec_.matrix, *rows, spec_.matrix.columns}, tuning.slots);
  } else {
    fit_chunks(limit_, wanted_chunk(), min_shrunk_chunk, [this](std::size_t bytes) {
      lay_out(tile_matrix(spec_.matrix, elements_in(bytes), plan_.rule), tuning.slots);
      return plan_.memory.device_bytes + plan_.memory.scratch_bytes;
    });
  }
  skip_rings_for_pinned_memory();
  if (plan_.in == Route::staged && spec_.input.fills_in_place &&
      has_whole_records(plan_.tiling, *spec_.input.serial)) {
    plan_.in = Route::on_cpu;
    plan_.memory.in_ring = {};
  }
  const MemoryNeed& memory = plan_.memory;
  const auto rings = [&] { return memory.in_ring.least + memory.out_ring.least; };
  // The CPU device's budget is the host's.
  const auto least = [&] { return memory.device_bytes + (device_.is_gpu() ? 0 : rings()); };
  if (least() > limit_) {
    lay_out(plan_.tiling, 2);
  }
  if (rows > 1 && least() > limit_) {
    throw Error(
        ErrorKind::memory,
        compose("chunks of {} rows need {}, and the memory budget is {}. Lower "
                "chunk_rows, or raise {}.",
                *rows, format_size(least()), format_size(limit_), device_.budget->option()));
  }
  device_.budget->require(least());
  runtime_.host_budget().require(rings());
  plan_.memory.scratch_bytes = std::min(memory.scratch_bytes, (limit_ - least()) / budget_shares);
  return plan_;
}

void PassPlanner::plan_rings() {
  if (plan_.in == Route::staged) {
    const auto& serial = spec_.input.serial;
    plan_.memory.in_ring = ring_need(spec_.matrix, serial ? serial->largest_piece() : 0);
  } else if (plan_.in == Route::decoded) {
    plan_.memory.in_ring = ring_need(spec_.matrix, spec_.input.encoded->min_ring_bytes());
    if (!spec_.matrix.knows_length()) {  // A stream's blocks have slots, which do not grow.
      plan_.memory.in_ring.wanted = plan_.memory.in_ring.least;
    }
  }
  const Matrix& out = spec_.out_matrix;
  plan_.out_granule = out.element_size;
  if (spec_.target != nullptr && spec_.target->needs_rows_in_order()) {
    plan_.out_granule = row_bytes_of(spec_.target->info());
    plan_.rule.row_multiple = out.elements(plan_.out_granule) / out.columns;
  }
  if (plan_.out == Route::staged || plan_.packs) {
    plan_.memory.out_ring = ring_need(out, plan_.out_granule);
  }
}

// Both routes have the same slots, so the chunks stay as they are.
void PassPlanner::skip_rings_for_pinned_memory() {
  if (!device_.device->info().reads_pinned) {
    return;
  }
  const Tile tile = plan_.tiling.largest();
  const int threads = runtime_.workers().threads();
  if (const auto in = plan_.in == Route::staged ? spec_.input.pinned() : nullptr;
      in && in->suits(spec_.matrix, tile, Direction::upload, threads)) {
    plan_.in = Route::straight;
    plan_.memory.in_ring = {};
    plan_.has_integers = false;
  }
  // Lanes would all write within the same bounds, and a device that checks ordering knows no more.
  if (plan_.out != Route::staged || plan_.packs || plan_.is_shared) {
    return;
  }
  const Matrix& matrix = spec_.out_matrix;
  const bool has_whole_rows = tile.columns == spec_.matrix.columns;
  const Tile out_tile{.rows = std::min(tile.rows, matrix.rows),
                      .columns = has_whole_rows ? matrix.columns : tile.columns};
  if (const std::optional<PinnedView> out = pinned_output(spec_);
      out && out->suits(matrix, out_tile, Direction::download, threads)) {
    plan_.out = Route::straight;
    plan_.memory.out_ring = {};
  }
}

// The input elements in a chunk of so many bytes, measured on its larger side.
std::int64_t PassPlanner::elements_in(std::size_t bytes) const {
  const Matrix& in = spec_.matrix;
  const Matrix& out = spec_.target != nullptr ? spec_.out_matrix : in;
  const double growth = std::max(
      1.0, static_cast<double>(out.bytes(out.columns)) / static_cast<double>(in.bytes(in.columns)));
  const auto elements = static_cast<std::int64_t>(static_cast<double>(in.elements(bytes)) / growth);
  const PassPlan* within = spec_.limits.within;
  const std::int64_t most = within != nullptr ? within->tiling.largest().size() : elements;
  return std::max<std::int64_t>(1, std::min(elements, most));
}

std::size_t PassPlanner::wanted_chunk() const {
  const bool all_resident = plan_.in == Route::resident && plan_.out <= Route::resident;
  // A resident array has no tiles that are both dense and square, so it is transposed whole.
  if (!plan_.has_step || (all_resident && plan_.transposes)) {
    return max_array_bytes;
  }
  const std::size_t resident = device_.is_gpu() ? resident_gpu_chunk : resident_cpu_chunk;
  std::size_t usual = tuning.chunk;
  if (plan_.in == Route::packed) {
    // It takes about as long to cross as a plain chunk does, which hides its launches.
    const std::size_t ratio = spec_.input.bytes() / spec_.input.packed()->wire_bytes();
    usual *= std::bit_floor(std::min(ratio, max_packed_growth));
  } else if (plan_.in == Route::decoded && !crosses(plan_.out) && !plan_.is_shared &&
             spec_.matrix.knows_length()) {
    // The elements are likely to be on the GPU already, where nothing hides a chunk's launches.
    usual *= decoded_growth;
  } else if (plan_.in == Route::scattered && spec_.op == nullptr && crosses(plan_.out) &&
             spec_.input.bytes() > tuning.short_transfer) {
    // Beside a model's kernels each gather waits for its turn, for as long as a chunk takes to
    // cross.
    usual *= 2;
  } else if (all_resident && !plan_.migrates) {
    usual = std::min(resident, spec_.limits.resident_bytes);
  }
  return runtime_.settings().chunk.value_or(usual);
}

const PassPlan& PassPlanner::lay_out(const Tiling& tiling, std::int64_t max_slots) {
  const JobInput& input = spec_.input;
  const ChunkOp* op = spec_.op;
  const Tile tile = tiling.largest();
  const Matrix& out = spec_.out_matrix;
  const std::size_t in_bytes = spec_.matrix.bytes(tile.size());
  const std::int64_t extra_rows = op != nullptr ? op->extra_output_rows() : 0;
  const bool whole_rows = tile.columns == spec_.matrix.columns;
  const std::size_t out_bytes =
      out.bytes((tile.rows + extra_rows) * (whole_rows ? out.columns : tile.columns));
  const std::int64_t slots = std::min(max_slots, tiling.count());

  AreaLayout areas;
  const bool has_in_slots = crosses(plan_.in) && !plan_.lands_in_target && spec_.cache.empty();
  plan_.in_slots = areas.add(has_in_slots ? slots : 0, in_bytes);
  plan_.summary_bytes = plan_.is_shared ? branches_.front()->summary_bytes(tiling) : 0;
  plan_.out_slots = plan_.summary_bytes != 0
                        ? areas.add(slots, plan_.summary_bytes)
                        : areas.add(crosses(plan_.out) && plan_.has_step ? slots : 0, out_bytes);
  if (plan_.in == Route::packed) {
    plan_.wire_slots = areas.add(max_slots, packed_slot_bytes(*input.packed(), limit_));
  } else if (plan_.in == Route::decoded) {
    plan_.wire_slots = areas.add(max_slots, input.encoded->max_wire_bytes());
    plan_.decoder = areas.add(1, input.encoded->memory_bytes());
  }

  // Values that are dead once the op has read them make room for its output.
  const bool in_place = op != nullptr && op->works_in_place();
  const bool scatters = plan_.out == Route::scattered;
  const bool delivers = op != nullptr && (plan_.transposes || scatters);
  const bool gathers = plan_.in == Route::scattered && (op != nullptr || scatters);
  plan_.gathered = areas.add(gathers && !in_place ? 1 : 0, in_bytes);
  plan_.op_output = areas.add(delivers && !(in_place && has_in_slots) ? 1 : 0, out_bytes);
  plan_.in_list = areas.add(1, list_bytes(input.segments));
  plan_.out_list = areas.add(1, scatters ? list_bytes(spec_.target->segments()) : 0);
  plan_.op = areas.add(1, op != nullptr ? op_bytes(tiling) : 0);
  plan_.memory.device_bytes = areas.bytes();
  plan_.memory.scratch_bytes =
      spec_.limits.scratch_arrays * round_up(std::max(in_bytes, out_bytes), device_alignment);

  plan_.tiling = tiling;
  plan_.has_integers = plan_.in == Route::staged && !input.serial && is_integer(input.info.dtype) &&
                       size_of(input.info.dtype) > 1 && tiling.is_contiguous() && !plan_.is_shared;
  if (plan_.summary_bytes != 0) {
    plan_.memory.out_ring = ring_need(plan_.summary_matrix(), plan_.summary_bytes);
  }
  return plan_;
}

std::size_t PassPlanner::op_bytes(const Tiling& tiling) const {
  std::size_t bytes = plan_.is_shared ? 0 : spec_.op->memory_bytes(tiling);
  for (const std::unique_ptr<ChunkOp>& branch : branches_) {
    bytes = std::max(bytes, branch->memory_bytes(tiling));
  }
  return bytes;
}

void fit_chunks(std::size_t limit, std::size_t wanted, std::size_t smallest,
                const std::function<std::size_t(std::size_t)>& lay_out) {
  if (lay_out(wanted) <= limit / budget_shares) {
    return;
  }
  const std::size_t least = std::min(limit, lay_out(smallest));
  const std::size_t allowance = least + ((limit - least) / budget_shares);
  while (lay_out(wanted) > allowance && wanted > 1) {
    wanted /= 2;
  }
}

// Slices are smaller for a short transfer, whose first bytes then leave sooner, and in a small
// ring, so that it holds many.
std::size_t slice_bytes(const Matrix& matrix, std::size_t ring, std::size_t granule) {
  const bool is_short =
      matrix.knows_length() && matrix.bytes(matrix.rows * matrix.columns) <= tuning.short_transfer;
  std::size_t bytes = is_short ? tuning.short_slice : tuning.slice;
  if (ring != 0) {
    bytes = std::min(bytes, whole_units(ring / 16, kib));
  }
  return whole_units(bytes, granule);
}

// In place, a chunk is written while later ones are read from within the same bounds. That is no
// race, so the writes declare none.
std::optional<PinnedView> pinned_output(const PassSpec& spec) {
  const std::optional<MemoryView>& memory = spec.target->memory();
  if (!memory || !memory->can_be_mapped()) {
    return std::nullopt;
  }
  const bool is_in_place = spec.input.memory && spec.input.memory->may_overlap(*memory);
  const Layout layout = spec.target->info().layout;
  return PinnedView(memory->device_view(layout), layout,
                    is_in_place ? ByteRange() : memory->span());
}

bool is_resident(const JobInput& input, const DeviceState& device) {
  return input.plain() != nullptr && input.gpu().has_value() == device.is_gpu();
}

bool is_resident(const JobOutput& target, const DeviceState& device) {
  return target.plain() != nullptr && target.memory()->gpu().has_value() == device.is_gpu();
}

PassPlan plan_pass(Runtime& runtime, DeviceState& device, const PassSpec& spec) {
  return PassPlanner(runtime, device, device.budget->limit(), spec).plan();
}

PassPlan plan_pass(Job& job, const PassSpec& spec) {
  const bool may_share = job.devices().names_several_gpus() && spec.op != nullptr &&
                         spec.matrix.knows_length() && spec.op->branch(*job.device().device);
  if (!may_share || job.team().size() == 1) {
    return plan_pass(job.runtime(), job.device(), spec);
  }
  const Team& team = job.team();
  return PassPlanner(job.runtime(), job.device(), team.device_limit(), spec,
                     team.branches(*spec.op))
      .plan();
}

}  // namespace gpuferry::detail
