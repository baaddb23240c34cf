#include "engine/exec/job.hpp"

#include <algorithm>

#include "engine/pipeline/waiting.hpp"
#include "engine/trace/nvtx.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

/// A caller that runs ahead of the GPU by so many calls, or by the device budget, has to wait.
constexpr std::size_t max_calls_in_flight = 1024;

Place result_place_of(const JobRequest& request, const Operands& operands) {
  if (request.output != nullptr) {
    return operands.out_factory ? operands.factory_place : Place::host;
  }
  return request.to.value_or(operands.input ? operands.input->place : Place::device);
}

}  // namespace

Job::Job(std::shared_ptr<Runtime> runtime, const JobRequest& request)
    : name_(request.name),
      report_(request.name, request.call.report),
      runtime_(std::move(runtime)),
      call_(request.call),
      operands_(*runtime_, request.input, request.output),
      result_place_(result_place_of(request, operands_)),
      devices_(*runtime_, call_, request.needs, operands_,
               operands_.input && operands_.input->gpu() ? operands_.input->gpu()
                                                         : request.memory.input_gpu,
               result_place_),
      has_user_step_(request.needs.steps != nullptr),
      is_loader_(request.is_loader) {
  const std::size_t bytes = operands_.input ? operands_.input->bytes() : 0;
  report_.expect_bytes(bytes);
  if (!request.is_task) {
    runtime_->retired()->collect();
    runtime_->retired()->throw_error_of_thread();
  }
  const bool may_queue = can_queue(request.queueing);
  is_queued_ = may_queue && gpu_can_read_input();
  if (!is_queued_ && operands_.input && !gpu_can_reach(operands_.input->memory)) {
    // Waking takes them about as long as the job takes to get its memory.
    const ThreadPool::Allowance allowance(runtime_->workers(), devices_.threads());
    runtime_->workers().wake(static_cast<std::int64_t>(bytes / tuning.bytes_per_worker) - 1);
  }
  if (is_queued_ || (may_queue && request.queueing == Queueing::non_blocking)) {
    pending_.set_queueing(request.queueing);
    await_room_in_flight();
  }
  CallerMemory memory = request.memory;
  operands_.describe(memory, runtime_->platform());
  order_ = CallerOrder(*runtime_, call_,
                       {.name = request.name,
                        .device = device(),
                        .memory = memory,
                        .in_capture = request.in_capture,
                        .has_user_step = has_user_step_,
                        .names_several_gpus = devices_.names_several_gpus(),
                        .is_queued = is_queued_,
                        .may_use_home = pending_.queueing() == Queueing::non_blocking ||
                                        pending_.queueing() == Queueing::download_task});
  // A graph would go on using memory of the engine's own, which is long gone by its replay.
  const bool has_output = operands_.out_memory || operands_.out_factory;
  if (order_.is_captured() && (!has_output || (operands_.input && !operands_.input->gpu()))) {
    throw_form_in_capture(name_);
  }
  // A stream that is not known cannot be made to wait for the result.
  if (!order_.knows_streams() && request.queueing != Queueing::own_stream) {
    stop_queueing();
  }
  if (is_queued_ && operands_.input) {
    map_input();
  }
  is_behind_caller_ = !is_queued_ && order_.is_known_busy();
}

bool Job::can_queue(Queueing queueing) const {
  if (queueing == Queueing::none || !device().is_gpu() || operands_.has_managed_output ||
      (operands_.input && operands_.input->is_managed) || operands_.out_sink) {
    return false;
  }
  const std::optional<MemoryView>& out = operands_.out_memory;
  const bool ends_on_gpu = out ? out->gpu().has_value() : result_place_ == Place::device;
  const bool starts_on_gpu = operands_.input && operands_.input->gpu();
  const bool maps = device().device->info().reads_pinned;
  switch (queueing) {
    case Queueing::download_task:
      return starts_on_gpu && !ends_on_gpu && maps;
    case Queueing::own_stream:
      return ends_on_gpu || (starts_on_gpu && maps && out && out->can_be_mapped());
    default:
      return ends_on_gpu;
  }
}

bool Job::gpu_can_read_input() const {
  if (!operands_.input || operands_.input->gpu()) {
    return true;
  }
  const JobInput& input = *operands_.input;
  if (!input.memory || !device().device->info().reads_pinned) {
    return false;
  }
  return input.memory->can_be_mapped() ||
         (input.memory->kind() == MemoryKind::pageable && input.plain() != nullptr &&
          input.bytes() <= tuning.staged_call);
}

void Job::await_room_in_flight() {
  RetireQueue& retired = *runtime_->retired();
  const auto has_room = [&] {
    return retired.size() < max_calls_in_flight && retired.bytes() < device().budget->limit();
  };
  wait_until(has_room, [&] {
    tick();
    retired.collect();
  });
}

void Job::map_input() {
  JobInput& given = input();
  if (given.gpu()) {
    return;
  }
  if (given.memory->kind() == MemoryKind::pageable) {
    const std::shared_ptr<HostBlock> staged = pending_.stage(given.bytes());
    if (!staged) {
      is_queued_ = false;
      return;
    }
    device().device->declare({staged->data(), given.bytes()}, HostAccess::write);
    std::copy_n(given.plain(), given.bytes(), staged->data());
    given.memory = given.memory->moved_to(staged->data(), given.info.layout, {MemoryKind::pinned});
    report_.record_path(Path::staged);
  }
  given.memory->map_to(device().device->info().ordinal);
  report_.record_path(Path::pinned);
}

void Job::stop_queueing() {
  is_queued_ = false;
  pending_.set_queueing(Queueing::none);
}

void Job::settle() {
  if (!is_queued_) {
    pending_.await();
  }
}

// What the host sees of the copies is no guide while a user's step holds it, or while they are
// queued behind the caller's work.
GpuTiming Job::timing(DeviceState& device) const noexcept {
  return {report_.is_read() && device.is_gpu() && !is_queued_ ? &device.clock : nullptr,
          has_user_step_ || is_behind_caller_};
}

void Job::follow_caller(Stream stream) {
  if (device().is_gpu()) {
    order_.work().precede(device().events, stream);
  } else {
    await_caller_work();
  }
}

void Job::await_caller() {
  if (!device().is_gpu() || order_.guards_host_input() ||
      (operands_.input && operands_.input->gpu())) {
    await_caller_work();
  }
}

void Job::catch_up_with_caller() {
  await_caller_work();
  order_.forget_work();
}

void Job::await_caller_work() {
  wait_until([this] { return order_.work().is_done(); }, [this] { tick(); });
}

bool Job::has_gpu_to_itself() {
  if (call_.non_blocking || has_user_step_ || is_loader_ || is_engine_thread() ||
      !device().is_gpu() || runtime_->retired()->size() != 0) {
    return false;
  }
  const CallerWork work =
      CallerStreams(*runtime_, call_).work_on({&device().device->info().ordinal, 1});
  if (!work.queued.empty() || work.is_incomplete) {
    return false;
  }
  // A collective on a stream that the engine does not know may be waiting for this very call.
  constexpr std::chrono::microseconds patience{300};
  Events& events = device().events;
  const Event all = events.record_all();
  const Clock::time_point start = Clock::now();
  wait_until([&] { return events.is_done(all) || Clock::now() - start > patience; }, [] {});
  return events.is_done(all);
}

void Job::watch_caller() {
  if (is_behind_caller_ && order_.work().is_done()) {
    is_behind_caller_ = false;
    report_.record_caller_done();
  }
}

// A queued job cannot wait, so its task asks once the work is done. By then later calls may have
// written the same memory, whose errors are not its own.
void Job::require_sound_input(const Operands& operands) {
  if (!operands.input || !operands.input->gpu() || pending_.queueing() == Queueing::non_blocking) {
    return;
  }
  const ByteRange range = operands.input->memory->span();
  const DeviceBuffer* array = operands.input_array();
  std::shared_ptr<RetireQueue> errors = array != nullptr ? array->errors() : nullptr;
  errors = errors ? errors : runtime_->retired();
  if (is_queued_) {
    pending_.when_done(
        [errors, range, earlier = errors->pushed()] { errors->throw_error_in(range, earlier); });
    return;
  }
  wait_until([&] { return !errors->may_fail(range); }, [this] { tick(); });
  errors->throw_error_in(range);
}

void Job::announce_write() const {
  if (operands_.out_memory) {
    runtime_->process().announce(*operands_.out_memory);
  }
}

void Job::throw_if_cancelled() const {
  if (call_.stop.stop_requested() || second_stop_.stop_requested()) {
    throw Error(ErrorKind::cancelled, "the job was cancelled.");
  }
}

void Job::tick(std::uint64_t bytes) {
  throw_if_cancelled();
  watch_caller();
  if (const std::optional<Progress> due = call_.progress ? report_.progress(bytes) : std::nullopt) {
    call_.progress(*due);
  }
}

Completion Job::finish() {
  if (pending_.queueing() != Queueing::none) {
    pending_.keep(operands_.release_host_memory());
    pending_.keep(call_.owner);
  }
  const std::size_t bytes = report_.input_bytes();
  Completion rest = pending_.hand_over(name_, std::max(bytes, written_.bytes), written_);
  watch_caller();
  report_.publish(devices_.name(), devices_.threads(),
                  operands_.input ? &*operands_.input : nullptr, operands_.out_sink.get());
  return rest;
}

}  // namespace gpuferry::detail
