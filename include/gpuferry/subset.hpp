#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "gpuferry/source.hpp"

// Some rows of a source, as a source that any call takes. It keeps the whole alive, has its columns
// and types, and reads nothing until a call does. A source that can be read only once is refused,
// and a `SerialSource` is first copied to a temporary file.

namespace gpuferry {

/// The rows from `start` up to `stop`, as Python's `source[start:stop]`: a negative one counts from
/// the end, and both are clipped to the rows that there are.
[[nodiscard]] std::shared_ptr<Source> slice(const std::shared_ptr<Source>& source,
                                            std::int64_t start,
                                            std::optional<std::int64_t> stop = std::nullopt);

/// About `fraction` of the rows, and all the others, each in their order. A row's side follows from
/// `fraction`, `seed` and its position in the source, so it is the same on every device and rank,
/// and stays when rows are added at the end.
///
///     const auto [train, valid] = gpuferry::split(gpuferry::open("clicks/"), 0.9);
[[nodiscard]] std::pair<std::shared_ptr<Source>, std::shared_ptr<Source>> split(
    const std::shared_ptr<Source>& source, double fraction, std::uint64_t seed = 0);

}  // namespace gpuferry
