#include <array>

#include "tests/fuzz/harness.hpp"
#include "tests/fuzz/simulated_gpu.hpp"
#include "tests/fuzz/text_options.hpp"
#include "tests/support/emulated_text.hpp"
#include "tests/support/text_outcome.hpp"

// Compares the kernels that parse text, on the emulated grid, with the host's parser. An input has
// two bytes of options, one that says how the text is cut, and then the text.

namespace gpuferry::fuzz {
namespace {

using namespace testing;

/// With a text that no sample has vetted, and buffers of their exact sizes.
void run_bodies(std::string_view text, const TextOptions& options, unsigned cuts) {
  const detail::csv::TableRule table{.delimiter = options.delimiter.value_or('\t'),
                                     .has_quotes = !options.no_quotes,
                                     .escape = options.escape.value_or('"'),
                                     .decimal = options.decimal.value_or('.'),
                                     .columns = 1 + (cuts % 4),
                                     .max_cells = 6};
  const EmulatedText whole({}, text, table, 20, [&] { return text.size(); });
  const EmulatedText pieces(
      {.backwards = true}, text, table, 20,
      [size = std::size_t{1} + (cuts / 4)]() mutable { return std::exchange(size, 3 * size); });
  require_nothing(whole.agrees_with(pieces) ? "" : "the cuts change the result");
}

void run_jobs(std::string_view text, const TextOptions& options, unsigned cuts) {
  static SimulatedGpu simulated({.chunk = 1 << 10});
  Engine& gpu = simulated.engine();
  // A short sample leaves the kernels more to find out.
  TextFiles files{{file_with(text)},
                  options,
                  {.block = std::array{3, 17, 64, 4096}[cuts % 4], .sample = 1, .min_for_gpu = 0}};
  if ((cuts & 12U) == 8U) {
    files.options.encoding = "latin1";  // Text that is decoded is parsed as it arrives.
    require_nothing(difference_of(stream_outcome(gpu, files), stream_outcome(engine(), files)));
  } else if ((cuts & 4U) == 0) {
    require_nothing(difference_of(download_outcome(gpu, files), download_outcome(engine(), files)));
  } else {
    const BatchOptions batches{.batch_size = 50, .shuffle = (cuts & 8U) != 0, .shuffle_rows = 100};
    require_nothing(difference_of(batches_outcome(gpu, files, batches),
                                  batches_outcome(engine(), files, batches)));
  }
  simulated.require_no_violation();
}

}  // namespace
}  // namespace gpuferry::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gpuferry::fuzz;
  if (size < 4) {
    return other_format;
  }
  const gpuferry::TextOptions options = text_options(data[0] + (256U * data[1]));
  std::string text(text_of(data + 3, size - 3));
  run_bodies(text, options, data[2]);
  // Copies of the first row after the header go past the sample, or past the end of a tile.
  const std::size_t start = text.find('\n') + 1;
  const std::string row = text.substr(start, text.find('\n', start) + 1 - start);
  const std::size_t bytes = data[1] >> 4U == 15 ? 8100 : 16 * row.size() * ((data[1] >> 4U) & 1U);
  for (std::size_t added = 0; added < bytes && !row.empty(); added += row.size()) {
    text.insert(start, row);
  }
  run_jobs(text, options, data[2]);
  return 0;
}
