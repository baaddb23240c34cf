#include <snappy.h>
#include <zstd.h>

#include <optional>
#include <string>

#include "tests/fuzz/harness.hpp"
#include "tests/support/emulated_pages.hpp"

// Compares the kernels that inflate pages, on the emulated grid, with the codecs' own libraries. An
// input is a Zstandard frame that gives its size, or else a Snappy stream.

namespace gpuferry::fuzz {
namespace {

constexpr std::size_t max_inflated = 300'000;

bool agrees_with_snappy(const testing::EmulatedGrid& grid, std::string_view stream) {
  std::size_t size = 0;
  if (!snappy::GetUncompressedLength(stream.data(), stream.size(), &size) || size > max_inflated) {
    return !testing::emulated_inflate(grid, detail::PageCodec::snappy, stream, 100);
  }
  std::string expected;
  const bool is_sound = snappy::Uncompress(stream.data(), stream.size(), &expected);
  return testing::emulated_inflate(grid, detail::PageCodec::snappy, stream, size) ==
         (is_sound ? std::optional(expected) : std::nullopt);
}

/// The kernel is the stricter, and what it refuses goes to the library.
bool agrees_with_zstd(const testing::EmulatedGrid& grid, std::string_view frame) {
  const std::size_t claimed = ZSTD_getFrameContentSize(frame.data(), frame.size());
  std::string expected(claimed <= max_inflated ? claimed : 1000, '\0');
  const std::size_t size =
      ZSTD_decompress(expected.data(), expected.size(), frame.data(), frame.size());
  const auto got = testing::emulated_inflate(grid, detail::PageCodec::zstd, frame, expected.size());
  return !got || (size == expected.size() && got == expected);
}

}  // namespace
}  // namespace gpuferry::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gpuferry::fuzz;
  const std::string_view input = text_of(data, size);
  const gpuferry::testing::EmulatedGrid grid{.backwards = size % 2 == 0};
  const bool is_zstd = input.starts_with("\x28\xb5\x2f\xfd");
  if (!(is_zstd ? agrees_with_zstd(grid, input) : agrees_with_snappy(grid, input))) {
    std::abort();
  }
  return 0;
}
