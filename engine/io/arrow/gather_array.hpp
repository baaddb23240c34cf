#pragma once

#include <cstdint>
#include <span>

#include "engine/io/arrow/arrow_type.hpp"

namespace gpuferry::detail {

/// These rows of an array of any type that Parquet can hold. They are copied, but for dictionaries
/// and what views point to, for which the result keeps `array`.
[[nodiscard]] Owned<ArrowArray> gather_array(const ArrowType& type, Owned<ArrowArray> array,
                                             std::span<const std::int64_t> rows);

}  // namespace gpuferry::detail
