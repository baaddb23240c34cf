#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/parse_text/cell_text.hpp"

// The numbers that kernels read: a sign, digits, a decimal mark and an exponent. They are a part of
// what the host's parser reads, and have the same bits. Of all others a kernel is unsure.

namespace gpuferry::detail::csv {

inline constexpr int min_power_of_ten = -342;
inline constexpr int max_power_of_ten = 308;

/// The leading 128 bits of each power of five in that range, the upper half first. Each is off by
/// less than its last bit, and those from 5^0 to 5^55 are exact.
[[nodiscard]] std::span<const std::uint64_t> powers_of_five();

/// A decimal number, which is `digits` times ten to the `exponent`.
struct Decimal {
  std::uint64_t digits = 0;
  int exponent = 0;
  bool is_cut = false;  ///< More digits followed than fit.

  GPUFERRY_HOST_DEVICE bool try_append(unsigned digit) {
    constexpr std::uint64_t tenth = ~std::uint64_t{0} / 10;
    is_cut = is_cut || digits > tenth || (digits == tenth && digit > 5);
    digits = is_cut ? digits : (digits * 10) + digit;
    return !is_cut;
  }
};

struct PlainNumber {
  enum class Kind : std::uint8_t { whole, real, missing, unsure };

  Kind kind = Kind::unsure;
  bool is_negative = false;
  std::uint64_t magnitude = 0;  ///< Of a whole number.
  std::uint64_t bits = 0;       ///< Of its value as a float64.
};

GPUFERRY_HOST_DEVICE PlainNumber missing_value() {
  return {.kind = PlainNumber::Kind::missing, .bits = std::uint64_t{0x7FF8} << 48U};
}

GPUFERRY_HOST_DEVICE int leading_zeros(std::uint64_t word) {
#ifdef __CUDA_ARCH__
  return __clzll(static_cast<long long>(word));
#else
  return std::countl_zero(word);
#endif
}

GPUFERRY_HOST_DEVICE std::uint64_t upper_product(std::uint64_t a, std::uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return static_cast<std::uint64_t>((static_cast<__uint128_t>(a) * b) >> 64U);
#endif
}

/// The bits of the float64 nearest to `digits` times ten to the `exponent`, by Eisel and Lemire's
/// method. `digits` is not zero. Returns zero if the result is not normal, or if it is so close to
/// halfway between two floats that the power's error could decide.
GPUFERRY_HOST_DEVICE std::uint64_t nearest_float(std::uint64_t digits, int exponent,
                                                 const std::uint64_t* powers) {
  if (exponent < min_power_of_ten || exponent > max_power_of_ten) {
    return 0;
  }
  const std::uint64_t* power = powers + (2 * (exponent - min_power_of_ten));
  const int zeros = leading_zeros(digits);
  digits <<= zeros;

  // The product has 191 or 192 bits, and is off by less than one unit of its middle word.
  const std::uint64_t low = digits * power[1];
  const std::uint64_t carried = upper_product(digits, power[1]);
  const std::uint64_t middle = (digits * power[0]) + carried;
  const std::uint64_t high = upper_product(digits, power[0]) + (middle < carried ? 1 : 0);

  const int top_bit = static_cast<int>(high >> 63U);
  const std::uint64_t half = std::uint64_t{1} << (9 + top_bit);
  const std::uint64_t rest = high & ((2 * half) - 1);
  const std::uint64_t mantissa = high >> (10 + top_bit);
  const bool is_exact = exponent >= 0 && exponent <= 55;
  if (!is_exact && ((rest == half && middle <= 1) || (rest == half - 1 && ~middle <= 1))) {
    return 0;
  }
  const bool rounds_up = rest > half || (rest == half && (middle | low | (mantissa & 1)) != 0);

  // 217706 / 2^16 is near enough to log2(10) for every exponent in the range.
  const int biased = 1023 + 63 + top_bit - zeros + ((217706 * exponent) >> 16);
  if (biased < 1 || biased > 2045) {
    return 0;
  }
  // The mantissa's leading bit adds one to the exponent, and so does a carry out of it.
  return (static_cast<std::uint64_t>(biased - 1) << 52U) + mantissa + (rounds_up ? 1 : 0);
}

/// The same for digits that may have been cut, which have to round alike at both ends of their
/// range.
GPUFERRY_HOST_DEVICE std::uint64_t nearest_float(const Decimal& number,
                                                 const std::uint64_t* powers) {
  const std::uint64_t bits = nearest_float(number.digits, number.exponent, powers);
  const std::uint64_t above = number.digits + 1;
  const bool is_sure =
      !number.is_cut || (above != 0 && nearest_float(above, number.exponent, powers) == bits);
  return is_sure ? bits : 0;
}

/// Drops a sign from the start of the text, and returns whether it was a minus.
GPUFERRY_HOST_DEVICE bool take_sign(std::string_view& text) {
  const char first = text.empty() ? '\0' : text.front();
  text.remove_prefix(first == '-' || first == '+' ? 1 : 0);
  return first == '-';
}

GPUFERRY_HOST_DEVICE unsigned digit_of(char byte) {
  return static_cast<unsigned>(static_cast<unsigned char>(byte)) - '0';
}

/// Adds an exponent such as "e-07". False if the text is anything else.
GPUFERRY_HOST_DEVICE bool add_exponent(std::string_view text, int& exponent) {
  if (in_lower_case(text.front()) != 'e') {
    return false;
  }
  text.remove_prefix(1);
  const int sign = take_sign(text) ? -1 : 1;
  if (text.empty() || text.size() > 4) {
    return false;
  }
  int written = 0;
  for (const char byte : text) {
    if (digit_of(byte) > 9) {
      return false;
    }
    written = (10 * written) + static_cast<int>(digit_of(byte));
  }
  exponent += sign * written;
  return true;
}

/// `content` is a cell without its quotes and padding. `powers` is `powers_of_five()`, where the
/// caller can read it.
GPUFERRY_HOST_DEVICE PlainNumber read_plain_number(std::string_view content, char decimal_mark,
                                                   const std::uint64_t* powers) {
  using Kind = PlainNumber::Kind;
  if (content.empty()) {
    return missing_value();
  }
  std::string_view text = content;
  const bool is_negative = take_sign(text);
  const std::uint64_t sign = is_negative ? std::uint64_t{1} << 63U : 0;

  Decimal number;
  bool has_mark = false;
  bool has_digit = false;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (const unsigned digit = digit_of(text.front()); digit <= 9) {
      number.exponent += (number.try_append(digit) ? 0 : 1) - (has_mark ? 1 : 0);
      has_digit = true;
    } else if (text.front() == decimal_mark && !has_mark) {
      has_mark = true;
    } else {
      break;
    }
  }
  if (!has_digit) {
    if (!has_mark && (is_word(text, "inf") || is_word(text, "infinity"))) {
      return {.kind = Kind::real, .bits = sign | (std::uint64_t{0x7FF} << 52U)};
    }
    const bool is_missing = !has_mark && (is_usual_missing(content) || is_word(text, "nan"));
    return is_missing ? missing_value() : PlainNumber{};
  }
  const bool is_whole = !has_mark && text.empty();
  if ((is_whole && number.is_cut) || (!text.empty() && !add_exponent(text, number.exponent))) {
    return {};
  }
  const std::uint64_t bits = number.digits == 0 ? 0 : nearest_float(number, powers);
  if (bits == 0 && number.digits != 0) {
    return {};
  }
  return {is_whole ? Kind::whole : Kind::real, is_negative, number.digits, sign | bits};
}

}  // namespace gpuferry::detail::csv
