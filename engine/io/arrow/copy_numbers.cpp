#include "engine/io/arrow/copy_numbers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "engine/io/arrow/decimal.hpp"
#include "kernels/common/element.hpp"

namespace gpuferry::detail {
namespace {

constexpr std::size_t number_block = 256;
constexpr double missing_number = std::numeric_limits<double>::quiet_NaN();

/// Never for bool, since in an `arrow.bool8` any byte but zero is true.
bool lies_as(const FieldView& field, DType dtype) {
  return field.is_direct() && field.type().storage == Storage::plain &&
         field.type().dtype == dtype && dtype != DType::boolean;
}

template <class T>
void put_number(std::byte* target, T value) {
  std::memcpy(target, &value, sizeof value);
}

void copy_unchanged(const FieldView& field, RowRange rows, const NumberTarget& target) {
  const std::size_t size = size_of(target.dtype);
  const auto* data = static_cast<const std::byte*>(field.array().buffers[1]);
  const std::byte* from = data + (static_cast<std::size_t>(field.walk().at(rows.first)) * size);
  const std::size_t step = static_cast<std::size_t>(field.walk().step) * size;
  const auto count = static_cast<std::size_t>(rows.count);
  if (step == size && target.stride == size) {
    std::memcpy(target.data, from, count * size);
    return;
  }
  visit_size(size, [=, to = target.data, stride = target.stride]<class T>(std::type_identity<T>) {
    for (std::size_t row = 0; row < count; ++row) {
      std::memcpy(to + (row * stride), from + (row * step), sizeof(T));
    }
  });
}

void store_floats(std::span<const double> values, std::byte* to, const NumberTarget& target) {
  visit_dtype(target.dtype, [&, stride = target.stride]<class T>(std::type_identity<T>) {
    if constexpr (is_float_element<T>) {
      for (std::size_t row = 0; row < values.size(); ++row) {
        put_number(to + (row * stride), rounded_to<T>(values[row]));
      }
    }
  });
}

/// Calls `visit(row)` for each of the rows, counted from their first, whose bit is clear.
template <class Visit>
void for_each_null(const FieldView::Mask& mask, RowRange rows, const Visit& visit) {
  constexpr std::int64_t word_rows = 32;
  for (std::int64_t row = 0; row < rows.count;) {
    const std::int64_t slot = mask.walk.at(rows.first + row);
    if (mask.walk.step == 1 && slot % 8 == 0 && row + word_rows <= rows.count) {
      const void* word = static_cast<const std::byte*>(mask.bits) + (slot / 8);
      for (std::uint32_t nulls = ~element_at<std::uint32_t>(word, 0); nulls != 0;
           nulls &= nulls - 1) {
        visit(row + std::countr_zero(nulls));
      }
      row += word_rows;
    } else {
      if (!bit_at(mask.bits, slot)) {
        visit(row);
      }
      ++row;
    }
  }
}

void blank_nulls(const FieldView& field, RowRange rows, const NumberTarget& target) {
  for (const FieldView::Mask& mask : field.masks()) {
    visit_dtype(target.dtype, [&]<class T>(std::type_identity<T>) {
      if constexpr (is_float_element<T>) {
        for_each_null(mask, rows, [&, missing = rounded_to<T>(missing_number)](std::int64_t row) {
          put_number(target.data + (static_cast<std::size_t>(row) * target.stride), missing);
        });
      }
    });
  }
}

/// It fetches as many rows ahead, since bands are too short for the hardware to do that.
/// Whatever lies under a null is converted too. False if an integer may have rounded. From float16
/// to float32, a compiler may leave a signalling NaN as it is.
template <class Out>
bool try_widen(const FieldView& field, RowRange rows, const NumberTarget& target) {
  return visit_dtype(field.type().dtype, [&]<class T>(std::type_identity<T>) {
    const void* data = field.array().buffers[1];
    const std::int64_t step = field.walk().step;
    const std::size_t stride = target.stride;
    std::int64_t slot = field.walk().at(rows.first);
    std::byte* to = target.data;
    std::uint64_t high_bits = 0;
    for (std::int64_t left = rows.count; left > 0; --left, slot += step, to += stride) {
      __builtin_prefetch(static_cast<const T*>(data) + slot + (rows.count * step));
      __builtin_prefetch(to + (static_cast<std::size_t>(rows.count) * stride), 1);
      const auto value = value_of(element_at<T>(data, slot));
      put_number(to, static_cast<Out>(static_cast<double>(value)));
      if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
        high_bits |= static_cast<std::uint64_t>(value) + (std::is_signed_v<T> ? 1ULL << 52U : 0);
      }
    }
    return high_bits >> 53U == 0;
  });
}

[[noreturn]] void throw_would_round(const FieldView& field, std::int64_t row,
                                    const std::string& number) {
  field.fail(row, fmt::format("the integer {} would round in float64, which missing values, "
                              "decimals or the other columns call for. Choose columns of one "
                              "integer type with no missing values, or convert this one first.",
                              number));
}

template <class T, class Wide>
void load_plain(const FieldView& field, std::int64_t row, std::span<const std::int64_t> slots,
                Wide* values) {
  const void* data = field.array().buffers[1];
  for (std::size_t index = 0; index < slots.size(); ++index) {
    if (slots[index] == no_slot) {
      continue;
    }
    const auto value = value_of(element_at<T>(data, slots[index]));
    values[index] = static_cast<Wide>(value);  // NOLINT(bugprone-signed-char-misuse)
    if constexpr (std::is_integral_v<T> && sizeof(T) == 8 && std::is_same_v<Wide, double>) {
      if (std::abs(values[index]) >= 0x1p53 &&
          static_cast<long double>(values[index]) != static_cast<long double>(value)) {
        throw_would_round(field, row + static_cast<std::int64_t>(index), fmt::to_string(value));
      }
    }
  }
}

/// Leaves the values of missing rows as they are.
template <class Wide>
void load_numbers(const FieldView& field, std::int64_t row, std::span<const std::int64_t> slots,
                  Wide* values) {
  const ArrowType& type = field.type();
  if (type.storage == Storage::plain) {
    visit_dtype(type.dtype,
                [&]<class T>(std::type_identity<T>) { load_plain<T>(field, row, slots, values); });
    return;
  }
  for (std::size_t index = 0; index < slots.size(); ++index, ++row) {
    if (slots[index] == no_slot) {
      continue;
    }
    const auto* data = static_cast<const std::byte*>(field.array().buffers[1]);
    if (type.storage == Storage::bits) {
      values[index] = bit_at(data, slots[index]) ? 1 : 0;
      continue;
    }
    const std::span decimal(data + (slots[index] * type.width),
                            static_cast<std::size_t>(type.width));
    const std::optional<double> value = decimal_value(decimal, type.scale);
    if (!value) {
      throw_would_round(field, row, decimal_text(decimal, type.scale));
    }
    values[index] = static_cast<Wide>(*value);
  }
}

void convert_block(const FieldView& field, std::int64_t row, std::span<const std::int64_t> slots,
                   std::byte* to, const NumberTarget& target) {
  if (is_float(target.dtype)) {
    std::array<double, number_block> values;
    std::fill_n(values.begin(), slots.size(), missing_number);
    load_numbers(field, row, slots, values.data());
    store_floats({values.data(), slots.size()}, to, target);
    return;
  }
  const auto null = std::ranges::find(slots, no_slot);
  if (null != slots.end() && target.is_missing == nullptr) {
    field.fail(row + (null - slots.begin()),
               "the value is missing, although the schema or the file's statistics say that none "
               "is. Write the table again.");
  }
  std::array<std::int64_t, number_block> values;
  std::fill_n(values.begin(), slots.size(), 0);
  load_numbers(field, row, slots, values.data());
  visit_size(size_of(target.dtype), [&, stride = target.stride]<class T>(std::type_identity<T>) {
    for (std::size_t index = 0; index < slots.size(); ++index) {
      put_number(to + (index * stride), static_cast<T>(values[index]));
    }
  });
}

}  // namespace

bool needs_no_change(const FieldView& field, DType dtype) {
  return lies_as(field, dtype) && field.masks().empty();
}

void copy_numbers(const FieldView& field, RowRange rows, const NumberTarget& target) {
  if (lies_as(field, target.dtype) && target.is_missing == nullptr &&
      (is_float(target.dtype) || field.masks().empty())) {
    copy_unchanged(field, rows, target);
    blank_nulls(field, rows, target);
    return;
  }
  if (field.is_direct() && field.type().storage == Storage::plain && target.is_missing == nullptr &&
      ((target.dtype == DType::float64 && try_widen<double>(field, rows, target)) ||
       (target.dtype == DType::float32 && !is_float(field.type().dtype) &&
        try_widen<float>(field, rows, target)))) {
    blank_nulls(field, rows, target);
    return;
  }
  std::array<std::int64_t, number_block> block;
  const auto count = static_cast<std::size_t>(rows.count);
  for (std::size_t done = 0; done < count; done += number_block) {
    const std::span slots(block.data(), std::min(number_block, count - done));
    const std::int64_t row = rows.first + static_cast<std::int64_t>(done);
    field.locate(row, slots);
    convert_block(field, row, slots, target.data + (done * target.stride), target);
    if (target.is_missing != nullptr) {
      std::ranges::transform(slots, target.is_missing + done,
                             [](std::int64_t slot) { return slot == no_slot; });
    }
  }
}

}  // namespace gpuferry::detail
