#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/exec/job.hpp"
#include "engine/memory/segment_list.hpp"
#include "gpuferry/options.hpp"

// What the transfers of many arrays have in common, whichever way they go.
namespace gpuferry::detail {

/// From this size on, an array repays asking whether it is pinned, or tied to another.
inline constexpr std::size_t large_array = mib;

/// What a message calls the array of this index.
[[nodiscard]] std::string name_in(const ManyOptions& options, std::size_t index);

/// The type that an array of a tree or a checkpoint gets. Its integers are ids, positions and
/// masks, which a float would round, and its 8-bit floats mean nothing without their scales.
[[nodiscard]] DType dtype_in_tree(DType own, std::optional<DType> asked);

/// The type and shape of an input. Throws unless it is an array.
[[nodiscard]] ArrayInfo array_form(const Input& input);

/// The memory of such an input.
[[nodiscard]] inline const MemoryView& source_of(const Operands& array) {
  return array.input.value().memory.value();
}

/// For each array the index of the first that it is **tied** to, which may be its own. Tied arrays
/// are the same view of one memory, and have elements.
[[nodiscard]] std::vector<std::size_t> find_tied(std::span<const MemoryView* const> arrays);

inline constexpr std::size_t max_culprits = 10;

/// "a, b and 30 more". `count` is how many there are, where only the first few are given.
[[nodiscard]] std::string list_culprits(std::span<const std::string> culprits,
                                        std::size_t count = 0);

/// Throws "`problem`: a, b and 30 more. `remedy`", unless there are no culprits.
void throw_if_any(std::span<const std::string> culprits, std::string_view problem,
                  std::string_view remedy);

/// Runs `code`, and puts the array's name before any error of gpuferry's.
void name_errors(const ManyOptions& options, std::size_t index, const std::function<void()>& code);

/// Checks that there is an output for each of so many arrays.
void require_one_each(std::size_t arrays, std::size_t outputs);

/// Checks the outputs before anything is written: each is memory that can take the array
/// `form_of(index)`, and no two overlap unless they are tied. Returns for each whether a later one
/// is tied to it, so that it can be left out.
[[nodiscard]] std::vector<bool> check_outputs(std::span<const Operands> arrays,
                                              const std::function<ArrayInfo(std::size_t)>& form_of,
                                              const ManyOptions& options);

/// For inputs that may lie among the outputs: throws if an output would overwrite an input,
/// unless it is that very view. `input_of(index)` is nothing for one that cannot.
void require_inputs_intact(std::span<const Operands> arrays,
                           const std::function<std::optional<MemoryView>(std::size_t)>& input_of,
                           const ManyOptions& options);

/// For a copy on the host that needs no pass: the job's workers share the parts of the list's run.
/// Returns how long they took.
[[nodiscard]] Clock::duration for_each_part(
    Job& job, const SegmentList& list,
    const std::function<void(const SegmentList::Overlap&)>& copy);

/// Tells the mirrors of the outputs' memory, as it ends, that they may have been written.
class WriteAnnouncer {
 public:
  /// It borrows both.
  WriteAnnouncer(Runtime& runtime, std::span<const Operands> arrays)
      : runtime_(runtime), arrays_(arrays) {}
  WriteAnnouncer(const WriteAnnouncer&) = delete;
  WriteAnnouncer& operator=(const WriteAnnouncer&) = delete;
  ~WriteAnnouncer();

 private:
  Runtime& runtime_;
  std::span<const Operands> arrays_;
};

}  // namespace gpuferry::detail
