#include <array>

#include "tests/fuzz/harness.hpp"
#include "tests/support/emulated_pages.hpp"

// Runs the kernel that decodes a Parquet page on the emulated grid, with its threads in both
// orders. An input has eight bytes that describe the page, and then its content. `gpu_parquet`
// compares whole files with Arrow.

namespace gpuferry::fuzz {
namespace {

using namespace detail;

constexpr std::size_t description_bytes = 8;

constexpr std::array<LeafRule, 8> leaf_rules{{
    {.from = DType::boolean, .to = DType::float64, .stored_bytes = 0, .cell_bytes = 8},
    {.from = DType::int8, .to = DType::float16, .stored_bytes = 4, .cell_bytes = 2},
    {.from = DType::uint8, .to = DType::uint8, .stored_bytes = 4, .cell_bytes = 1},
    {.from = DType::int64, .to = DType::int64, .stored_bytes = 8, .cell_bytes = 8},
    {.from = DType::uint64, .to = DType::float64, .stored_bytes = 8, .cell_bytes = 8},
    {.from = DType::float16, .to = DType::float32, .stored_bytes = 2, .cell_bytes = 4},
    {.from = DType::float32, .to = DType::float64, .stored_bytes = 4, .cell_bytes = 8},
    {.divisor = 100,
     .from = DType::int64,
     .stored_bytes = 11,
     .cell_bytes = 8,
     .is_big_endian = true},
}};

EncodedPage described_page(const std::uint8_t* bytes) {
  EncodedPage page{.rule = leaf_rules[bytes[0] % 8],
                   .count = (bytes[2] + (256U * bytes[3])) % 50'000,
                   .slots = (bytes[1] & 8U) != 0 ? 0 : EncodedPage::none,
                   .dictionary_size = std::uint32_t{bytes[4]} * bytes[4],
                   .code_bytes = 2,
                   .encoding = static_cast<PageEncoding>(bytes[0] / 8 % 6)};
  page.rule.max_definition = bytes[1] % 4;
  page.rule.min_definition = static_cast<std::uint8_t>(std::max(page.rule.max_definition - 1, 0));
  page.rule.is_list = (bytes[1] & 4U) != 0;
  page.rule.width = 1U + bytes[5];
  if ((bytes[1] & 16U) != 0) {
    page.levels = 0;
    page.repetition_bytes = bytes[6];
    page.definition_bytes = 32U * bytes[7];
  }
  return page;
}

}  // namespace
}  // namespace gpuferry::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gpuferry;
  using namespace gpuferry::fuzz;
  if (size < description_bytes) {
    return other_format;
  }
  const EncodedPage page = described_page(data);
  const std::string_view content = text_of(data, size).substr(description_bytes);
  const bool is_integer = page.rule.stored_bytes == 4 || page.rule.stored_bytes == 8;
  if (page.repetition_bytes + page.definition_bytes > content.size() ||
      (page.encoding == PageEncoding::delta && !is_integer)) {
    return other_format;
  }
  if (testing::emulated_decode({}, page, content) !=
      testing::emulated_decode({.backwards = true}, page, content)) {
    std::abort();
  }
  return 0;
}
