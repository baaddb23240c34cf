#pragma once

#include <memory>
#include <optional>

#include "engine/exec/job.hpp"
#include "engine/io/csv/encoded_text.hpp"

namespace gpuferry::detail {

/// Surveys a table for a job. If the job runs on a GPU and the table is enough text, kernels do
/// that in a pass of their own, and what they have found is returned.
///
/// `kept_as` is the form in which the job expects to read all rows, or is empty. The pass then
/// leaves those records on the GPU, or else the text, if the budget has room now. What it leaves
/// may not outlive the job.
[[nodiscard]] std::optional<csv::ScannedText> survey_table(Job& job,
                                                           const std::shared_ptr<Dataset>& table,
                                                           Demand demand, Record kept_as = {});

/// The same for a loader, which keeps nothing on the GPU and may not register files.
[[nodiscard]] std::optional<csv::ScannedText> survey_for_loader(
    Job& job, const std::shared_ptr<Dataset>& table, Demand demand);

/// Gives an input the form in which kernels decode it, unless the host would decode every block.
void attach_decoder(Job& job, JobInput& input, std::shared_ptr<EncodedSource> encoded);

/// Does that for the records that are read of a table whose text has been scanned.
void parse_text_on_gpu(Job& job, JobInput& input, const Dataset& table,
                       const csv::ScannedText& scanned, const Record& record,
                       const std::optional<std::vector<RowRange>>& ranges, std::size_t memory);

/// Does that for the records that are read of a surveyed table, if it is Parquet. The job runs on
/// a GPU. The decoder takes what one of so many `sharers` may of a pass's memory.
void decode_pages_on_gpu(Job& job, JobInput& input, const Dataset& table, const Record& record,
                         const std::optional<std::vector<RowRange>>& ranges, std::size_t sharers);

}  // namespace gpuferry::detail
