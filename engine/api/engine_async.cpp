#include <algorithm>

#include "engine/exec/call.hpp"
#include "engine/ops/checkpoint/save.hpp"
#include "engine/ops/map/map_chunks.hpp"
#include "engine/ops/scalers/normalize.hpp"
#include "engine/ops/scalers/stats_job.hpp"
#include "engine/ops/transfer/download_many.hpp"
#include "engine/ops/transfer/many_arrays.hpp"
#include "engine/ops/transfer/transfer.hpp"
#include "engine/pipeline/waiting.hpp"
#include "engine/trace/nvtx.hpp"
#include "engine/trace/recorder.hpp"
#include "gpuferry/engine.hpp"

namespace gpuferry {
namespace {

using namespace detail;

/// A call that has been ordered after the caller's stream, with all that it keeps alive.
template <class Call>
struct StartedCall {
  Call call;
  Input input;
  std::optional<Output> output;
  std::shared_ptr<const void> owner;
  std::optional<Job> job{};
};

template <class T, class Work>
Task<T> on_thread(Work work) {
  std::packaged_task<T(std::stop_token)> task(
      [work = std::move(work)](const std::stop_token& stop) mutable {
        begin_engine_thread("gpuferry task");
        // What it holds goes before the result is there.
        return Work(std::move(work))(stop);
      });
  std::future<T> result = task.get_future();
  return {std::move(result), std::jthread(std::move(task))};
}

/// A job that has queued all its work, or has ended. It waits for that work as it goes.
template <class Result>
class QueuedCall {
 public:
  template <class Call>
  QueuedCall(std::shared_ptr<Runtime> runtime, StartedCall<Call>& started)
      : runtime_(std::move(runtime)),
        input_(started.input),
        output_(started.output),
        owner_(started.owner) {
    try {
      const TraceRange range(started.call.name);
      result_.emplace(run_job(started.call, *started.job));
      rest_ = started.job->finish();
    } catch (...) {
      error_ = std::current_exception();
    }
  }
  QueuedCall(const QueuedCall&) = delete;
  QueuedCall& operator=(const QueuedCall&) = delete;
  ~QueuedCall() {
    wait_until([this] { return !rest_.done || has_passed(*rest_.events, rest_.done); }, [] {});
    runtime_->retired()->collect();
  }

  [[nodiscard]] std::size_t host_bytes() const noexcept { return rest_.host_bytes; }

  [[nodiscard]] bool wait_for(std::chrono::nanoseconds timeout) const {
    const Clock::time_point start = Clock::now();
    bool is_done = false;
    wait_until(
        [&] {
          is_done = !rest_.done || has_passed(*rest_.events, rest_.done);
          return is_done || Clock::now() - start >= timeout;
        },
        [] {});
    return is_done;
  }

  [[nodiscard]] Result take() {
    if (error_) {
      std::rethrow_exception(error_);
    }
    wait_until([this] { return !rest_.done || rest_.events->is_done(rest_.done); }, [] {});
    for (const std::function<void()>& step : rest_.steps) {
      step();
    }
    return *std::move(result_);
  }

 private:
  std::shared_ptr<Runtime> runtime_;
  Input input_;
  std::optional<Output> output_;
  std::shared_ptr<const void> owner_;  ///< The host may write the output after the GPU has ended.
  std::exception_ptr error_;
  std::optional<Result> result_;
  Completion rest_;
};

/// Runs the job on the calling thread, as far as that only queues work.
template <class T, class Call>
Task<T> queue(const std::shared_ptr<Runtime>& runtime, StartedCall<Call>& started) {
  using Result = decltype(started.call.run(*started.job));
  auto queued = std::make_shared<QueuedCall<Result>>(runtime, started);
  if (queued->host_bytes() > tuning.staged_call) {
    return on_thread<T>([queued](const std::stop_token&) { return result_as<T>(queued->take()); });
  }
  return {std::async(std::launch::deferred, [queued] { return result_as<T>(queued->take()); }),
          [queued](std::chrono::nanoseconds timeout) { return queued->wait_for(timeout); }};
}

template <class T, class Call>
Task<T> start(const std::shared_ptr<Runtime>& runtime, Call call, const Input& input,
              const Output* output, const CallOptions& options,
              Queueing queueing = Queueing::none) {
  if (runtime && !runtime->is_inherited()) {
    runtime->retired()->collect();
    runtime->retired()->throw_error_of_thread();
  }
  auto started = std::make_unique<StartedCall<Call>>(
      std::move(call), input, output != nullptr ? std::optional(*output) : std::nullopt,
      options.owner);
  try {
    JobRequest request{
        .name = started->call.name, .input = &input, .output = output, .call = options};
    started->call.describe(request);
    request.queueing = queueing;
    request.is_task = true;
    started->job.emplace(usable(runtime), request);
  } catch (...) {
    std::promise<T> refusal;  // Every error of the call surfaces in `Task::get`.
    refusal.set_exception(std::current_exception());
    return {refusal.get_future(), std::jthread()};
  }
  // The caller may overwrite what a download reads from a GPU, so that never waits for a thread.
  if (Job& job = *started->job;
      job.is_queued() ||
      (queueing == Queueing::download_task && (job.input().gpu() || job.input().is_empty()))) {
    return queue<T>(runtime, *started);
  }
  return on_thread<T>([started = std::move(started)](std::stop_token stop) {
    const TraceRange range(started->call.name);
    started->job->also_stop_on(std::move(stop));
    return complete<T>(started->call, *started->job);
  });
}

/// A transfer needs no thread unless the host is to shorten its data, or to watch it.
Queueing queueing_for(const TransferOptions& options, const CallOptions& call) {
  const bool is_watched =
      call.progress || call.report != nullptr || call.stop.stop_possible() || is_recording();
  return is_watched || options.dtype || options.compress.value_or(false) ? Queueing::none
                                                                         : Queueing::own_stream;
}

}  // namespace

Task<DeviceArray> Engine::upload_async(const Input& input, const TransferOptions& options,
                                       const CallOptions& call) {
  return start<DeviceArray>(runtime_, TransferCall{"upload", options, Place::device}, input,
                            nullptr, call, queueing_for(options, call));
}

Task<HostArray> Engine::download_async(const Input& input, const TransferOptions& options,
                                       const CallOptions& call) {
  return start<HostArray>(runtime_, TransferCall{"download", options, Place::host}, input, nullptr,
                          call, Queueing::download_task);
}

Task<void> Engine::download_async(const Input& input, const Output& output,
                                  const TransferOptions& options, const CallOptions& call) {
  return start<void>(runtime_, TransferCall{"download", options, Place::host}, input, &output, call,
                     Queueing::download_task);
}

Task<void> Engine::download_many_async(std::span<const Input> inputs,
                                       std::span<const Output> outputs, const ManyOptions& options,
                                       const CallOptions& call) {
  std::vector<Operands> arrays;
  const std::vector<bool> is_replaced =
      locate_downloads(*usable(runtime_), inputs, outputs, options, arrays);
  const auto tasks = std::make_shared<std::vector<Task<void>>>();
  for (std::size_t index = 0; index < arrays.size(); ++index) {
    if (is_replaced[index]) {
      continue;
    }
    if (source_of(arrays[index]).gpu()) {
      tasks->push_back(download_async(inputs[index], outputs[index], {}, call));
    } else {
      download_many(inputs.subspan(index, 1), outputs.subspan(index, 1),
                    {.name_of = [&](std::size_t /*only*/) { return name_in(options, index); }},
                    call);
    }
  }
  return {std::async(std::launch::deferred,
                     [tasks] { std::ranges::for_each(*tasks, &Task<void>::get); }),
          [tasks](std::chrono::nanoseconds timeout) {
            const Clock::time_point start = Clock::now();
            return std::ranges::all_of(*tasks, [&](const Task<void>& task) {
              return task.wait_for(timeout - (Clock::now() - start));
            });
          }};
}

Task<void> Engine::copy_async(const Input& input, const Output& output, const CallOptions& call) {
  return start<void>(runtime_, TransferCall{"copy", {}, Place::host}, input, &output, call,
                     queueing_for({}, call));
}

Task<void> Engine::save_async(std::span<const NamedInput> arrays, const std::filesystem::path& path,
                              const SaveOptions& options, const CallOptions& call) {
  const TraceRange range("save", std::ssize(arrays));
  return on_thread<void>(start_save(usable(runtime_), arrays, path, options, call));
}

Task<Stats> Engine::stats_async(const Input& input, const StatsOptions& options,
                                const CallOptions& call) {
  return start<Stats>(runtime_, StatsCall{options}, input, nullptr, call);
}

Task<Array> Engine::normalize_async(const Input& input, const NormalizeOptions& options,
                                    const CallOptions& call) {
  return start<Array>(runtime_, NormalizeCall{options}, input, nullptr, call);
}

Task<void> Engine::normalize_async(const Input& input, const Output& output,
                                   const NormalizeOptions& options, const CallOptions& call) {
  return start<void>(runtime_, NormalizeCall{options}, input, &output, call);
}

Task<Array> Engine::map_chunks_async(const Input& input, const Steps& steps,
                                     const MapOptions& options, const CallOptions& call) {
  return start<Array>(runtime_, MapCall{std::make_shared<Steps>(steps), options}, input, nullptr,
                      call);
}

Task<void> Engine::map_chunks_async(const Input& input, const Output& output, const Steps& steps,
                                    const MapOptions& options, const CallOptions& call) {
  return start<void>(runtime_, MapCall{std::make_shared<Steps>(steps), options}, input, &output,
                     call);
}

}  // namespace gpuferry
