#include "engine/exec/prepare_input.hpp"

#include "engine/codec/encoded_source.hpp"
#include "engine/exec/matrices.hpp"
#include "engine/exec/pass/pass.hpp"
#include "engine/io/array/spill.hpp"

namespace gpuferry::detail {
namespace {

bool kernel_can_transpose(Job& job, const JobOutput& target, bool computes) {
  const JobInput& input = job.input();
  const DeviceState& device = job.device();
  const bool scattered = target.memory() && target.plain() == nullptr;
  if (input.info.shape.size() != 2 || target.needs_rows_in_order() || scattered) {
    return false;
  }
  // A tile of a resident array is dense only if it is the whole array, for which there is no
  // scratch.
  if (is_resident(input, device)) {
    return !computes && is_resident(target, device);
  }
  return !input.memory || (input.plain() != nullptr && !input.gpu());
}

}  // namespace

void spill_input(Job& job) {
  JobInput& input = job.input();
  const std::shared_ptr<Spill> spill = make_spill(input.name);
  JobOutput target(spill, input.info);
  const Matrix matrix = flat_matrix(input.info);
  const PassSpec spec{
      .name = "spill", .input = input, .matrix = matrix, .target = &target, .out_matrix = matrix};
  DeviceState& cpu = job.runtime().cpu();
  target.begin();
  target.commit(input.is_empty() ? 0 : run_pass(job, spec, plan_pass(job.runtime(), cpu, spec)));
  input.read_from(spill->source());
}

void read_input_as(Job& job, Layout layout) {
  const JobInput& input = job.input();
  if (input.serial && input.info.layout != layout && !has_one_order(input.info.shape)) {
    spill_input(job);
  }
  job.input().read_as(layout);
}

bool match_layouts(Job& job, JobOutput& target, bool computes) {
  const JobInput& input = job.input();
  const Layout layout = target.info().layout;
  if (input.info.layout == layout || has_one_order(input.info.shape)) {
    return false;
  }
  if (!kernel_can_transpose(job, target, computes)) {
    // Dense pinned memory crosses as it lies, and a kernel puts each element in its place.
    if (!computes && input.plain() != nullptr && input.memory->kind() == MemoryKind::pinned &&
        target.memory() && target.memory()->is_on_gpu()) {
      target.prefer(input.info.layout);
    } else {
      read_input_as(job, layout);
    }
    return false;
  }
  // A block that the host decodes may have a fault, which has to come out as it does on the CPU.
  if (input.serial && (!input.encoded || input.encoded->blocks().on_host != 0)) {
    spill_input(job);
  }
  return true;
}

}  // namespace gpuferry::detail
