#pragma once

#include <cstdint>
#include <optional>

#include "engine/ops/transfer/job_series.hpp"
#include "engine/ops/transfer/many_arrays.hpp"
#include "kernels/copy_rows/rule.hpp"

namespace gpuferry::detail {

/// The indices of one side of `copy_rows`, if it has any.
///
/// No row is copied before they have been checked: on the host by `check_on_host`, or else by a
/// kernel that `queue_on_gpu` launches. A call that does not wait needs the kernel for indices that
/// queued work has yet to write.
class RowList {
 public:
  /// `name` is a literal, and `given` is borrowed. It has rows of `array`, and each only once if
  /// that is the copy's `out`.
  RowList(JobSeries& series, const char* name, const std::optional<Input>& given,
          const MemoryView& array, const MemoryView& out);

  [[nodiscard]] bool is_given() const noexcept { return given_.has_value(); }
  /// How many rows it takes.
  [[nodiscard]] std::int64_t count() const noexcept { return count_; }

  /// Whether a kernel on this GPU can check them where they lie.
  [[nodiscard]] bool is_readable_by(int gpu, bool takes_pinned) const;

  /// Whether they are in pageable memory, and so many that a kernel checks a copy of them sooner
  /// than the host checks them.
  [[nodiscard]] bool is_long_on_host() const;

  /// Throws an error that lists the bad ones.
  void check_on_host();
  /// After that. Null if none are given.
  [[nodiscard]] const std::int64_t* on_host() const noexcept { return on_host_; }
  [[nodiscard]] bool needs_check() const noexcept { return is_given() && !is_checked_; }

  /// Adds the indices, if the GPU is to read them.
  void describe(CallerMemory& memory) const;
  /// Takes the memory for a list on the job's GPU, and returns where that will be.
  [[nodiscard]] const std::int64_t* prepare_on_gpu(Job& job);
  void queue_on_gpu(Device& device, Stream stream, FaultSlot fault) const;

 private:
  [[nodiscard]] const MemoryView& memory() const { return source_of(located_.value()); }

  [[nodiscard]] bool suits_kernel() const;
  /// A pinned copy for the job's work, or null.
  [[nodiscard]] static const void* stage(Job& job, const void* indices, std::size_t bytes);

  JobSeries& series_;
  const char* name_;
  const std::optional<Input>& given_;
  std::optional<Operands> located_;
  std::int64_t rows_;
  std::int64_t count_;
  bool may_repeat_;
  bool lies_in_output_ = false;  ///< The copy would then change it after its check.

  bool is_checked_ = false;
  HostArray converted_;
  const std::int64_t* on_host_ = nullptr;
  const void* staged_ = nullptr;
  RowCheck on_gpu_;
};

}  // namespace gpuferry::detail
