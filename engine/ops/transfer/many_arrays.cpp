#include "engine/ops/transfer/many_arrays.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <unordered_map>
#include <utility>
#include <variant>

#include "engine/core/compose.hpp"
#include "engine/core/dtype_traits.hpp"
#include "engine/exec/access.hpp"
#include "engine/exec/job_executor.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

const std::byte* start_of(const MemoryView& memory) {
  return static_cast<const std::byte*>(memory.span().start);
}

/// The bytes that a view spans within each `period`, by those of its axes that are no multiple of
/// it.
std::int64_t span_within(const MemoryView& view, std::int64_t period) {
  const Strides strides = view.strides();
  auto bytes = static_cast<std::int64_t>(size_of(view.dtype()));
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    bytes += strides[axis] % period == 0 ? 0 : (view.shape()[axis] - 1) * std::abs(strides[axis]);
  }
  return bytes;
}

/// Whether two views take turns in the same rows without meeting, as two ranges of columns do.
bool interleave(const MemoryView& first, const MemoryView& later) {
  return std::ranges::any_of(first.strides(), [&](std::int64_t stride) {
    const std::int64_t period = std::abs(stride);
    const std::int64_t shift = period == 0 ? 0 : (start_of(later) - start_of(first)) % period;
    return shift != 0 && span_within(first, period) <= shift &&
           shift + span_within(later, period) <= period;
  });
}

}  // namespace

std::string name_in(const ManyOptions& options, std::size_t index) {
  return options.name_of ? options.name_of(index) : fmt::format("array {}", index);
}

DType dtype_in_tree(DType own, std::optional<DType> asked) {
  return is_float(own) ? asked.value_or(own) : own;
}

ArrayInfo array_form(const Input& input) {
  return std::visit(
      []<class Data>(const Data& data) -> ArrayInfo {
        if constexpr (std::is_same_v<Data, std::shared_ptr<Source>>) {
          throw Error(ErrorKind::argument, "it is a file or a table. Give an array.");
        } else {
          return {data.dtype, data.shape};
        }
      },
      Access::data(input));
}

std::vector<std::size_t> find_tied(std::span<const MemoryView* const> arrays) {
  std::unordered_multimap<const void*, std::size_t> firsts;
  std::vector<std::size_t> tied;
  tied.reserve(arrays.size());
  for (const MemoryView* array : arrays) {
    const auto [begin, end] = firsts.equal_range(array->data());
    const auto found = std::find_if(begin, end, [&](const auto& entry) {
      const MemoryView& first = *arrays[entry.second];
      return array->coincides(first) && array->dtype() == first.dtype() &&
             array->host_view().byte_swapped == first.host_view().byte_swapped;
    });
    const bool is_first = found == end;
    tied.push_back(is_first ? tied.size() : found->second);
    if (is_first && array->span().bytes != 0) {
      firsts.emplace(array->data(), tied.back());
    }
  }
  return tied;
}

std::string list_culprits(std::span<const std::string> culprits, std::size_t count) {
  const auto named = culprits.first(std::min(culprits.size(), max_culprits));
  const std::size_t others = std::max(count, culprits.size()) - named.size();
  return fmt::format("{}{}", fmt::join(named, ", "),
                     others != 0 ? fmt::format(" and {} more", others) : "");
}

void throw_if_any(std::span<const std::string> culprits, std::string_view problem,
                  std::string_view remedy) {
  if (!culprits.empty()) {
    throw Error(ErrorKind::argument,
                fmt::format("{}: {}. {}", problem, list_culprits(culprits), remedy));
  }
}

void name_errors(const ManyOptions& options, std::size_t index, const std::function<void()>& code) {
  try {
    code();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::argument && error.kind() != ErrorKind::data) {
      throw;
    }
    throw Error(error.kind(), compose("{}: {}", name_in(options, index), error.message()));
  }
}

void require_one_each(std::size_t arrays, std::size_t outputs) {
  if (arrays != outputs) {
    throw Error(
        ErrorKind::argument,
        fmt::format("there are {} arrays and {} outputs. Give one for each.", arrays, outputs));
  }
}

std::vector<bool> check_outputs(std::span<const Operands> arrays,
                                const std::function<ArrayInfo(std::size_t)>& form_of,
                                const ManyOptions& options) {
  std::vector<std::string> culprits;
  std::vector<std::string> other_types;
  std::vector<std::size_t> by_address;
  for (std::size_t index = 0; index < arrays.size(); ++index) {
    const std::optional<MemoryView>& out = arrays[index].out_memory;
    const ArrayInfo form = form_of(index);
    if (!out || out->shape() != form.shape) {
      culprits.push_back(fmt::format("{} is {} and its output {}", name_in(options, index),
                                     to_string(form.shape),
                                     out ? to_string(out->shape()) : "no array"));
    } else if (!is_convertible(form.dtype, out->dtype())) {
      other_types.push_back(fmt::format("{} is {} and its output {}", name_in(options, index),
                                        name_of(form.dtype), name_of(out->dtype())));
    } else if (out->span().bytes != 0) {
      by_address.push_back(index);
    }
  }
  throw_if_any(culprits, "the shapes differ", "Give outputs of the arrays' shapes.");
  throw_if_any(other_types, "some types cannot be converted", "Give outputs of the arrays' types.");

  const auto out = [&](std::size_t index) -> const MemoryView& {
    return arrays[index].out_memory.value();
  };
  std::ranges::stable_sort(by_address, std::less(),
                           [&](std::size_t index) { return start_of(out(index)); });
  std::vector<bool> is_replaced(arrays.size());
  std::vector<std::size_t> open;  // The earlier ones whose spans reach this far.
  for (const std::size_t index : by_address) {
    std::erase_if(open, [&](std::size_t earlier) { return !out(earlier).may_overlap(out(index)); });
    const auto met = std::ranges::find_if(
        open, [&](std::size_t earlier) { return !interleave(out(earlier), out(index)); });
    if (met == open.end()) {
      open.push_back(index);
    } else if (out(index).coincides(out(*met)) && out(index).dtype() == out(*met).dtype()) {
      is_replaced[std::exchange(*met, index)] = true;
    } else {
      culprits.push_back(fmt::format("{} and {}", name_in(options, *met), name_in(options, index)));
    }
  }
  throw_if_any(culprits, "some outputs overlap, and are not the same array",
               "Give each its own memory.");
  return is_replaced;
}

void require_inputs_intact(std::span<const Operands> arrays,
                           const std::function<std::optional<MemoryView>(std::size_t)>& input_of,
                           const ManyOptions& options) {
  struct Use {
    ByteRange range;
    std::size_t array;
    bool is_output;
  };
  std::vector<Use> uses;
  for (std::size_t index = 0; index < arrays.size(); ++index) {
    const std::optional<MemoryView> input = input_of(index);
    const MemoryView& output = arrays[index].out_memory.value();
    if (input && input->span().bytes != 0) {
      uses.push_back({input->span(), index, false});
    }
    const bool stays = input && input->coincides(output) && input->dtype() == output.dtype() &&
                       input->host_view().byte_swapped == output.host_view().byte_swapped;
    if (output.span().bytes != 0 && !stays) {
      uses.push_back({output.span(), index, true});
    }
  }
  std::ranges::sort(uses, {}, [](const Use& use) { return use.range.begin(); });
  std::array<const Use*, 2> furthest{};  // The input and the output so far that end last.
  std::vector<std::string> culprits;
  for (const Use& use : uses) {
    if (const Use* other = furthest[use.is_output ? 0 : 1];
        other != nullptr && other->range.overlaps(use.range)) {
      culprits.push_back(
          fmt::format("{} and {}", name_in(options, other->array), name_in(options, use.array)));
    }
    const Use*& own = furthest[use.is_output ? 1 : 0];
    own = own == nullptr || own->range.end() < use.range.end() ? &use : own;
  }
  throw_if_any(culprits, "some outputs overlap the inputs", "Give separate memory.");
}

Clock::duration for_each_part(Job& job, const SegmentList& list,
                              const std::function<void(const SegmentList::Overlap&)>& copy) {
  constexpr std::size_t piece = mib;
  const Clock::time_point start = Clock::now();
  JobExecutor(job).for_each(
      static_cast<std::int64_t>(divide_up(list.bytes(), piece)), [&](std::int64_t index) {
        list.for_each(static_cast<std::size_t>(index) * piece, piece, std::cref(copy));
      });
  return Clock::now() - start;
}

WriteAnnouncer::~WriteAnnouncer() {
  for (const Operands& array : arrays_) {
    if (array.out_memory) {
      runtime_.process().announce(*array.out_memory);
    }
  }
}

}  // namespace gpuferry::detail
