#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/io/csv/row_counts.hpp"
#include "engine/io/csv/table_findings.hpp"
#include "engine/io/csv/text_form.hpp"
#include "engine/io/table/io_executor.hpp"

namespace gpuferry::detail::csv {

/// Where stored text can be entered. It follows from the text alone, not from threads or budgets.
struct BlockIndex {
  struct Block {
    TextPlace place;
    std::int64_t first_row = 0;
  };

  StoredText text;
  std::vector<Block> blocks;  ///< Each has a row. One more marks the end.
  std::size_t longest_row = 0;
  RowCounts counts{};

  [[nodiscard]] std::int64_t rows() const { return blocks.back().first_row; }
};

/// A block is the rows that start within one stretch of so many bytes.
[[nodiscard]] std::int64_t stretch_bytes_for(std::int64_t text_bytes, std::int64_t min_block);

/// Counts the rows in one parallel pass, and widens `columns` to what the `watched` ones hold. The
/// pass leaves out the stretches that `findings` settle, and the index is the same.
[[nodiscard]] BlockIndex index_blocks(StoredText text, const TextForm& form, std::int64_t min_block,
                                      IoExecutor& executor, std::vector<std::size_t> watched,
                                      std::span<Column> columns,
                                      const std::optional<TableFindings>& findings);

}  // namespace gpuferry::detail::csv
