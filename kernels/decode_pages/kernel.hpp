#pragma once

#include <cstdint>
#include <span>

#include "engine/device/device.hpp"
#include "gpuferry/dtype.hpp"

namespace gpuferry::detail {

/// Pages have fewer bytes than this, and fewer values.
inline constexpr std::uint32_t page_limit = 1U << 28U;

/// How the values of a Parquet leaf become the cells of a record.
struct LeafRule {
  std::uint64_t missing = 0;  ///< The cell of a null, if it is a float.
  double divisor = 0;         ///< Of a decimal. Else zero.
  std::uint32_t width = 1;    ///< The values in a row.
  DType from = DType::float64;
  DType to = DType::float64;
  std::uint8_t stored_bytes = 0;  ///< Of a plain value, or zero for a bit.
  std::uint8_t cell_bytes = 0;
  bool is_big_endian = false;
  bool is_list = false;             ///< It has repetition levels of one bit.
  std::uint8_t max_definition = 0;  ///< That of a value. Up to 3.
  std::uint8_t min_definition = 0;  ///< That of a null which takes a value's place.

  bool operator==(const LeafRule&) const = default;
};

enum class PageEncoding : std::uint8_t {
  dictionary,  ///< Plain values with no levels. `missing` is stored after them.
  plain,
  split,
  delta,
  boolean_runs,
  codes,  ///< Runs of indices into the dictionary.
};

/// A page, which is not compressed. Its offsets are into the areas of a `PageDecoding`.
struct EncodedPage {
  static constexpr std::uint32_t none = ~0U;

  LeafRule rule{};
  std::uint32_t count = 0;          ///< Of its values, with nulls.
  std::uint32_t first_element = 0;  ///< Of its first value, in that one's row.

  /// In `scratch` if it has been inflated there, and else in `stored`. In version 1 the levels come
  /// first, each after its length.
  std::uint32_t data = 0;
  std::uint32_t bytes = 0;

  /// In `stored`: the levels of version 2. Else `none`.
  std::uint32_t levels = none;
  std::uint32_t repetition_bytes = 0;
  std::uint32_t definition_bytes = 0;

  /// In `scratch`: a word for each value. With `none`, a null is a fault.
  std::uint32_t slots = none;

  /// In `columns`: a cell for each value, or for the encoding `codes` a number of `code_bytes`. The
  /// code of a null is `dictionary_size`.
  std::uint32_t out = 0;
  std::uint32_t dictionary_size = 0;
  std::uint8_t code_bytes = 0;

  bool is_inflated = false;
  PageEncoding encoding = PageEncoding::plain;
  std::uint32_t flag = 0;  ///< Its index among the flags.
};

/// All is the device's memory. The areas are aligned, and have a `read_margin`.
struct PageDecoding {
  std::span<const EncodedPage> pages;
  std::span<const std::uint8_t> stored;
  std::span<std::uint8_t> scratch;
  std::span<std::uint8_t> columns;
  std::span<std::uint8_t> flags;
};

/// Decodes each Parquet page with a block of threads, into an array with an entry for each value
/// and null. It sets the flag of a page that is malformed, or has a value that it cannot convert
/// exactly as the host does. No content makes it touch other memory, or run for long.
void decode_pages(Device& device, Stream stream, const PageDecoding& work);

namespace cuda {

void decode_pages(Stream stream, const PageDecoding& work);

}  // namespace cuda
}  // namespace gpuferry::detail
