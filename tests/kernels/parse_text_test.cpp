#include <fmt/format.h>

#include <bit>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstdlib>

#include "tests/support/emulated_text.hpp"
#include "tests/support/scenario.hpp"

namespace gpuferry::testing {
namespace {

using detail::csv::PlainNumber;

PlainNumber plain_number(const std::string& text) {
  return detail::csv::read_plain_number(text, '.', detail::csv::powers_of_five().data());
}

/// Returns whether the kernels are sure of it.
bool check_rounding(const std::string& text) {
  const PlainNumber number = plain_number(text);
  const auto expected = std::bit_cast<std::uint64_t>(std::strtod(text.c_str(), nullptr));
  if (number.kind != PlainNumber::Kind::unsure && number.bits != expected) {
    FAIL(fmt::format("{} gives {:x}, and not {:x}", text, number.bits, expected));
  }
  return number.kind != PlainNumber::Kind::unsure;
}

TEST_CASE("kernels read back every normal float, in each of its usual spellings", "[parse_text]") {
  Dice dice(1);
  int unsure = 0;
  for (int round = 0; round < (sanitized ? 5'000 : 100'000); ++round) {
    const double value = std::ldexp(static_cast<double>(dice.between(-(1LL << 53), 1LL << 53)),
                                    static_cast<int>(dice.between(-1000, 960)));
    for (const std::string& text :
         {fmt::format("{:e}", value), fmt::format("{:.16E}", value), fmt::format("{:.18e}", value),
          fmt::format("{:+.30e}", value)}) {
      unsure += check_rounding(text) ? 0 : 1;
    }
  }
  CHECK(unsure == 0);
}

TEST_CASE("a number near halfway between two floats is rounded right, or left to the host",
          "[parse_text]") {
  Dice dice(2);
  int sure = 0;
  for (int round = 0; round < (sanitized ? 5'000 : 100'000); ++round) {
    const auto odd = static_cast<long double>((dice.between(1LL << 52, (1LL << 53) - 1) * 2) + 1);
    const int power =
        static_cast<int>(dice.one_in(2) ? dice.between(-12, 12) : dice.between(-1130, 975));
    sure += check_rounding(fmt::format("{:.{}e}", std::ldexp(odd, power), dice.between(15, 24)));
  }
  CHECK(sure > 1000);
  for (const char* tie :
       {"9007199254740993", "9007199254740995", "9007199254740993e3", "1e23",
        "18446744073709551615", "-0", "0e9999", "1.", ".5", "2.2250738585072014e-308"}) {
    CHECK(check_rounding(tie));
  }
  for (const char* other : {"4503599627370497.5", "4.9e-324", "1e309", "18446744073709551616", "1e",
                            "1e+", "-", ".", "1.2.3", "1 000", "0x10", "-NA", "true", "nan(1)"}) {
    CHECK(plain_number(other).kind == PlainNumber::Kind::unsure);
  }
}

TEST_CASE("the text kernels find rows, lines and cells", "[parse_text]") {
  const std::string text = "1.5,\"2\"\r\n\"a\"\"\n,\",5'11\"\r , -3e2 ";
  const EmulatedText found({}, text, {.columns = 2, .max_cells = 2}, 3, [] { return 100U; });
  const auto value = [&](std::size_t cell) { return std::bit_cast<double>(found.records[cell]); };
  CHECK((value(0) == 1.5 && value(1) == 2 && std::isnan(value(4)) && value(5) == -300));
  CHECK(found.stretches[0].flags ==
        detail::csv::StretchFindings::unsure + detail::csv::StretchFindings::full_last_line);
  CHECK(found.stretches[1].offset == std::ssize(text));
  CHECK(found.stretches[1].row == 3);
  CHECK(found.stretches[1].line == 4);
}

TEST_CASE("their results do not depend on where pieces end, or on the order of threads",
          "[parse_text]") {
  for (std::uint64_t seed = 0; seed < (sanitized ? 20U : 150U); ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const char delimiter = dice.pick({',', ' ', '\t'});
    std::string text;
    for (const auto size = dice.pick<std::size_t>({1, 70, 8192, 16'384, 20'000});
         text.size() < size;) {
      text += dice.pick<std::string>({"1",
                                      "23.5",
                                      "-7e3",
                                      "\"",
                                      "\"\"",
                                      "\n",
                                      "\r\n",
                                      "\r",
                                      " ",
                                      "x",
                                      {delimiter},
                                      {delimiter},
                                      std::string(31, '0')});
      text.resize(std::min(text.size(), size));
    }
    const detail::csv::TableRule table{.delimiter = delimiter, .columns = 3, .max_cells = 5};
    const auto rows = static_cast<std::size_t>(dice.between(0, 2000));
    const EmulatedText whole({}, text, table, rows, [&] { return text.size(); });
    CHECK(whole.agrees_with(EmulatedText({.backwards = true}, text, table, rows, [&] {
      return dice.pick<std::size_t>({1, 2, 31, 32, 63, 65, 1000, 8191, 8192});
    })));
  }
}

}  // namespace
}  // namespace gpuferry::testing
