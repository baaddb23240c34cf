#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/device/queued_work.hpp"
#include "engine/exec/runtime.hpp"

namespace gpuferry::detail {

/// The work that a call has to follow, as it was at one moment.
struct CallerWork {
  struct Followed {
    DeviceState* gpu;
    LibraryStream user;
  };

  QueuedWork queued;
  std::vector<Followed> streams;  ///< Busy or not.
  bool is_incomplete = false;     ///< A stream is being captured, and had to be left out.
};

/// The one rule of which streams a call follows, for every call and every operand.
///
/// A call always follows `CallOptions::stream`, the streams that were recorded on its arrays, and
/// the current stream of a library that owns an operand. If it names no stream, it also follows the
/// current streams of all libraries, and the streams that its arrays were exported on.
///
/// Make it on the calling thread, and use it at once: the streams are that thread's.
class CallerStreams {
 public:
  /// It borrows both.
  CallerStreams(Runtime& runtime, const CallOptions& call) : runtime_(runtime), call_(call) {}

  /// Whether the thread is capturing a CUDA graph, as far as its streams tell.
  [[nodiscard]] bool is_capturing(Device& gpu);

  /// Fences the arrays that other libraries have dropped. That would spoil any capture, so it waits
  /// for a user's thread that is not capturing.
  void fence_dropped_arrays();

  /// The one among the followed streams that work on this GPU is queued on, where it is queued on
  /// any of them: the named stream, else a library's current one, else the default.
  [[nodiscard]] Stream home_on(int gpu);

  /// That stream will be listed as followed, but nothing is recorded on it.
  void leave_unrecorded(const DeviceState& gpu, Stream home) noexcept {
    unrecorded_ = {&gpu, home};
  }

  /// The work queued by now on the followed streams of these GPUs. `users` are those of the call's
  /// arrays, which are on the first.
  [[nodiscard]] CallerWork work_on(std::span<const int> gpus, const BufferUsers& users = {});

  /// Whether the call follows the streams that its arrays were exported on.
  [[nodiscard]] bool follows_exports() const noexcept { return call_.stream == nullptr; }

  /// They are asked for at the first need, since that may cost a binding its interpreter's lock.
  [[nodiscard]] const std::vector<LibraryStream>& library_streams();

 private:
  void follow(CallerWork& work, int gpu, const LibraryStream& user);

  Runtime& runtime_;
  const CallOptions& call_;
  std::optional<std::vector<LibraryStream>> library_streams_;
  std::pair<const DeviceState*, Stream> unrecorded_{};
  const Device* checked_on_ =
      nullptr;  ///< Where the call's own stream is known not to be captured.
};

[[noreturn]] void throw_in_capture(std::string_view call);
/// For a call of which some forms can be captured.
[[noreturn]] void throw_form_in_capture(std::string_view call);

}  // namespace gpuferry::detail
