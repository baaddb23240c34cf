#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/codec/encoded_source.hpp"
#include "engine/io/csv/text_scan.hpp"
#include "engine/memory/segment_list.hpp"

namespace gpuferry::detail::csv {

/// A dataset that has been surveyed with a scan's findings.
struct ScannedText {
  std::shared_ptr<Dataset> dataset;
  std::shared_ptr<const TextScan> scan;
  std::size_t max_wire_bytes = 0;  ///< For a group. It holds a record.

  // What the scan has left on the GPU: at most one of the two.
  KeptMemory records{};
  KeptMemory text{};
  SegmentList places{};  ///< Of each table in `text`.

  [[nodiscard]] std::shared_ptr<const ScannedText> without_kept() const {
    return std::make_shared<ScannedText>(dataset, scan, max_wire_bytes);
  }
};

/// What `Dataset::read` gives for the same arguments, as a GPU gets it. A block of rows is copied
/// from the kept records if it is there in this form. Else kernels parse its text, which crosses
/// again unless it is kept, if the scan was sure of it. Else the host's parser reads it.
[[nodiscard]] std::shared_ptr<EncodedSource> encoded_text(
    ScannedText scanned, const Record& record, const std::optional<std::vector<RowRange>>& ranges,
    std::size_t memory);

}  // namespace gpuferry::detail::csv
