#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/decode_pages/body.hpp"
#include "kernels/inflate_pages/body.hpp"
#include "tests/kernels/emulated_grid.hpp"

// The bodies of the kernels for Parquet pages, run on an emulated grid. Each area has an allocation
// of the size that the kernel is promised, so that AddressSanitizer sees any access beyond it.

namespace gpuferry::testing {

/// The content after so many bytes, and then the margin.
[[nodiscard]] inline OffsetBuffer area_with(std::string_view content, std::size_t offset) {
  OffsetBuffer area(offset + content.size() + detail::read_margin, 0);
  std::ranges::copy(content, area.as<char>() + offset);
  return area;
}

[[nodiscard]] inline std::span<std::uint8_t> area_of(const OffsetBuffer& buffer) {
  return {buffer.as<std::uint8_t>(), buffer.bytes().size()};
}

/// Unset if the kernel flags the stream.
[[nodiscard]] inline std::optional<std::string> emulated_inflate(const EmulatedGrid& grid,
                                                                 detail::PageCodec codec,
                                                                 std::string_view stream,
                                                                 std::size_t bytes) {
  const auto size = static_cast<std::uint32_t>(stream.size());
  const detail::CompressedPage page{size % 4, size, 0, static_cast<std::uint32_t>(bytes)};
  const OffsetBuffer in = area_with(stream, page.in);
  const OffsetBuffer out(detail::inflation_room(codec, page.out_bytes), 0);
  std::vector<detail::CompressedPage> table;
  detail::list_page(table, codec, page);
  std::uint8_t flag = 0;
  detail::cuda::run_inflate_pages(grid, {codec, table, area_of(in), area_of(out), {&flag, 1}});
  return flag != 0 ? std::nullopt : std::optional(std::string(out.as<char>(), bytes));
}

/// The page's cells or codes, or unset if the kernel flags it. `stored` starts with any levels of
/// version 2. Of the page's offsets, only whether they are `none` counts.
[[nodiscard]] inline std::optional<std::string> emulated_decode(const EmulatedGrid& grid,
                                                                detail::EncodedPage page,
                                                                std::string_view stored) {
  using detail::EncodedPage;
  const auto size = static_cast<std::uint32_t>(stored.size());
  const std::uint32_t levels = page.repetition_bytes + page.definition_bytes;
  page.levels = page.levels != EncodedPage::none ? size % 4 : EncodedPage::none;
  page.data = (size % 4) + levels;
  page.bytes = size - levels;
  page.slots = page.slots != EncodedPage::none ? 0 : EncodedPage::none;
  const std::size_t entries =
      page.count + (page.encoding == detail::PageEncoding::dictionary ? 1 : 0);
  const std::size_t bytes =
      entries *
      (page.encoding == detail::PageEncoding::codes ? page.code_bytes : page.rule.cell_bytes);
  const OffsetBuffer in = area_with(stored, size % 4);
  const OffsetBuffer scratch(page.slots == 0 ? std::size_t{4} * page.count : 0, 0);
  const OffsetBuffer out(bytes, 0);
  std::uint8_t flag = 0;
  detail::cuda::run_decode_pages(
      grid, {{&page, 1}, area_of(in), area_of(scratch), area_of(out), {&flag, 1}});
  return flag != 0 ? std::nullopt : std::optional(std::string(out.as<char>(), bytes));
}

}  // namespace gpuferry::testing
