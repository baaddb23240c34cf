#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/codec/encoded_source.hpp"
#include "engine/io/csv/text_scan.hpp"

namespace gpuferry::detail::csv {

/// The device memory in which a scan has stored its records.
struct KeptRecords {
  std::shared_ptr<void> owner{};
  std::span<std::byte> bytes{};
};

/// A dataset that has been surveyed with a scan's findings.
struct ScannedText {
  std::shared_ptr<Dataset> dataset;
  std::shared_ptr<const TextScan> scan;
  std::size_t max_wire_bytes = 0;  ///< For a group. It holds a record.
  KeptRecords kept{};
};

/// What `Dataset::read` gives for the same arguments, as a GPU gets it. A block of rows is copied
/// from the kept records if it is there in this form. Else its text crosses again, if the scan was
/// sure of it. Else the host's parser reads it.
[[nodiscard]] std::shared_ptr<EncodedSource> encoded_text(
    ScannedText text, const Record& record, const std::optional<std::vector<RowRange>>& ranges,
    std::size_t memory);

}  // namespace gpuferry::detail::csv
