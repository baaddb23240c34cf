#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "engine/io/csv/cells.hpp"
#include "engine/io/csv/short_number.hpp"
#include "engine/io/csv/text_form.hpp"
#include "engine/io/csv/text_input.hpp"
#include "gpuferry/error.hpp"
#include "gpuferry/text.hpp"

namespace gpuferry::detail::csv {

/// What a cell seems to be, before the decimal mark is known.
struct SampledCell {
  // As an aggregate it would be cleared by `rep stos`, which takes as long as classifying it.
  explicit SampledCell(std::string_view content) : text(content.substr(0, max_text)) {}

  static constexpr std::size_t max_text = 64;

  bool is_number = false;
  bool is_text = false;  ///< A cell that is neither is empty or missing.
  bool is_quoted = false;
  bool is_ambiguous = false;          ///< A number such as 1.234.
  std::string_view text;              ///< Its first bytes, which are borrowed.
  std::array<Number, 2> with_mark{};  ///< As a decimal point reads it, and as a comma does.

  [[nodiscard]] double value() const { return with_mark[with_mark[0].is_number() ? 0 : 1].value; }
  [[nodiscard]] bool is_whole() const {
    return with_mark[0].kind == Number::Kind::whole && with_mark[1].kind == Number::Kind::whole;
  }

  /// Text other than a sign such as "?" or "-", which stands for a value.
  [[nodiscard]] bool is_name() const {
    return is_text && text.find_first_not_of("?-.*") != std::string::npos;
  }
};

/// The bare numbers that most cells hold. The digits of one make no difference to its column.
enum class PlainForm : std::uint8_t {
  whole,      ///< With no leading zero, and below 2^53.
  ambiguous,  ///< Such as 1.234.
  fraction,   ///< Any other with digits on both sides of a point.
  none,
};

/// The start of a text, which can be gone through many times. It grows as far as it is read.
class Sample final : private ByteStream {
 public:
  /// Its scanners follow `form`, as far as that is filled in.
  Sample(TextInput& input, const TextForm& form, const std::vector<std::string>& missing)
      : input_(input),
        form_(form),
        styles_{number_style('.', true, missing), number_style(',', true, missing)},
        rest_(input.open()) {}

  /// So many bytes from `offset` on, or fewer at the end. Valid until more is read.
  [[nodiscard]] std::string_view text(std::int64_t offset, std::size_t count) {
    const auto first = static_cast<std::size_t>(offset);
    while (text_.size() < first + count && read_onto(text_, *rest_, step)) {
    }
    return std::string_view(text_).substr(first, count);
  }

  /// Ends the scanner before it.
  [[nodiscard]] RowScanner& scan(TextPlace place) {
    position_ = place.offset;
    scanner_.emplace(form_, step).start(*this, place);
    return *scanner_;
  }

  /// A GPU parses megabytes while the general rules go through a sample, and this spares them most
  /// cells. `written` is followed by its delimiter or line break, and by padding, as in a scanner.
  [[nodiscard]] PlainForm plain_form_of(std::string_view written) const {
    constexpr std::size_t max_whole_digits = 15;
    if (std::endian::native != std::endian::little || !styles_[0].missing.empty() ||
        written.size() > SampledCell::max_text) {
      return PlainForm::none;
    }
    const char* const first = written.data() + (*written.data() == '-' ? 1 : 0);
    const char* const end = written.data() + written.size();
    const std::size_t before = count_digits(first);
    if (before == 0) {
      return PlainForm::none;
    }
    if (first + before == end) {
      return before == 1 || (before <= max_whole_digits && *first != '0') ? PlainForm::whole
                                                                          : PlainForm::none;
    }
    const std::size_t after = first[before] == '.' ? count_digits(first + before + 1) : 0;
    if (after == 0 || first + before + 1 + after != end) {
      return PlainForm::none;
    }
    return after == 3 && before <= 3 && *first != '0' ? PlainForm::ambiguous : PlainForm::fraction;
  }

  /// Of such a cell.
  [[nodiscard]] SampledCell classify_in_row(std::string_view written) const {
    const PlainForm form = plain_form_of(written);
    return form != PlainForm::none ? classify_plain(written, form) : classify(written);
  }

  [[nodiscard]] SampledCell classify(std::string_view written) const {
    const std::string_view content = content_of(written, form_.dialect.syntax);
    SampledCell cell(content);
    cell.is_quoted = is_quoted(written, form_.dialect.syntax);
    auto& [with_point, with_comma] = cell.with_mark;
    with_point = read_number(content, styles_[0]);
    if (std::ranges::none_of(content, [](char byte) { return byte == '.' || byte == ','; })) {
      with_comma = with_point;
    } else if (content.back() != ',' &&
               (!with_point.is_number() || with_point.is_grouped || is_ambiguous(content))) {
      with_comma = read_number(content, styles_[1]);
    }
    // Four groups of up to 255 between points are an address far more often than billions.
    const auto is_byte = [&](std::int64_t unit) { return with_comma.whole / unit % 1000 < 256; };
    const bool is_address = with_comma.is_grouped && with_comma.kind == Number::Kind::whole &&
                            std::ranges::count(content, '.') == 3 && is_byte(1) && is_byte(1000) &&
                            is_byte(1'000'000);
    if (with_point.kind != Number::Kind::missing && with_comma.kind != Number::Kind::missing) {
      cell.is_number = !is_address && (with_point.is_number() || with_comma.is_number());
      cell.is_text = !cell.is_number;
      cell.is_ambiguous = with_comma.is_number() && is_ambiguous(cell.text);
    }
    return cell;
  }

  /// Returns the text to the input. Nothing else may follow.
  void finish() { input_.put_back(std::move(text_), std::move(rest_)); }

 private:
  static constexpr std::size_t step = 32 << 10;
  static constexpr std::int64_t max_bytes = 4 * longest_row;

  static SampledCell classify_plain(std::string_view written, PlainForm form) {
    using Kind = Number::Kind;
    SampledCell cell(written);
    cell.is_number = true;
    cell.is_ambiguous = form == PlainForm::ambiguous;
    auto& [with_point, with_comma] = cell.with_mark;
    ShortNumber number;
    if (number.read(written.data(), written.size(), '.')) {
      with_point.value = number.value();
    } else {
      std::ignore = read_bare_number(written, '.', with_point.value);
    }
    with_point.kind = form == PlainForm::whole ? Kind::whole : Kind::real;
    if (form == PlainForm::whole) {
      with_point.whole = static_cast<std::int64_t>(with_point.value);
      with_comma = with_point;
    } else if (cell.is_ambiguous) {
      with_comma = {Kind::whole, true, static_cast<double>(number.whole()), number.whole()};
    }
    return cell;
  }

  std::optional<std::size_t> read(std::span<char> target) override {
    if (position_ > max_bytes) {
      throw Error(ErrorKind::data,
                  fmt::format("{}: no table starts within the first {} MiB, which is the limit. "
                              "Remove what stands above it.",
                              form_.name, max_bytes >> 20U));
    }
    std::ignore = text(position_, 1);  // A pipe is not waited for longer than that.
    const std::size_t count =
        text_.copy(target.data(), target.size(), static_cast<std::size_t>(position_));
    position_ += static_cast<std::int64_t>(count);
    return count;
  }

  TextInput& input_;
  const TextForm& form_;
  std::array<NumberStyle, 2> styles_;
  std::unique_ptr<ByteStream> rest_;
  std::string text_;
  std::int64_t position_ = 0;
  std::optional<RowScanner> scanner_;
};

/// The first step of `guess_dialect`: the delimiter, the header and the names.
void guess_layout(Sample& sample, const TextOptions& options, TextForm& form);

}  // namespace gpuferry::detail::csv
