#include "engine/exec/caller_streams.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/core/compose.hpp"
#include "engine/trace/nvtx.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {

void throw_in_capture(std::string_view call) {
  throw Error(ErrorKind::argument,
              fmt::format("{} cannot be captured in a CUDA graph, and a stream that it follows is "
                          "being captured. Call it before the capture, or between the replays.",
                          call));
}

void throw_form_in_capture(std::string_view call) {
  throw Error(ErrorKind::argument,
              compose("{} cannot be captured in a CUDA graph in this form, and a stream that it "
                      "follows is being captured. Give it {}, and an input and an output that are "
                      "dense arrays on the GPU.",
                      call, flag("CallOptions::non_blocking")));
}

Stream CallerStreams::home_on(int gpu) {
  if (call_.stream != nullptr) {
    return call_.stream;
  }
  const auto found = std::ranges::find_if(library_streams(), [gpu](const LibraryStream& current) {
    return current.gpu == gpu && current.stream != nullptr;
  });
  return found != library_streams().end() ? found->stream : Stream();
}

const std::vector<LibraryStream>& CallerStreams::library_streams() {
  if (!library_streams_) {
    library_streams_ =
        call_.library_streams ? call_.library_streams() : std::vector<LibraryStream>();
  }
  return *library_streams_;
}

// The legacy stream cannot be captured itself, so a call that has only that asks nothing.
bool CallerStreams::is_capturing(Device& gpu) {
  const auto captures = [&gpu](Stream stream) {
    return stream != nullptr && gpu.is_capturing(stream);
  };
  if (captures(call_.stream)) {
    return true;
  }
  checked_on_ = call_.stream != nullptr ? &gpu : nullptr;
  return std::ranges::any_of(library_streams(), captures, &LibraryStream::stream);
}

void CallerStreams::fence_dropped_arrays() {
  SharedArrays& arrays = *runtime_.process().arrays();
  if (!arrays.awaits_fences() || is_engine_thread()) {
    return;
  }
  std::ignore = library_streams();  // What the caller's function throws should end the call.
  arrays.record_fences([this](Device& gpu) { return !is_capturing(gpu) && !gpu.is_capturing({}); });
}

CallerWork CallerStreams::work_on(std::span<const int> gpus, const BufferUsers& users) {
  CallerWork work;
  if (gpus.empty()) {
    return work;
  }
  Platform& platform = runtime_.platform();
  const auto follow_where_it_runs = [&](const LibraryStream& user) {
    const std::optional<int> its_gpu = user.gpu ? user.gpu : platform.gpu_of(user.stream);
    for (const int gpu : gpus) {
      if (its_gpu.value_or(gpu) == gpu) {
        follow(work, gpu, user);
      }
    }
  };
  follow_where_it_runs({call_.stream});
  for (const LibraryStream& current : library_streams()) {
    if (current.owns_operand || follows_exports()) {
      follow_where_it_runs(current);
    }
  }
  for (const LibraryStream& user : users.streams) {
    follow(work, platform.gpu_of(user.stream).value_or(gpus.front()), user);
  }
  if (users.has_unknown && !work.is_incomplete) {
    Events& events = runtime_.gpu(gpus.front()).events;
    work.queued.add(events, events.record_all());
  }
  return work;
}

void CallerStreams::follow(CallerWork& work, int gpu, const LibraryStream& user) {
  DeviceState& state = runtime_.gpu(gpu);
  const auto is_same = [&](const CallerWork::Followed& known) {
    return known.gpu == &state && is_same_stream(known.user.stream, user.stream);
  };
  if (std::ranges::any_of(work.streams, is_same)) {
    return;
  }
  const bool is_checked = checked_on_ == state.device.get() && user.stream == call_.stream;
  if (!is_checked && state.device->is_capturing(user.stream)) {
    work.is_incomplete = true;
    return;
  }
  work.streams.push_back({&state, user});
  if (unrecorded_.first != &state || !is_same_stream(unrecorded_.second, user.stream)) {
    work.queued.add(state.events, state.events.record_if_busy(user.stream));
  }
}

}  // namespace gpuferry::detail
