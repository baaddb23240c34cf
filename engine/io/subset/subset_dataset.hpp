#pragma once

#include <functional>
#include <memory>
#include <string>

#include "engine/io/subset/row_subset.hpp"

namespace gpuferry::detail {

/// A slice or one part of a split, to be applied once the rows have been counted.
using NarrowRows = std::function<RowSubset(const RowSubset&)>;

/// What `narrow` leaves of a table's rows. The table may be a subset itself, and has a length once
/// it is surveyed. The fields and their types are those of all stored rows.
[[nodiscard]] std::shared_ptr<Dataset> subset_dataset(std::shared_ptr<Dataset> table,
                                                      NarrowRows narrow, std::string name);

}  // namespace gpuferry::detail
