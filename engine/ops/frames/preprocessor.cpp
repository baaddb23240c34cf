#include "engine/ops/frames/preprocessor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <span>

#include "engine/core/compose.hpp"
#include "engine/exec/job.hpp"
#include "engine/exec/pass/pass_plan.hpp"
#include "engine/ops/frames/frame_upload.hpp"
#include "engine/trace/nvtx.hpp"
#include "gpuferry/error.hpp"
#include "kernels/frames/kernel.hpp"

namespace gpuferry::detail {
namespace {

[[noreturn]] void throw_bad_output(std::string_view fault) {
  throw Error(ErrorKind::argument, fmt::format("the output {}.", fault));
}

/// The memory of the job's output. Throws unless the kernel can write these frames' results there.
void* checked_output(const Job& job, const FrameTransform& transform,
                     std::span<const CheckedFrame> frames) {
  const std::optional<MemoryView>& out = job.operands().out_memory;
  if (!out) {
    throw_bad_output("is a file or a sink, and frames go to memory. Give an array");
  }
  const Shape shape = transform.shape(frames.size());
  const DType dtype = transform.options().dtype;
  if (out->shape() != shape || out->dtype() != dtype) {
    throw_bad_output(fmt::format("is {} of the shape {}, and the batch is {} of the shape {}",
                                 name_of(out->dtype()), to_string(out->shape()), name_of(dtype),
                                 to_string(shape)));
  }
  if (!out->is_plain(Layout::rows)) {
    throw_bad_output("is not dense in row order. Give a contiguous array");
  }
  if (job.device().is_gpu() && !out->gpu()) {
    throw_bad_output(
        fmt::format("is in host memory, and the frames are prepared on {}. Give an "
                    "array on that GPU",
                    job.device().device->info().name));
  }
  for (const CheckedFrame& frame : frames) {
    if (frame.span.overlaps(out->span())) {
      throw_bad_output("overlaps a frame. Give separate memory");
    }
  }
  return out->data();
}

/// On the CPU, cancellation is checked after each group of this many frames.
constexpr std::size_t frames_in_cpu_group = 16;

/// One call's transfers and kernels. A batch is one of each, unless its host frames outgrow their
/// share of the device's budget: then it goes in groups, one after another.
class GroupedLaunch {
 public:
  /// Up to `in_flight` uploads may outlive their calls. With zero, the call waits for its copies.
  GroupedLaunch(Job& job, FrameLaunch& launch, Stream stream, int in_flight)
      : job_(job), launch_(launch), stream_(stream), in_flight_(in_flight) {}

  /// Returns once the host frames have been read. With `in_flight`, their copies may still be
  /// running.
  void queue(std::span<CheckedFrame> frames, OutputImages images);

  void await();

 private:
  /// Both return how many of the frames, from the first on, go together. Those that need an upload
  /// are added to `host`.
  std::size_t queue_group(std::span<CheckedFrame> frames, const OutputImages& images);
  std::size_t choose_group(std::span<CheckedFrame> frames, HostFrames& host) const;

  void upload_and_launch(HostFrames& host, std::span<const CheckedFrame> group,
                         const OutputImages& images);
  void launch_kernel(std::span<const CheckedFrame> group, const OutputImages& images);

  Job& job_;
  FrameLaunch& launch_;
  Stream stream_;
  int in_flight_;
  StreamTimer timer_{job_.timing(job_.device()), Track::compute, stream_};
  Clock::time_point launched_at_;
  Budget::Reservation share_;
  std::shared_ptr<DeviceBuffer> staged_;
};

void GroupedLaunch::queue(std::span<CheckedFrame> frames, OutputImages images) {
  for (;;) {
    const std::size_t count = queue_group(frames, images);
    frames = frames.subspan(count);
    if (frames.empty()) {
      return;
    }
    images.data += count * images.image_bytes();
    await();
    job_.tick();
  }
}

std::size_t GroupedLaunch::queue_group(std::span<CheckedFrame> frames, const OutputImages& images) {
  if (!job_.device().is_gpu()) {
    frames = frames.first(std::min(frames.size(), frames_in_cpu_group));
  } else if (!std::ranges::all_of(frames,
                                  [](const auto& frame) { return frame.gpu.has_value(); })) {
    HostFrames host(images.filter);
    frames = frames.first(choose_group(frames, host));
    upload_and_launch(host, frames, images);
    launched_at_ = Clock::now();
    return frames.size();
  }
  launched_at_ = Clock::now();
  launch_kernel(frames, images);
  return frames.size();
}

std::size_t GroupedLaunch::choose_group(std::span<CheckedFrame> frames, HostFrames& host) const {
  const Budget& budget = *job_.device().budget;
  std::size_t count = 0;
  for (; count < frames.size() && host.size() <= budget.limit() / budget_shares; ++count) {
    if (frames[count].gpu) {
      continue;
    }
    if (host.size() != 0 && host.size() + frames[count].span.bytes + page_size > budget.limit()) {
      break;
    }
    host.add(frames[count]);
  }
  if (host.size() > budget.limit()) {
    throw Error(ErrorKind::memory,
                compose("the frames need {} on the GPU at once, and the memory budget is {}. "
                        "Raise {}.",
                        format_size(host.size()), format_size(budget.limit()),
                        option("EngineOptions::device_memory")));
  }
  return count;
}

void GroupedLaunch::upload_and_launch(HostFrames& host, std::span<const CheckedFrame> group,
                                      const OutputImages& images) {
  DeviceState& device = job_.device();
  share_ = device.budget->reserve(host.size(), host.size(), [this] { job_.tick(); });
  job_.report().record_pass_memory(host.size());
  staged_ = recurring_buffer(job_.runtime(), device, host.size());
  FrameUpload upload(job_, host, staged_, in_flight_ > 0 ? "submitted frames" : "frames");
  Event ready = upload.pass().queue_all();
  staged_->set_ready(ready);
  staged_->record_stream(stream_);
  launch_kernel(group, images);
  if (in_flight_ > 0) {
    upload.pass().leave(std::move(ready), in_flight_);
  } else {
    upload.pass().drain();
  }
  upload.finish();
}

void GroupedLaunch::launch_kernel(std::span<const CheckedFrame> group, const OutputImages& images) {
  timer_.time("frames", group.size() * images.image_bytes(),
              [&] { launch_.queue(stream_, group, images, job_.order().is_captured()); });
}

void GroupedLaunch::await() {
  launch_.await([this] { job_.tick(); });
  launch_.forget();
  staged_.reset();
  share_ = {};
  timer_.collect();
  const double seconds = to_seconds(Clock::now() - launched_at_);
  job_.report().add_pass({.compute_seconds = seconds,
                          .gpu_seconds = job_.device().is_gpu() ? seconds : 0,
                          .pass_seconds = seconds},
                         0);
}

}  // namespace

FrameLaunch::~FrameLaunch() {
  wait_until([this] { return has_passed(device_.events, end_); }, [] {});
}

void FrameLaunch::hold(const Frame& frame) {
  if (frame.owner) {
    owners_.push_back(frame.owner);
  }
  if (frame.array) {
    owners_.push_back(frame.array);
  }
}

void FrameLaunch::queue(Stream stream, std::span<const CheckedFrame> frames,
                        const OutputImages& images, bool is_captured) {
  std::vector<InputImage> inputs;
  std::vector<ByteRange> reads;
  inputs.reserve(frames.size());
  reads.reserve(frames.size());
  for (const CheckedFrame& frame : frames) {
    inputs.push_back(frame.image);
    reads.push_back(frame.span);
  }
  if (is_captured) {
    resize_frames(*device_.device, stream, inputs, reads, images);
    return;
  }
  try {
    resize_frames(*device_.device, stream, inputs, reads, images);
    end_ = device_.events.record(stream);
  } catch (...) {
    device_.device->drain(stream);
    throw;
  }
}

std::shared_ptr<QueuedBatch> FramePreprocessor::make(std::span<const Frame> frames,
                                                     const Output* out, const CallOptions& call,
                                                     Until until) {
  const TraceRange range("frames", std::ssize(frames));
  std::vector<CheckedFrame> checked = check_frames(frames, transform_, runtime_->platform());
  const std::uint64_t bytes = bytes_of_frames(checked);
  JobRequest request = frame_request(*runtime_, checked, out, call);
  if (until == Until::complete) {
    request.in_capture = InCapture::captured_if_queued;
    request.allow_non_blocking();
  }
  Job job(runtime_, request);
  DeviceState& device = job.device();

  auto queued = std::make_shared<QueuedBatch>(*runtime_, device, call.stream);
  FrameBatch& batch = queued->batch;
  if (out == nullptr) {
    batch.images = empty_images(*runtime_, device, transform_, frames.size());
  }
  void* data = out != nullptr ? checked_output(job, transform_, checked) : batch.images.data();
  batch.mappings.reserve(frames.size());
  for (std::size_t index = 0; index < frames.size(); ++index) {
    batch.mappings.push_back(checked[index].mapping);
    if (job.is_queued()) {
      job.pending().keep(frames[index].owner);
      job.pending().keep(frames[index].array);
    } else if (checked[index].gpu) {
      queued->launch.hold(frames[index]);
    }
  }
  await_or_queue_host_frames(job, checked);

  // The kernel for host frames depends on nothing that the caller has queued, and overlaps that.
  const bool shares_memory = out != nullptr || common_gpu(checked);
  Stream stream;
  if (job.is_queued()) {
    stream = job.pending().stream(StreamRole::compute);
    job.record_result(
        {data, byte_count(transform_.shape(frames.size()), transform_.options().dtype)});
    if (out == nullptr) {
      job.pending().writes(Access::buffer(batch.images));
    }
  } else {
    stream = shares_memory ? job.stream() : own_stream(device);
    job.follow_caller(stream);
  }
  job.order().forget_work();  // No other stream touches the caller's memory.

  GroupedLaunch groups(job, queued->launch, stream, until == Until::queued ? in_flight_ : 0);
  try {
    groups.queue(checked, transform_.output_images(data));
    if (job.is_queued()) {
      queued->launch.forget();
    } else if (until == Until::complete) {
      groups.await();
    } else if (shares_memory) {
      job.order().order_caller_after(device, queued->launch.end(), stream);
    }
  } catch (...) {
    job.announce_write();
    throw;
  }
  job.announce_write();
  job.report().expect_bytes(bytes);
  job.finish();
  return queued;
}

Stream FramePreprocessor::own_stream(DeviceState& device) {
  const std::scoped_lock lock(mutex_);
  return streams_.try_emplace(&device, device.streams, StreamRole::compute).first->second;
}

}  // namespace gpuferry::detail
