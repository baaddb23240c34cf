#include <algorithm>
#include <cstdio>

#include "engine/exec/engine_factory.hpp"
#include "engine/exec/process_state.hpp"
#include "engine/io/parquet/parquet_metadata.hpp"
#include "tests/fuzz/harness.hpp"
#include "tests/support/parquet_outcome.hpp"
#include "tests/support/simulated/platform.hpp"

// Compares a simulated GPU's reading of a Parquet file, from its Thrift to its records, with that
// of Arrow on the CPU device. The GPU may overlook damage in what it does not need, such as a
// page's statistics.

namespace gpuferry::fuzz {
namespace {

using namespace testing;

void require_that(bool holds, const std::string& fault) {
  if (!holds) {
    std::fputs((fault + "\n").c_str(), stderr);
    std::abort();
  }
}

void compare_devices(const std::shared_ptr<Source>& source) {
  static const auto platform = std::make_shared<SimulatedPlatform>(SimulatedOptions{});
  static const auto process = std::make_shared<detail::ProcessState>();
  static Engine gpu = detail::make_engine(
      {.device = "cuda", .threads = 1, .device_memory = 4 << 20, .cache_dir = ""}, platform,
      process);
  const TableOutcome expected(engine(), source);
  const TableOutcome got(gpu, source);
  require_that(!expected.error.empty() || got.content == expected.content,
               "the GPU's result differs. " + got.error);
  for (const std::string& violation : platform->take_violations()) {
    require_that(false, violation);
  }
}

}  // namespace
}  // namespace gpuferry::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gpuferry;
  const std::string_view content = fuzz::text_of(data, size);
  std::ignore = detail::read_file_metadata(content);
  if (!content.starts_with("PAR1")) {
    return fuzz::other_format;
  }
  try {
    const std::shared_ptr<Source> source = testing::open_for_kernels(fuzz::file_with(content));
    if (element_count(source->info().shape) < 100'000) {
      fuzz::compare_devices(source);
    }
  } catch (const Error&) {
    // A refusal is a right answer.
  }
  return 0;
}
