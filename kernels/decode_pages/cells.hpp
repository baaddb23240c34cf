#pragma once

#include <bit>
#include <cstdint>

#include "kernels/common/element.hpp"
#include "kernels/decode_pages/kernel.hpp"

// From a stored value to the bits that the host's `copy_numbers` makes of Arrow's.

namespace gpuferry::detail::cuda {

/// A stored integer, with the sign of Arrow's type. A decimal's is signed.
GPUFERRY_HOST_DEVICE std::int64_t integer_of(DType dtype, std::uint64_t stored) {
  switch (dtype) {
    case DType::boolean:
      return (stored & 0xFFU) != 0 ? 1 : 0;
    case DType::int8:
      return static_cast<std::int8_t>(stored);
    case DType::int16:
      return static_cast<std::int16_t>(stored);
    case DType::int32:
      return static_cast<std::int32_t>(stored);
    case DType::uint8:
      return static_cast<std::uint8_t>(stored);
    case DType::uint16:
      return static_cast<std::uint16_t>(stored);
    case DType::uint32:
      return static_cast<std::uint32_t>(stored);
    default:
      return static_cast<std::int64_t>(stored);
  }
}

/// To a wider type. A NaN keeps its sign and payload and becomes quiet, as on the host.
GPUFERRY_HOST_DEVICE std::uint64_t widened_float(const LeafRule& rule, std::uint64_t stored) {
  auto bits = static_cast<std::uint32_t>(stored);
  if (rule.from == DType::float16) {
    bits = (bits & 0x7FFFU) > 0x7C00U
               ? ((bits & 0x8000U) << 16U) | 0x7FC00000U | ((bits & 0x3FFU) << 13U)
               : std::bit_cast<std::uint32_t>(value_of(Float16{static_cast<std::uint16_t>(bits)}));
  }
  if (rule.to == DType::float32) {
    return bits;
  }
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) {
    return (std::uint64_t{bits >> 31U} << 63U) | (std::uint64_t{0xFFF} << 51U) |
           (std::uint64_t{bits & 0x7FFFFFU} << 29U);
  }
  return std::bit_cast<std::uint64_t>(static_cast<double>(std::bit_cast<float>(bits)));
}

/// Sets `is_unsure` for an integer that may round, which the host then judges.
GPUFERRY_HOST_DEVICE std::uint64_t cell_of(const LeafRule& rule, std::uint64_t stored,
                                           bool& is_unsure) {
  if (rule.from == DType::float64 || rule.from == DType::float32 || rule.from == DType::float16) {
    return rule.from == rule.to ? stored : widened_float(rule, stored);
  }
  const std::int64_t integer = integer_of(rule.from, stored);
  if (rule.to == DType::float64) {
    constexpr std::int64_t exact = std::int64_t{1} << 53U;
    is_unsure |= integer >= exact || integer <= (rule.from == DType::uint64 ? -1 : -exact);
    const auto value = static_cast<double>(integer);
    return std::bit_cast<std::uint64_t>(rule.divisor != 0 ? value / rule.divisor : value);
  }
  // The narrower floats are chosen only for integers that they hold.
  const auto small = static_cast<float>(static_cast<std::int32_t>(integer));
  if (rule.to == DType::float32) {
    return std::bit_cast<std::uint32_t>(small);
  }
  return rule.to == DType::float16 ? rounded_to<Float16>(small).bits
                                   : static_cast<std::uint64_t>(integer);
}

}  // namespace gpuferry::detail::cuda
