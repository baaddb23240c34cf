#include "engine/io/arrow/decimal.hpp"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

namespace gpuferry::detail {
namespace {

/// Those that a double holds exactly.
constexpr std::array<double, 23> exact_powers_of_ten = [] {
  std::array<double, 23> powers{1};
  for (std::size_t index = 1; index < powers.size(); ++index) {
    powers[index] = 10 * powers[index - 1];
  }
  return powers;
}();

struct Magnitude {
  explicit Magnitude(std::span<const std::byte> decimal)
      : is_negative(std::to_integer<int>(decimal.back()) >= 0x80) {
    limbs.fill(is_negative ? ~0U : 0U);
    std::memcpy(limbs.data(), decimal.data(), decimal.size());
    std::uint64_t carry = 1;
    for (std::size_t index = 0; is_negative && index < limbs.size(); ++index) {
      carry += ~limbs[index];
      limbs[index] = static_cast<std::uint32_t>(carry);
      carry >>= 32U;
    }
  }

  [[nodiscard]] bool fits(std::size_t count) const {
    return std::all_of(limbs.begin() + count, limbs.end(), [](auto limb) { return limb == 0; });
  }

  /// Returns the remainder.
  std::uint64_t divide(std::uint64_t divisor) {
    std::uint64_t rest = 0;
    for (std::size_t index = limbs.size(); index-- > 0;) {
      rest = (rest << 32U) | limbs[index];
      limbs[index] = static_cast<std::uint32_t>(rest / divisor);
      rest %= divisor;
    }
    return rest;
  }

  bool is_negative;
  std::array<std::uint32_t, 8> limbs{};
};

}  // namespace

std::string decimal_text(std::span<const std::byte> decimal, int scale) {
  Magnitude magnitude(decimal);
  std::string digits;
  while (!magnitude.fits(0)) {
    digits.insert(0, fmt::format("{:09}", magnitude.divide(1'000'000'000)));
  }
  digits.erase(0, digits.find_first_not_of('0'));
  if (scale < 0 && !digits.empty()) {
    digits.append(static_cast<std::size_t>(-scale), '0');
  }
  const auto fraction = static_cast<std::size_t>(std::max(scale, 0));
  digits.insert(0, fraction + 1 - std::min(digits.size(), fraction + 1), '0');
  if (fraction > 0) {
    digits.insert(digits.size() - fraction, 1, '.');
  }
  return magnitude.is_negative ? "-" + digits : digits;
}

std::optional<double> exact_divisor(int scale) {
  return scale >= 0 && scale < std::ssize(exact_powers_of_ten)
             ? std::optional(exact_powers_of_ten[static_cast<std::size_t>(scale)])
             : std::nullopt;
}

std::optional<double> decimal_value(std::span<const std::byte> decimal, int scale) {
  const Magnitude magnitude(decimal);
  const std::uint64_t low = (std::uint64_t{magnitude.limbs[1]} << 32U) | magnitude.limbs[0];
  if (const auto divisor = exact_divisor(scale); divisor && magnitude.fits(2) && low >> 53U == 0) {
    // Both are exact, so the division is the only rounding.
    const double value = static_cast<double>(low) / *divisor;
    return magnitude.is_negative ? -value : value;
  }
  const std::string text = decimal_text(decimal, scale);
  double value = 0;
  fast_float::from_chars(text.data(), text.data() + text.size(), value);
  if (scale <= 0 && fmt::format("{:.0f}", value) != text) {
    return std::nullopt;
  }
  return value;
}

}  // namespace gpuferry::detail
