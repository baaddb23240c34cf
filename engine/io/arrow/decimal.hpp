#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

// A decimal is a little-endian integer of 4, 8, 16 or 32 bytes, divided by 10 to its scale.

namespace gpuferry::detail {

/// Exact, with as many digits after the point as the scale says.
[[nodiscard]] std::string decimal_text(std::span<const std::byte> decimal, int scale);

/// 10 to the scale, if that is a whole number which a double holds.
[[nodiscard]] std::optional<double> exact_divisor(int scale);

/// Correctly rounded. Unset where a type of whole numbers would round.
[[nodiscard]] std::optional<double> decimal_value(std::span<const std::byte> decimal, int scale);

}  // namespace gpuferry::detail
