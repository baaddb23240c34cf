#pragma once

#include <cstdint>
#include <optional>

#include "engine/exec/pass/input_cache.hpp"
#include "engine/exec/pass/pass_plan.hpp"

namespace gpuferry::detail {

/// The passes of a job that goes over its input several times. Between them the input stays on the
/// device wherever there is room for it, so that it crosses once.
class MultiPass {
 public:
  /// `result` is set if the last pass writes a result in the input's layout.
  MultiPass(Job& job, const Matrix& matrix, const JobOutput* result);

  /// Where the passes after the first find the input.
  [[nodiscard]] const JobInput& later_input() const { return landed_ ? *landed_ : job_.input(); }

  /// `last` is the pass that writes the result, if there is one. Else it is null.
  void plan(ChunkOp& first, const PassSpec* last, bool has_middle_passes);

  /// After `plan`: whether the later passes find the input in the device's memory.
  [[nodiscard]] bool input_stays() const { return landed_ || cache_ || !input_travels(); }

  void run_first();

  /// `spec` reads `later_input()`. Returns what `run_pass` does.
  std::int64_t run_later(const PassSpec& spec);

 private:
  [[nodiscard]] bool input_travels() const;
  [[nodiscard]] PassSpec reading_cache(PassSpec spec) const;
  bool try_to_keep_input(const PassSpec* last);
  bool try_to_keep_blocks();

  Job& job_;
  DeviceState& device_;
  PassSpec first_;
  PassPlan first_plan_;
  PassPlan last_plan_;
  std::optional<JobInput> landed_;
  CachedChunks result_place_;  ///< Where the input lands in the result.
  InputCache cache_;
};

}  // namespace gpuferry::detail
