#include "engine/exec/job_devices.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "engine/exec/cost_model/planned_choice.hpp"
#include "engine/io/table/table_sink.hpp"
#include "engine/pipeline/tuning.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

/// In a shared job each chunk sends a state for each column back. With more, those outweigh it.
constexpr std::int64_t max_shared_columns = 16'384;

DeviceRequest device_request(const JobNeeds& needs, const Operands& operands,
                             std::optional<int> in_gpu, Place result) {
  const std::optional<int> out_gpu =
      operands.out_memory ? operands.out_memory->gpu() : std::nullopt;
  if (in_gpu && out_gpu && in_gpu != out_gpu) {
    throw Error(ErrorKind::argument,
                fmt::format("the input is on cuda:{} and the output on cuda:{}. Put both on one "
                            "GPU, or go through the host.",
                            *in_gpu, *out_gpu));
  }
  const bool to_device = result == Place::device;
  DeviceRequest wanted{.affinity = to_device ? Affinity::gpu_if_usable : Affinity::host,
                       .data_gpu = in_gpu ? in_gpu : out_gpu,
                       .bytes = operands.input ? operands.input->bytes() : 0,
                       .is_download = needs.only_moves && !to_device && !out_gpu};
  if (const Steps* steps = needs.steps) {
    if (!steps->cpu && !steps->cuda) {
      throw Error(ErrorKind::argument, "the job needs a CUDA step, a CPU step or both.");
    }
    if (!steps->cpu || !steps->cuda) {
      wanted.affinity = steps->cpu ? Affinity::cpu_only : Affinity::gpu_only;
    } else if (!to_device) {
      wanted.affinity = Affinity::any;
    }
  }
  return wanted;
}

}  // namespace

std::vector<DeviceState*> Team::devices() const {
  std::vector<DeviceState*> devices = lanes_;
  std::ranges::sort(devices, {},
                    [](const DeviceState* one) { return one->device->info().ordinal; });
  devices.erase(std::ranges::unique(devices).begin(), devices.end());
  return devices;
}

std::size_t Team::lanes_on(const DeviceState& device) const noexcept {
  return static_cast<std::size_t>(std::ranges::count(lanes_, &device));
}

std::size_t Team::device_limit() const noexcept {
  std::size_t limit = std::numeric_limits<std::size_t>::max();
  for (const DeviceState* device : lanes_) {
    limit = std::min(limit, device->budget->limit() / lanes_on(*device));
  }
  return limit;
}

std::vector<std::unique_ptr<ChunkOp>> Team::branches(ChunkOp& op) const {
  std::vector<std::unique_ptr<ChunkOp>> branches;
  branches.reserve(lanes_.size());
  for (const DeviceState* lane : lanes_) {
    branches.push_back(op.branch(*lane->device));
  }
  return branches;
}

std::string Team::name() const {
  std::string name = lanes_.front()->device->info().name;
  for (std::size_t lane = 1; lane < lanes_.size(); ++lane) {
    name += "," + std::to_string(lanes_[lane]->device->info().ordinal);
  }
  return name;
}

JobDevices::JobDevices(Runtime& runtime, const CallOptions& call, const JobNeeds& needs,
                       const Operands& operands, std::optional<int> input_gpu, Place result)
    : threads_(runtime.workers().threads()), has_user_step_(needs.steps != nullptr) {
  DeviceRequest wanted = device_request(needs, operands, input_gpu, result);
  if (needs.work && wanted.affinity == Affinity::host && !wanted.data_gpu && operands.input &&
      named_device(runtime, call).kind == DeviceChoice::Kind::automatic) {
    consult_cost_model(runtime, call, needs, operands, wanted);
  }
  first_ = &choose_device(runtime, call, wanted);

  // Data on a GPU stays there, and a result on a GPU is one array.
  if (first_->is_gpu() && !wanted.data_gpu && result == Place::host) {
    const DeviceChoice choice = named_device(runtime, call);
    if (choice.takes_all || choice.ordinals.size() > 1) {
      gpus_ = named_gpus(runtime, choice, call.stream);
    }
  }
}

// Where the host decodes or formats a table, that takes most of the time on either device.
void JobDevices::consult_cost_model(Runtime& runtime, const CallOptions& call,
                                    const JobNeeds& needs, const Operands& operands,
                                    DeviceRequest& wanted) {
  const JobInput& input = *operands.input;
  if (dynamic_cast<const TableSink*>(operands.out_sink.get()) != nullptr) {
    return;
  }
  if (input.dataset && takes_gpu_for_text(runtime, call.stream, *input.dataset)) {
    wanted.affinity = Affinity::gpu_if_usable;
  }
  if (input.dataset || wanted.bytes == 0) {
    return;
  }
  if (input.packed() != nullptr) {
    wanted.affinity = Affinity::any;  // Unpacking alone takes the CPU longer than a GPU takes.
    return;
  }
  Workload job = workload_of(*needs.work, input);
  if (const std::optional<MemoryView>& out = operands.out_memory) {
    job.out = side_of(*out, input.info.layout);
    job.out_size = static_cast<double>(size_of(out->dtype()));
  } else if (operands.out_sink || needs.only_learns) {
    job.out = operands.out_sink ? Workload::Side::copied : Workload::Side::none;
  }
  const PlannedChoice choice = plan_host_job(runtime, call.stream, job);
  wanted.affinity = choice.takes_gpu ? Affinity::gpu_if_usable : Affinity::host;
  threads_ = std::min(threads_, choice.threads);
}

const Team& JobDevices::team(Runtime& runtime, const JobInput& input) {
  if (!team_) {
    const Shape& shape = input.info.shape;
    const bool is_wide = !has_user_step_ && shape.size() > 1 && shape.back() > max_shared_columns;
    const std::size_t useful = is_wide ? 1 : chunks_.value_or(usual_chunks(runtime, input.bytes()));
    std::vector<DeviceState*> lanes{first_};
    while (lanes.size() < std::min(useful, gpus_.size())) {
      lanes.push_back(&runtime.gpu(gpus_[lanes.size()]));
    }
    team_.emplace(std::move(lanes));
  }
  return *team_;
}

std::string JobDevices::name() const {
  return has_shared_ ? team_->name() : first_->device->info().name;
}

std::size_t usual_chunks(const Runtime& runtime, std::size_t bytes) {
  return divide_up(bytes, runtime.settings().chunk.value_or(tuning.chunk));
}

}  // namespace gpuferry::detail
