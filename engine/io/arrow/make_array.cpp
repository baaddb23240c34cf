#include "engine/io/arrow/make_array.hpp"

#include <cstring>
#include <limits>
#include <span>
#include <utility>

#include "engine/io/arrow/array_holder.hpp"
#include "gpuferry/error.hpp"
#include "kernels/common/element.hpp"

namespace gpuferry::detail {
namespace {

template <class T>
T number_at(const std::byte* numbers, std::size_t index) {
  T number;
  std::memcpy(&number, numbers + (index * sizeof(T)), sizeof(T));
  return number;
}

template <class T>
void pack_numbers(const StridedNumbers numbers, std::byte* values) {
  std::size_t index = 0;
  for (std::size_t row = 0; std::cmp_less(row, numbers.rows); ++row) {
    for (std::size_t element = 0; element < numbers.width; ++element, ++index) {
      const T number = number_at<T>(numbers.data + (row * numbers.stride), element);
      if constexpr (std::is_same_v<T, Bool8>) {
        set_bit_if(number.bits != 0, values, index);
      } else {
        std::memcpy(values + (index * sizeof(T)), &number, sizeof(T));
      }
    }
  }
}

/// An array over packed `values`, in which NaN and what `is_missing` flags are null.
template <class T>
Owned<ArrowArray> array_of_numbers(std::unique_ptr<ArrayHolder> holder, const std::byte* values,
                                   std::size_t count, const std::uint8_t* is_missing) {
  const auto is_null = [=](std::size_t index) {
    return is_nan(value_of(number_at<T>(values, index))) ||
           (is_missing != nullptr && is_missing[index] != 0);
  };
  auto may_have_nulls = static_cast<unsigned>(is_missing != nullptr);
  for (std::size_t index = 0; index < count; ++index) {  // A loop with no exit is vectorized.
    may_have_nulls |= static_cast<unsigned>(is_nan(value_of(number_at<T>(values, index))));
  }
  std::byte* validity = may_have_nulls != 0 ? holder->add_buffer(count / 8) : nullptr;
  std::int64_t nulls = 0;
  for (std::size_t index = 0; index < count && validity != nullptr; ++index) {
    nulls += is_null(index) ? 1 : 0;
    set_bit_if(!is_null(index), validity, index);
  }
  holder->buffers = {validity, values};
  return array_over(std::move(holder), static_cast<std::int64_t>(count), nulls);
}

}  // namespace

Owned<ArrowArray> number_array(const StridedNumbers& numbers) {
  const std::size_t count = static_cast<std::size_t>(numbers.rows) * numbers.width;
  auto holder = std::make_unique<ArrayHolder>();
  std::byte* values = holder->add_buffer(count * size_of(numbers.dtype));
  return visit_dtype(numbers.dtype, [&]<class T>(std::type_identity<T>) {
    pack_numbers<T>(numbers, values);
    return array_of_numbers<T>(std::move(holder), values, count, numbers.is_missing);
  });
}

Owned<ArrowArray> number_array_over(std::shared_ptr<const std::byte> numbers, DType dtype,
                                    std::int64_t rows) {
  auto holder = std::make_unique<ArrayHolder>();
  const std::byte* values = numbers.get();
  holder->owner = std::move(numbers);
  return visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    return array_of_numbers<T>(std::move(holder), values, static_cast<std::size_t>(rows), nullptr);
  });
}

Owned<ArrowArray> string_array(const TextCells& cells, std::size_t column, std::size_t columns) {
  const std::size_t rows = cells.ends.size() / columns;
  std::size_t bytes = 0;
  for (std::size_t row = 0; row < rows; ++row) {
    bytes += cells[(row * columns) + column].size();
  }
  if (std::cmp_greater(bytes, std::numeric_limits<std::int32_t>::max())) {
    throw Error(ErrorKind::data, "a few rows hold over 2 GiB of text. Write a CSV file.");
  }
  auto holder = std::make_unique<ArrayHolder>();
  std::byte* validity = holder->add_buffer(rows / 8);
  std::byte* offsets = holder->add_buffer((rows + 1) * sizeof(std::int32_t));
  std::byte* letters = holder->add_buffer(bytes);
  std::int64_t nulls = 0;
  std::int32_t end = 0;
  for (std::size_t row = 0; row < rows; ++row) {
    const std::string_view cell = cells[(row * columns) + column];
    nulls += cell.empty() ? 1 : 0;
    set_bit_if(!cell.empty(), validity, row);
    std::memcpy(letters + end, cell.data(), cell.size());
    end += static_cast<std::int32_t>(cell.size());
    std::memcpy(offsets + ((row + 1) * sizeof end), &end, sizeof end);
  }
  return array_over(std::move(holder), static_cast<std::int64_t>(rows), nulls);
}

Owned<ArrowArray> parent_array(std::int64_t rows, std::vector<Owned<ArrowArray>> children) {
  auto holder = std::make_unique<ArrayHolder>();
  holder->buffers = {nullptr};
  holder->children = std::move(children);
  return array_over(std::move(holder), rows, 0);
}

Owned<ArrowArray> shared_array(const ArrowArray& array, std::int64_t first, std::int64_t rows,
                               const std::shared_ptr<const void>& owner) {
  auto holder = std::make_unique<ArrayHolder>();
  holder->owner = owner;
  holder->buffers.assign(array.buffers, array.buffers + array.n_buffers);
  for (const ArrowArray* child : std::span(array.children, array.children + array.n_children)) {
    holder->children.push_back(shared_array(*child, 0, child->length, owner));
  }
  if (array.dictionary != nullptr) {
    holder->dictionary = shared_array(*array.dictionary, 0, array.dictionary->length, owner);
  }
  const std::int64_t nulls = array.null_count == 0 || rows == array.length ? array.null_count : -1;
  return array_over(std::move(holder), rows, nulls, array.offset + first);
}

}  // namespace gpuferry::detail
