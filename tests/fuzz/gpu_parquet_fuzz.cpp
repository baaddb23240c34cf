#include "engine/io/parquet/parquet_metadata.hpp"
#include "tests/fuzz/harness.hpp"
#include "tests/fuzz/simulated_gpu.hpp"
#include "tests/support/parquet_outcome.hpp"

// Compares a simulated GPU's reading of a Parquet file, from its Thrift to its records, with that
// of Arrow on the CPU device. The GPU may overlook damage in what it does not need, such as a
// page's statistics.

namespace gpuferry::fuzz {
namespace {

using namespace testing;

void compare_devices(const std::shared_ptr<Source>& source) {
  static SimulatedGpu simulated({.device_memory = 4 << 20});
  const TableOutcome expected(engine(), source);
  const TableOutcome got(simulated.engine(), source);
  if (expected.error.empty() && got.content != expected.content) {
    require_nothing("the GPU's result differs. " + got.error);
  }
  simulated.require_no_violation();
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
