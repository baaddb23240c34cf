#pragma once

#include <memory>

#include "engine/io/arrow/passthrough_arrow.hpp"
#include "engine/io/subset/row_subset.hpp"

// Columns that an output passes through are read from the whole's first row on, and the rows that
// a subset lacks are dropped.

namespace gpuferry::detail {

[[nodiscard]] std::unique_ptr<PassthroughText> subset_text(std::unique_ptr<PassthroughText> whole,
                                                           std::shared_ptr<const RowSubset> subset);

/// Null if `whole` is. A pandas index keeps each row's label.
[[nodiscard]] std::shared_ptr<PassthroughArrow> subset_arrow(
    std::shared_ptr<PassthroughArrow> whole, std::shared_ptr<const RowSubset> subset);

}  // namespace gpuferry::detail
