#include "engine/exec/pass/multi_pass.hpp"

#include <algorithm>

#include "engine/exec/pass/pass.hpp"

namespace gpuferry::detail {

MultiPass::MultiPass(Job& job, const Matrix& matrix, const JobOutput* result)
    : job_(job),
      device_(job.device()),
      first_{.name = "stats pass", .input = job.input(), .matrix = matrix} {
  // A result that is made for the job can hold the raw values first, and be scaled in place.
  if (result != nullptr && input_travels() && result->is_fresh() && is_resident(*result, device_) &&
      matrix.element_size == size_of(result->info().dtype)) {
    const ArrayInfo& info = job.input().info;
    const DeviceView view{result->plain(), info.dtype, info.shape,
                          dense_strides(info.shape, info.dtype, info.layout)};
    const MemoryView& memory = *result->memory();
    landed_.emplace(MemoryView(view, job.runtime().platform(), "result",
                               Location{memory.kind(), memory.gpu().value_or(-1)}));
    result_place_.placement = {result->plain()};
    first_.cache = {&result_place_, 1};
  }
}

bool MultiPass::input_travels() const {
  return !first_.input.gpu() && !is_resident(first_.input, device_);
}

void MultiPass::plan(ChunkOp& first, const PassSpec* last, bool has_middle_passes) {
  const bool travels_again = !input_stays() && (last != nullptr || has_middle_passes);
  first_.op = &first;
  if (last != nullptr) {
    last_plan_ = plan_pass(job_, *last);
    first_.limits.within = travels_again ? &last_plan_ : nullptr;
  }
  first_plan_ = plan_pass(job_, first_);

  if (first_plan_.in == Route::decoded && first_.input.encoded->resident() != nullptr) {
    return;
  }
  // For one more pass, the CPU reads its input again rather than fill its budget with it.
  if (travels_again && (device_.is_gpu() || has_middle_passes) && !try_to_keep_input(last)) {
    const bool is_kept = first_plan_.in == Route::decoded && try_to_keep_blocks();
    job_.report().record_path(is_kept ? Path::decoded : Path::two_pass);
  }
}

PassSpec MultiPass::reading_cache(PassSpec spec) const {
  spec.limits.within = &first_plan_;
  spec.cache = first_.cache;
  spec.is_cached = true;
  return spec;
}

// Each chunk of the first pass gets a slot of its own, if the budget has room now. The chunks are
// the same either way, and so are the bits of the result.
bool MultiPass::try_to_keep_input(const PassSpec* last) {
  std::size_t spare = first_plan_.memory.device_bytes;
  if (last != nullptr) {
    const PassPlan plan = plan_pass(job_, reading_cache(*last));
    spare = std::max(spare, plan.memory.device_bytes);
  }
  if (!device_.is_gpu()) {
    spare += std::max(first_plan_.memory.in_ring.least, device_.budget->limit() / 4);
  }
  // Room for twice its even part lets a quicker GPU take more.
  const Team& team = job_.team();
  const std::int64_t chunks = first_plan_.tiling.count();
  const std::int64_t even = divide_up(chunks, static_cast<std::int64_t>(team.size()));
  const auto try_slots = [&](std::int64_t slots) {
    return cache_.try_to_take(job_, team, {.slots = slots, .stride = first_plan_.in_slots.stride},
                              spare);
  };
  if (!try_slots(std::min(chunks, 2 * even)) && !try_slots(even)) {
    return false;
  }
  first_.cache = cache_.cached();
  return true;
}

// An encoded input takes less room than its elements. Where even that is too much, a part stays.
bool MultiPass::try_to_keep_blocks() {
  EncodedSource& source = *first_.input.encoded;
  const std::size_t wanted = source.bytes_to_keep();
  if (wanted == 0 || job_.devices().names_several_gpus()) {
    return source.keeps_blocks();
  }
  const auto need = [](const PassPlan& plan) {
    return plan.memory.device_bytes + plan.memory.scratch_bytes;
  };
  const std::size_t spare = std::max(need(first_plan_), need(last_plan_));
  const std::size_t bytes = std::min(wanted, device_.budget->limit() - spare);
  const KeptMemory kept = bytes == 0 ? KeptMemory() : try_to_keep(job_, bytes, spare);
  if (!kept.owner) {
    return false;
  }
  source.keep_in(kept);
  return bytes == wanted;
}

void MultiPass::run_first() { run_pass(job_, first_, first_plan_); }

std::int64_t MultiPass::run_later(const PassSpec& spec) {
  return cache_ ? run_pass(job_, reading_cache(spec)) : run_pass(job_, spec);
}

}  // namespace gpuferry::detail
