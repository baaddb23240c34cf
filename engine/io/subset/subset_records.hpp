#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "engine/io/subset/row_subset.hpp"

namespace gpuferry::detail {

/// What `Dataset::read` gives for a subset of `whole`. The ranges are of positions.
[[nodiscard]] std::shared_ptr<SerialSource> subset_records(
    Dataset& whole, std::shared_ptr<const RowSubset> subset, const Record& record,
    const std::optional<std::vector<RowRange>>& ranges, std::size_t memory);

}  // namespace gpuferry::detail
