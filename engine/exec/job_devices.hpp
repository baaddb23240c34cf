#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/exec/cost_model/calibration.hpp"
#include "engine/exec/device_choice.hpp"
#include "engine/exec/operands.hpp"
#include "engine/exec/pass/chunk_op.hpp"
#include "gpuferry/chunk.hpp"

namespace gpuferry::detail {

/// The devices that share a job's chunks, one for each lane. A GPU may have several lanes, which
/// then share its budget.
class Team {
 public:
  explicit Team(std::vector<DeviceState*> lanes) : lanes_(std::move(lanes)) {}

  [[nodiscard]] std::size_t size() const noexcept { return lanes_.size(); }
  [[nodiscard]] DeviceState& operator[](std::size_t lane) const noexcept { return *lanes_[lane]; }

  /// Each device once, in the order in which every job reserves their budgets.
  [[nodiscard]] std::vector<DeviceState*> devices() const;
  [[nodiscard]] std::size_t lanes_on(const DeviceState& device) const noexcept;

  /// The device memory that every lane can count on.
  [[nodiscard]] std::size_t device_limit() const noexcept;

  /// One for each lane.
  [[nodiscard]] std::vector<std::unique_ptr<ChunkOp>> branches(ChunkOp& op) const;

  /// As "cuda:0,1".
  [[nodiscard]] std::string name() const;

 private:
  std::vector<DeviceState*> lanes_;
};

/// What a job does with its data, as far as the choice of its device depends on that.
struct JobNeeds {
  bool only_moves = false;       ///< It computes nothing but a change of type or layout.
  const Steps* steps = nullptr;  ///< A user's.
  std::optional<Work> work{};    ///< Set if the cost model knows it.
  bool only_learns = false;      ///< It has no output.
};

/// The devices and the threads that one job runs on.
class JobDevices {
 public:
  /// `input_gpu` is the GPU that holds the input, and `result` where a returned result goes.
  JobDevices(Runtime& runtime, const CallOptions& call, const JobNeeds& needs,
             const Operands& operands, std::optional<int> input_gpu, Place result);

  /// The device for all that is not shared.
  [[nodiscard]] DeviceState& first() const noexcept { return *first_; }
  [[nodiscard]] int threads() const noexcept { return threads_; }
  [[nodiscard]] bool has_user_step() const noexcept { return has_user_step_; }
  [[nodiscard]] bool names_several_gpus() const noexcept { return gpus_.size() > 1; }

  /// Opens the named GPUs at the first call, but no more than the input has chunks.
  [[nodiscard]] const Team& team(Runtime& runtime, const JobInput& input);
  /// For a job whose chunks are not of the usual size. Call it before `team`.
  void expect_chunks(std::size_t chunks) noexcept { chunks_ = chunks; }

  void record_shared_pass() noexcept { has_shared_ = true; }
  /// Of those that did the work, as in "cuda:0,1".
  [[nodiscard]] std::string name() const;

 private:
  void consult_cost_model(Runtime& runtime, const CallOptions& call, const JobNeeds& needs,
                          const Operands& operands, DeviceRequest& wanted);

  DeviceState* first_ = nullptr;
  int threads_;
  bool has_user_step_;
  std::vector<int> gpus_;  ///< Empty unless several may share the job.
  std::optional<std::size_t> chunks_;
  std::optional<Team> team_;
  bool has_shared_ = false;
};

/// How many chunks of the usual size hold so many bytes.
[[nodiscard]] std::size_t usual_chunks(const Runtime& runtime, std::size_t bytes);

}  // namespace gpuferry::detail
