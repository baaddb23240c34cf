#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/codec/encoded_source.hpp"
#include "engine/io/table/dataset.hpp"

namespace gpuferry::detail {

/// Gives rows of a table's files in the form in which kernels decode them, or null. Its decoder has
/// to leave `reserved_bytes` of a GPU's memory.
using EncodeRows = std::function<std::shared_ptr<EncodedSource>(
    const Dataset& stored, const std::optional<std::vector<RowRange>>& ranges,
    std::size_t reserved_bytes)>;

/// What `encode` gives for the table. For a subset it is asked for spans of the whole, and a kernel
/// drops the other rows once those are decoded. `device_limit` is the memory of the pass.
[[nodiscard]] std::shared_ptr<EncodedSource> encoded_rows(
    const Dataset& table, const Record& record, const std::optional<std::vector<RowRange>>& ranges,
    std::size_t device_limit, const EncodeRows& encode);

}  // namespace gpuferry::detail
