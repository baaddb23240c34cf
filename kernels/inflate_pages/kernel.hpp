#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/device/device.hpp"
#include "kernels/common/unaligned.hpp"

namespace gpuferry::detail {

enum class PageCodec : std::uint8_t { snappy, zstd };

inline constexpr std::uint32_t max_zstd_block = 128 * 1024;
inline constexpr std::uint32_t snappy_fragment = 64 * 1024;

/// Whether a Zstandard frame that starts with this word and this byte is one that the kernel reads:
/// it has no dictionary and no checksum.
GPUFERRY_HOST_DEVICE bool is_plain_zstd_frame(std::uint32_t magic, std::uint32_t descriptor) {
  return magic == 0xFD2FB528 && (descriptor & 0xFU) == 0;
}

/// What a page needs of `PageInflation::out`. A block's literals may lie after its own bytes.
[[nodiscard]] inline std::size_t inflation_room(PageCodec codec, std::uint32_t bytes) {
  return bytes + (codec == PageCodec::zstd ? std::min(bytes, max_zstd_block) : 0) + read_margin;
}

/// A Snappy stream or one Zstandard frame, and what it has to inflate to. Both are below 2^28
/// bytes.
struct CompressedPage {
  std::uint32_t in = 0;
  std::uint32_t in_bytes = 0;
  std::uint32_t out = 0;
  std::uint32_t out_bytes = 0;
  std::uint32_t flag = 0;  ///< Its index among the flags.

  /// The empty fragments that follow it in the table, over which a kernel may spread its work.
  std::uint16_t spares = 0;
  bool is_fragment = false;  ///< It is Snappy's tags, with no length before them.
};

/// Adds a page to a table, with spares if it is large and has something to inflate.
inline void list_page(std::vector<CompressedPage>& table, PageCodec codec, CompressedPage page) {
  if (codec == PageCodec::snappy &&
      page.out_bytes > std::max(page.in_bytes + (page.in_bytes / 64), 2 * snappy_fragment)) {
    page.spares = static_cast<std::uint16_t>((page.out_bytes - 1) / snappy_fragment);
  }
  table.push_back(page);
  table.insert(table.end(), page.spares, {.flag = page.flag, .is_fragment = true});
}

/// All is the device's memory. A page's offsets count from the start of `in` and of `out`, both of
/// which are aligned and have a `read_margin`.
struct PageInflation {
  PageCodec codec;
  std::span<CompressedPage> pages;  ///< As `list_page` has made them. They are used up.
  std::span<const std::uint8_t> in;
  std::span<std::uint8_t> out;
  std::span<std::uint8_t> flags;
};

/// Inflates each page or fragment with a block of threads. It sets the flag of a page that is
/// malformed, and leaves anything in its room. No content makes it touch other memory, or run for
/// long.
void inflate_pages(Device& device, Stream stream, const PageInflation& work);

namespace cuda {

void inflate_pages(Stream stream, const PageInflation& work);

}  // namespace cuda
}  // namespace gpuferry::detail
