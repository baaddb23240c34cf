#include "engine/ops/transfer/transfer.hpp"

#include <fmt/format.h>

#include <cmath>

#include "engine/core/dtype_traits.hpp"
#include "engine/exec/columns.hpp"
#include "engine/exec/matrices.hpp"
#include "engine/exec/narrow_input.hpp"
#include "engine/exec/pass/checking_op.hpp"
#include "engine/exec/pass/pass.hpp"
#include "engine/exec/prepare_input.hpp"
#include "engine/pipeline/tuning.hpp"
#include "gpuferry/error.hpp"
#include "kernels/convert/kernel.hpp"
#include "kernels/quantize/kernel.hpp"

namespace gpuferry::detail {
namespace {

class Conversion final : public CheckingOp {
 public:
  Conversion(Device& device, DType from, DType to, std::optional<Quantizer> quantizer)
      : CheckingOp(device), from_(from), to_(to), quantizer_(quantizer) {}

  [[nodiscard]] bool works_in_place() const override { return size_of(from_) == size_of(to_); }

  void run(const StepChunk& chunk, Stream stream) override {
    const std::int64_t count = chunk.tile.size();
    if (quantizer_) {
      quantize(device(), stream, count, from_, chunk.in, *quantizer_, chunk.out, fault_slot(chunk));
    } else {
      convert(device(), stream, count, from_, chunk.in, to_, chunk.out, fault_slot(chunk));
    }
  }

 private:
  DType from_;
  DType to_;
  std::optional<Quantizer> quantizer_;
};

std::optional<Quantizer> quantizer_for(const std::optional<Range>& range, DType to) {
  if (!range) {
    return std::nullopt;
  }
  if (to != DType::uint8) {
    throw Error(ErrorKind::argument,
                fmt::format("a range is for uint8 only, and the result is {}. Make it uint8, or "
                            "leave the range out.",
                            name_of(to)));
  }
  const auto [low, high] = *range;
  if (!std::isfinite(low) || !std::isfinite(high) || low >= high) {
    throw Error(ErrorKind::argument,
                fmt::format("the range is {} to {}. Give two finite numbers, the lower one first.",
                            low, high));
  }
  const double width = high - low;
  if (!std::isnormal(width) || !std::isfinite(width * Quantizer::top)) {
    throw Error(ErrorKind::argument,
                fmt::format("the range {} to {} is too {} to be cut into steps in float64.", low,
                            high, width > 1 ? "wide" : "narrow"));
  }
  return Quantizer{low, width};
}

[[noreturn]] void throw_bad_value(const std::string& prefix, const std::string& place, DType to,
                                  bool has_range) {
  const std::string cause =
      has_range ? "is NaN, which has no place in a range. Replace it, or choose a float type"
                : fmt::format("does not fit {}. Choose a type that can hold it", name_of(to));
  throw Error(ErrorKind::data, fmt::format("{}the value at {} {}.", prefix, place, cause));
}

/// Fewer cores than these convert pinned memory more slowly than the link carries it unconverted.
bool is_quicker_as_it_lies(Job& job) {
  constexpr int threads_to_outrun_link = 12;
  const JobInput& input = job.input();
  const int threads = job.devices().threads();
  const std::shared_ptr<const PinnedView> pinned = input.pinned();
  return pinned && threads < threads_to_outrun_link && pinned->suits(threads);
}

InputNarrowing narrow_input(Job& job, DType to, Layout layout) {
  JobInput& input = job.input();
  job.report().record_narrowing(size_of(input.info.dtype) / size_of(to));
  // No kernel transposes these, and a view is reordered far more quickly than a source.
  if (input.memory && input.info.shape.size() > 2) {
    const std::optional<MemoryView>& out = job.operands().out_memory;
    input.read_as(out ? out->layout() : layout);
  }
  return {job.runtime(), input, to};
}

/// A few kilobytes cross in less time than it takes to set up a pass, and a queued job needs none.
bool try_one_copy(Job& job, const JobOutput& target) {
  const JobInput& input = job.input();
  if (input.plain() == nullptr || target.plain() == nullptr) {
    return false;
  }
  const std::size_t bytes = input.bytes();
  const bool up = !input.memory->is_on_gpu();
  const bool down = !target.memory()->is_on_gpu();
  const MemoryView& host = up ? *input.memory : *target.memory();
  const bool is_small = bytes <= tuning.direct_copy && up != down &&
                        host.kind() != MemoryKind::partly_pinned &&
                        job.pending().queueing() == Queueing::none;
  if (!is_small && !job.is_queued()) {
    return false;
  }
  job.tick();
  const StreamRole role = up ? StreamRole::upload : StreamRole::download;
  const Stream stream = job.pending().stream(up || down ? role : StreamRole::compute);
  StreamTimer timer(job.timing(job.device()), down ? Track::download : Track::upload, stream);
  const Direction crossing = up ? Direction::upload : Direction::download;
  if (target.plain() != input.plain()) {
    timer.time("copy", bytes, [&] {
      job.device().device->copy(target.plain(), input.plain(), bytes,
                                up || down ? crossing : Direction::on_device, stream);
    });
  }
  job.settle();
  timer.collect();
  if (!job.is_queued()) {
    job.report().record_path(host.kind() == MemoryKind::pageable ? Path::direct : Path::pinned);
  }
  // A copy so small is all latency, so it counts as no stage's time.
  job.report().add_pass({.wire_bytes = up || down ? bytes : 0}, bytes);
  return true;
}

}  // namespace

Array run_transfer(Job& job, const TransferOptions& options, ResultSegments* many) {
  if (options.dtype || options.range) {
    choose_columns(job, options.columns, !output_needs_length(job));
  } else {
    choose_columns_to_copy(job, options.columns, !output_needs_length(job));
  }
  const JobInput& input = job.input();
  const DType to =
      output_dtype(job, options.dtype, options.range ? DType::uint8 : input.info.dtype);
  const std::optional<Quantizer> quantizer = quantizer_for(options.range, to);
  if (quantizer) {
    require_arithmetic(input.info.dtype, input.prefix());
  } else if (input.info.dtype != to) {
    require_convertible(input.info.dtype, to, input.prefix());
  }
  if (!input.knows_length() && output_needs_length(job)) {
    spill_input(job);
  }

  std::optional<InputNarrowing> narrowing;
  if (!quantizer && shrinks_as(input, to, job.device()) && !is_quicker_as_it_lies(job)) {
    narrowing.emplace(narrow_input(job, to, options.layout));
  }

  const DType from = input.info.dtype;
  ArrayInfo result{to, input.info.shape, options.layout, input.info.column_names};
  result.scaled_dtype = options.dtype ? std::nullopt : input.info.scaled_dtype;
  JobOutput target(job, std::move(result), many);
  const bool converts = from != to || quantizer.has_value();
  const bool transposes = match_layouts(job, target, converts);
  target.begin();
  if (input.is_empty() || (!converts && !transposes && try_one_copy(job, target))) {
    return target.commit(0);
  }
  Conversion conversion(*job.device().device, from, to, quantizer);
  if (converts) {
    detach_if_queued(job, conversion);
  }
  const Matrix matrix = matrix_for(input.info, Per::array, transposes);
  std::int64_t rows = 0;
  if (!converts || transposes || !try_one_launch(job, conversion, matrix, target)) {
    rows = run_pass(job, {.name = "transfer pass",
                          .input = input,
                          .matrix = matrix,
                          .op = converts ? &conversion : nullptr,
                          .target = &target,
                          .out_matrix = matrix_for(target.info(), Per::array, transposes),
                          .compress = options.compress});
  }
  const bool has_range = quantizer.has_value();
  if (narrowing) {
    narrowing->finish();
    if (const std::optional<std::string> place = narrowing->fault_place()) {
      throw_bad_value(input.prefix(), *place, to, has_range);
    }
  } else if (converts) {
    conversion.check(job, [info = input.info, prefix = input.prefix(), to, has_range](
                              std::uint64_t fault, const Tiling& tiling) {
      throw_bad_value(prefix, describe_place(info, tiling, static_cast<std::int64_t>(fault)), to,
                      has_range);
    });
  }
  job.settle();
  return target.commit(rows);
}

}  // namespace gpuferry::detail
