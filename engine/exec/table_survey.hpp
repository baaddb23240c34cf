#pragma once

#include <memory>
#include <optional>
#include <vector>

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

/// The arguments of a `Dataset::read`.
struct TableRead {
  Record record;
  std::optional<std::vector<RowRange>> ranges{};
  std::size_t memory = 0;
  std::size_t sharers = 1;  ///< Its decoder takes what one of so many may of a pass's memory.
};

/// Gives the input that is such a read the form in which kernels decode it, if the job runs on a
/// GPU and the host would not decode every block. `scanned` is from the table's survey, or null.
void attach_decoder(Job& job, JobInput& input, const std::shared_ptr<Dataset>& table,
                    const csv::ScannedText* scanned, const TableRead& read);

}  // namespace gpuferry::detail
