#include "gpuferry/batches.hpp"

#include <fmt/format.h>

#include "engine/exec/access.hpp"
#include "engine/exec/runtime.hpp"
#include "engine/ops/batches/running_epoch.hpp"
#include "engine/trace/nvtx.hpp"
#include "gpuferry/engine.hpp"

namespace gpuferry {
namespace {

detail::Loader& loader_of(const std::shared_ptr<detail::Loader>& loader) {
  if (!loader) {
    throw Error(ErrorKind::argument, "these batches have been moved from.");
  }
  return *loader;
}

detail::Loader& usable_loader(const std::shared_ptr<detail::Loader>& loader) {
  loader_of(loader).runtime().require_own_process();
  return *loader;
}

}  // namespace

std::optional<std::vector<DeviceArray>> Epoch::next() {
  if (!tracker_) {
    return std::nullopt;
  }
  tracker_->record_request();
  // Held here, so that any failure ends the epoch and frees its memory.
  std::shared_ptr<detail::RunningEpoch> pipeline = std::move(pipeline_);
  if (!pipeline) {
    tracker_->record_end();
    return std::nullopt;
  }
  const detail::TraceRange range("batch");
  pipeline->runtime().require_own_process();
  std::vector<DeviceArray> batch = pipeline->next();
  tracker_->record_batch();
  if (!pipeline->has_ended()) {
    pipeline_ = std::move(pipeline);
  }
  return batch;
}

std::int64_t Batches::size() const { return usable_loader(loader_).sampler().batches(); }

std::vector<Message> Batches::notes() const { return usable_loader(loader_).notes(); }

Epoch Batches::next_epoch() {
  using namespace detail;
  Loader& loader = usable_loader(loader_);
  const LoaderPosition::Iteration iteration = loader.position()->start_iteration();
  const EpochStart start = iteration.start;
  const TraceRange range("epoch", start.epoch);
  try {
    EpochOrder epoch_order = loader.sampler().epoch(start.epoch, start.batch);
    std::shared_ptr<RunningEpoch> pipeline;
    if (epoch_order.served.count == 0) {
      Job job(loader.shared_runtime(), loader.request_for(0));
      job.report().expect_bytes(0);
      job.finish();
    } else {
      pipeline = make_process_bound<RunningEpoch>(loader_, std::move(epoch_order));
    }
    return Access::make<Epoch>(std::move(pipeline),
                               std::make_shared<IterationTracker>(loader.position(), iteration));
  } catch (...) {
    loader.position()->set_start(start.epoch, start.batch);
    throw;
  }
}

EpochStart Batches::next_start() const { return loader_of(loader_).position()->next_start(); }

void Batches::set_epoch(std::int64_t epoch, std::optional<std::int64_t> start_batch) {
  if (epoch < 0) {
    throw Error(ErrorKind::argument,
                fmt::format("the epoch is {}, and must be at least 0.", epoch));
  }
  // Without `even`, another rank may have one more than this.
  const std::int64_t batches = usable_loader(loader_).sampler().max_batches();
  if (start_batch && (*start_batch < 0 || *start_batch > batches)) {
    throw Error(ErrorKind::argument,
                fmt::format("start_batch is {}, and an epoch has {} batches. Use 0 to {}.",
                            *start_batch, batches, batches));
  }
  usable_loader(loader_).position()->set_start(epoch, start_batch);
}

LoaderState Batches::state_dict() const {
  const detail::Loader& loader = loader_of(loader_);
  return detail::state_of(loader.position()->consumed(), loader.sampler());
}

void Batches::load_state_dict(const LoaderState& state) {
  const detail::Loader& loader = usable_loader(loader_);
  loader.position()->restore(detail::position_in(state, loader.sampler()));
}

Batches Engine::batches(std::vector<Input> inputs, const BatchOptions& options,
                        const CallOptions& call) {
  using namespace detail;
  const TraceRange range("batches");
  return Access::make<Batches>(
      make_process_bound<Loader>(usable(runtime_), std::move(inputs), options, call));
}

}  // namespace gpuferry
