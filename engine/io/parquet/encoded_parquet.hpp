#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "engine/codec/encoded_source.hpp"
#include "engine/io/parquet/page_batcher.hpp"
#include "engine/io/table/dataset.hpp"

namespace gpuferry::detail {

/// What `Dataset::read` gives for the same arguments, as a GPU gets it from the pages of Parquet
/// files. Its blocks are column chunks. Null unless the dataset is all Parquet, has enough values
/// to repay the launches, and has records that fit the limits.
[[nodiscard]] std::shared_ptr<EncodedSource> encoded_parquet(
    const Dataset& dataset, const Record& record,
    const std::optional<std::vector<RowRange>>& ranges, const PageBudget& limits, int threads);

}  // namespace gpuferry::detail
