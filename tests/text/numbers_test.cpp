#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <catch2/catch_test_macros.hpp>
#include <cstdlib>

#include "engine/io/csv/dialect/sample.hpp"
#include "engine/io/csv/kernel_rules.hpp"
#include "engine/io/csv/short_number.hpp"
#include "tests/support/dice.hpp"
#include "tests/support/scenario.hpp"
#include "tests/support/simd.hpp"
#include "tests/text/tables.hpp"

namespace gpuferry::testing {
namespace {

std::string nearly_a_number(Dice& dice) {
  std::string cell = dice.one_in(2) ? "-" : "";
  for (std::int64_t length = dice.between(0, 9); length > 0; --length) {
    const std::int64_t other = dice.one_in(3) ? dice.between(1, 255) : '.';
    cell += static_cast<char>(dice.one_in(6) ? other : dice.between('0', '9'));
  }
  return cell;
}

TEST_CASE("the path for short numbers takes exactly the plain ones, as strtod does", "[text]") {
  Dice dice(1);
  int taken = 0;
  for (int trial = 0; trial < 200'000; ++trial) {
    const std::string cell = nearly_a_number(dice);
    const std::string rest = cell.substr(cell.starts_with('-') ? 1 : 0);
    const auto marks = static_cast<std::size_t>(std::ranges::count(rest, '.'));
    const bool is_plain = rest.size() <= 8 && marks <= 1 && rest.size() > marks &&
                          rest.find_first_not_of("0123456789.") == std::string::npos;
    detail::csv::ShortNumber number;
    bool is_right = number.read((cell + ",12.45678").data(), cell.size(), '.') == is_plain;
    if (is_right && is_plain) {
      const double exact = std::strtod(cell.c_str(), nullptr);
      is_right =
          std::bit_cast<std::int64_t>(number.value()) == std::bit_cast<std::int64_t>(exact) &&
          number.is_whole() == (marks == 0) &&
          (marks > 0 || static_cast<double>(number.whole()) == exact);
      ++taken;
    }
    if (!is_right) {
      FAIL(cell);
    }
  }
  CHECK(taken > 100'000);
}

TEST_CASE("short numbers read by vectors are those read one by one", "[text]") {
  Dice dice(3);
  for (const std::int64_t simd : hwy::SupportedAndGeneratedTargets()) {
    const ChosenSimd chosen(simd);
    std::size_t taken = 0;
    for (std::size_t trial = 0; trial < 2000; ++trial) {
      const std::size_t count = 1 + (trial % detail::csv::max_short_reals);
      std::string row;
      std::vector<std::uint32_t> starts{0};
      while (starts.size() <= count) {
        row += nearly_a_number(dice) + ';';
        starts.push_back(static_cast<std::uint32_t>(row.size()));
      }
      row += "12345678";
      std::vector<std::int64_t> bits(count);
      const std::uint64_t unread = detail::csv::read_short_reals(
          row.data(), starts.data(), count, '.', reinterpret_cast<std::byte*>(bits.data()));
      taken += count - static_cast<std::size_t>(std::popcount(unread));
      for (std::size_t cell = 0; cell < count; ++cell) {
        detail::csv::ShortNumber number;
        const bool is_short =
            number.read(&row[starts[cell]], starts[cell + 1] - starts[cell] - 1, '.');
        if (is_short == (((unread >> cell) & 1U) != 0) ||
            (is_short && std::bit_cast<std::int64_t>(number.value()) != bits[cell])) {
          FAIL(hwy::TargetName(simd) << ", cell " << cell << " of " << row);
        }
      }
    }
    CHECK(taken > 30'000);
  }
}

TEST_CASE("long numbers are correctly rounded", "[text]") {
  std::vector<std::string> cells{"0.1234567890123456789",
                                 "9007199254740993",
                                 "9007199254740993.0000000000000001",
                                 "2.2250738585072011e-308",
                                 "4.9e-324",
                                 "1e-999",
                                 "1.7976931348623157E308",
                                 "123456789012345678901234567890",
                                 "-0.0",
                                 ".5",
                                 "5.",
                                 "+1e3",
                                 "-Infinity"};
  Dice dice(2);
  while (cells.size() < 2000) {
    cells.push_back(
        fmt::format("{}.{}e{}", dice.between(-999, 999), dice.seed(), dice.between(-300, 300)));
  }
  std::string content = "x";
  std::string expected;
  for (const std::string& cell : cells) {
    content += "\n" + cell;
    expected += fmt::format("|{}", std::strtod(cell.c_str(), nullptr));
  }
  CHECK(describe(content) == "x:f = " + expected.substr(1));
  check_refused("x\n1\n1e999\n", {"line 3, column \"x\"", "too large for float64"});
}

TEST_CASE("whole numbers are int64 until a later row says otherwise", "[text]") {
  CHECK(describe("x\n9223372036854775807\n-9223372036854775808\n007\n") ==
        "x:i = 9223372036854775807|-9223372036854775808|7");
  CHECK(describe("x\n9223372036854775808\n") == "x:u = 9223372036854775808");

  const std::string content = "a,b,c,d\n" + repeated("1,2,3,4\n", 500) + "1.0,,1e3,\" 5\"\n";
  OpenText text(content, {.sizes = {.block = 100, .sample = 16}, .threads = 3});
  std::vector<DType> types;
  for (const detail::Field& field : text.dataset().fields()) {
    types.push_back(*field.dtype);
  }
  CHECK(types == std::vector{DType::float64, DType::float64, DType::float64, DType::int64});
  CHECK(text.values(text.record(), {{{500, 1}}}) == "1 nan 1000 5");
}

TEST_CASE("an integer that would round is an error", "[text]") {
  check_refused("id,b\n9007199254740993,1\nNA,2\n",
                {"line 2, column \"id\"", "9007199254740993 would round"});
  CHECK(describe("id,b\n9007199254740994,1\nNA,2\n") == "id:f b:i = 9007199254740994 1|nan 2");
  OpenText text("id,b\n1,0.5\n9223372036854775807,0.5\n");
  CHECK(text.values(text.record()) == "1 0.5|9223372036854775807 0.5");
  check_error([&] { static_cast<void>(text.values({{{0, DType::float64, 0}}, 8})); },
              ErrorKind::data, {"line 3", "would round", "--columns"});
}

TEST_CASE("missing values have usual spellings, and those that are given", "[text]") {
  CHECK(describe("a,b\n1,\n2,NA\n3,n/a\n4,NULL\n5,NaN\n6, \"\" \n7,#N/A\n8,1\n") ==
        "a:i b:f = 1 nan|2 nan|3 nan|4 nan|5 nan|6 nan|7 nan|8 1");
  CHECK(describe("a,b,c\n-999,12 EUR,1\n1,-999.0,2\n2,?,3\n", {.na = {"-999", "12 EUR", "?"}}) ==
        "a:f b:f c:i = nan nan 1|1 nan 2|2 nan 3");
  CHECK(describe("a,b\n1,\n2,\n") == "a:i b:f = 1 nan|2 nan");
}

TEST_CASE("a short cell that kernels are sure of has the host's kind and bits", "[text]") {
  using namespace detail::csv;
  constexpr std::string_view letters = "019.,eE+- \"nafi";
  const NumberStyle style = number_style(',', true, {"-9", "f"});
  const TableRule rule = table_rule_of({.numbers = style}).value();
  int sure = 0;
  for (std::size_t code = 0; code < (sanitized ? 60'000U : 900'000U); ++code) {
    std::string cell;
    for (std::size_t rest = code; rest > 0; rest = (rest - 1) / letters.size()) {
      cell += letters[(rest - 1) % letters.size()];
    }
    const PlainNumber got = read_cell(cell, rule, ColumnClass::codes, powers_of_five().data());
    if (got.kind == PlainNumber::Kind::unsure) {
      continue;
    }
    ++sure;
    const Number expected = read_number(detail::csv::content_of(cell, true), style);
    const std::array kinds{Number::Kind::whole, Number::Kind::real, Number::Kind::missing};
    if (kinds.at(static_cast<std::size_t>(got.kind)) != expected.kind ||
        got.bits != std::bit_cast<std::uint64_t>(expected.value)) {
      FAIL(cell);
    }
  }
  CHECK(sure > 500);
}

TEST_CASE("a sample takes a bare number for what the general rules do", "[text]") {
  std::string text;
  for (const char* whole : {"", "0", "7", "07", "12", "123", "1234", "12345678", "999999999999999",
                            "9007199254740993", "1e3"}) {
    for (const char* fraction : {"", ".", ".5", ".50", ".000", ".123", ".1234",
                                 ".12345678901234567", ".234.567", ".5x", ",123"}) {
      text += fmt::format("{0}{1};-{0}{1};", whole, fraction);
    }
  }
  const TemporaryFolder folder;
  detail::csv::TextInput input(detail::InputFile(write_file(folder / "t.csv", text)), "", {});
  const detail::csv::TextForm form{.dialect = {.syntax = {.delimiter = ';'}}};
  detail::csv::Sample sample(input, form, {});
  detail::csv::RowScanner& scanner = sample.scan({});
  REQUIRE(scanner.next(detail::csv::Want::cells) == detail::csv::Found::row);
  const auto shown = [](const detail::csv::SampledCell& cell) {
    std::string all =
        fmt::format("{} {} {} {}", cell.text, cell.is_number, cell.is_text, cell.is_ambiguous);
    for (const detail::csv::Number& it : cell.with_mark) {
      all += fmt::format(" {} {} {} {}", static_cast<int>(it.kind), it.is_grouped, it.value,
                         it.kind == detail::csv::Number::Kind::whole ? it.whole : 0);
    }
    return all;
  };
  for (std::size_t column = 0; column < scanner.cells(); ++column) {
    const std::string_view cell = scanner.cell(column);
    CHECK(shown(sample.classify_in_row(cell)) == shown(sample.classify(cell)));
  }
}

}  // namespace
}  // namespace gpuferry::testing
