#pragma once

#include <cstddef>
#include <memory>

#include "engine/codec/encoded_source.hpp"
#include "engine/io/table/dataset.hpp"

namespace gpuferry::detail::csv {

/// What `Dataset::read` gives for text that is parsed as it arrives, as a GPU gets it. The thread
/// that reads the stream cuts it into blocks of whole rows, and kernels parse those. The host's
/// parser takes the ones that they are not sure of.
///
/// The blocks on their way take about `room` bytes of pinned memory, and twice that of the GPU's.
/// Null if that is too little, or unless kernels can read every table and all are streams.
[[nodiscard]] std::shared_ptr<EncodedSource> streamed_text(std::shared_ptr<Dataset> dataset,
                                                           const Record& record, std::size_t room,
                                                           std::size_t memory);

}  // namespace gpuferry::detail::csv
