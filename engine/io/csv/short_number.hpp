#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace gpuferry::detail::csv {

inline constexpr std::uint64_t each_byte = 0x0101010101010101;

/// The lowest bit of each byte that is above 9. A byte after such a one may be wrong.
[[nodiscard]] constexpr std::uint64_t above_nine(std::uint64_t word) {
  return (((word + (0x76 * each_byte)) | word) >> 7U) & each_byte;
}

/// A number of up to eight characters after its sign, which most cells hold. A general parser
/// mispredicts a branch on the sign or the length of almost every one. This has none to mispredict.
class ShortNumber {
 public:
  /// False for anything but digits with at most one decimal mark. It loads nine bytes.
  [[gnu::always_inline]] bool read(const char* cell, std::size_t size, char decimal) {
    negative_ = *cell == '-' ? 1 : 0;
    size -= negative_;
    if (std::endian::native != std::endian::little || size - 1 > 7) {
      return false;
    }
    std::uint64_t word = 0;
    std::memcpy(&word, cell + negative_, sizeof word);
    // Digits become their values, the last in the top byte, with zeros before the first.
    word = (word ^ ('0' * each_byte)) << (64 - (8 * size));
    mark_ = above_nine(word);
    const std::uint64_t mark_byte = mark_ * 0xFF;
    const std::uint64_t expected = mark_ * static_cast<std::uint64_t>(decimal ^ '0');
    const std::uint64_t has_mark = (0 - mark_) >> 63U;
    if (((mark_ & (mark_ - 1)) | ((word & mark_byte) ^ expected)) != 0 || size == has_mark) {
      return false;
    }
    const std::uint64_t before = word & (mark_ - has_mark);
    word = (word ^ expected ^ before) | (before << 8U);
    // Neighbours are joined into numbers of two, four and eight digits.
    word = ((word * ((10U << 8U) + 1)) >> 8U) & 0x00FF00FF00FF00FF;
    word = ((word * ((100U << 16U) + 1)) >> 16U) & 0x0000FFFF0000FFFF;
    digits_ = static_cast<std::int64_t>((word * ((std::uint64_t{10000} << 32U) + 1)) >> 32U);
    return true;
  }

  [[nodiscard]] bool is_whole() const { return mark_ == 0; }

  [[nodiscard]] std::int64_t whole() const {
    return digits_ * (1 - (2 * static_cast<std::int64_t>(negative_)));
  }

  /// Both operands are exact, so the quotient is correctly rounded.
  [[nodiscard]] double value() const {
    static constexpr std::array<double, 16> divisors{1e7, -1e7, 1e6, -1e6, 1e5, -1e5, 1e4, -1e4,
                                                     1e3, -1e3, 1e2, -1e2, 1e1, -1e1, 1,   -1};
    const auto bit = static_cast<std::size_t>(std::countr_zero(mark_ | (std::uint64_t{1} << 56U)));
    return static_cast<double>(digits_) / divisors[(bit / 4) + negative_];
  }

 private:
  std::size_t negative_ = 0;
  std::uint64_t mark_ = 0;
  std::int64_t digits_ = 0;
};

/// The digits with which a cell starts. It loads eight bytes past them.
[[gnu::always_inline]] inline std::size_t count_digits(const char* cell) {
  for (std::size_t count = 0;; count += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, cell + count, sizeof word);
    if (const std::uint64_t others = above_nine(word ^ ('0' * each_byte)); others != 0) {
      return count + (static_cast<std::size_t>(std::countr_zero(others)) / 8);
    }
  }
}

inline constexpr std::size_t max_short_reals = 64;

/// `ShortNumber` for up to `max_short_reals` cells side by side, a vector at a time. It writes a
/// double for each, and returns a bit for each that is no short number and has yet to be read.
[[nodiscard]] std::uint64_t read_short_reals(const char* row, const std::uint32_t* starts,
                                             std::size_t count, char decimal, std::byte* out);

}  // namespace gpuferry::detail::csv
