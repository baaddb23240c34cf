#include "kernels/parse_text/kernel.hpp"

#include <fast_float/fast_float.h>

#include <span>

#include "kernels/common/emulated_grid.hpp"
#include "kernels/parse_text/body.hpp"

namespace gpuferry::detail {
namespace {

template <class T>
ByteRange range_of(const T* first, std::int64_t count) {
  return {first, first == nullptr ? 0 : static_cast<std::size_t>(count) * sizeof(T)};
}

}  // namespace

std::span<const std::uint64_t> csv::powers_of_five() {
  using Powers = fast_float::powers;
  static_assert(Powers::smallest_power_of_five == min_power_of_ten &&
                Powers::largest_power_of_five == max_power_of_ten);
  return Powers::power_of_five_128;
}

std::size_t text_scratch_bytes(std::size_t max_piece) {
  const auto tiles =
      static_cast<std::size_t>(cuda::text_tiles(static_cast<std::int64_t>(max_piece)));
  return sizeof(cuda::TextCarry) + (tiles * (sizeof(csv::TextCount) + sizeof(csv::QuoteMap)));
}

// The CPU device has a parser of its own, so only a simulated GPU runs the CPU form.
void parse_text(Device& device, Stream stream, const TextParse& parse) {
  Launch launch{
      .name = "parse text",
      .reads = {range_of(parse.text, parse.size), range_of(parse.columns, parse.table.columns),
                range_of(parse.powers, std::ssize(csv::powers_of_five()))},
      .writes = {{parse.scratch, text_scratch_bytes(static_cast<std::size_t>(parse.size))},
                 range_of(parse.out, parse.out_bytes),
                 range_of(parse.stretches, parse.stretch_count + 2),
                 range_of(parse.column_findings, parse.table.columns)},
      .cpu = [=](Executor& /*executor*/) { cuda::run_parse_text(cuda::EmulatedGrid{}, parse); },
  };
#if GPUFERRY_WITH_CUDA
  launch.cuda = [=](Stream on) { cuda::parse_text(on, parse); };
#endif
  device.launch(launch, stream);
}

}  // namespace gpuferry::detail
