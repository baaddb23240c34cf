#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "engine/io/file/input_file.hpp"
#include "engine/io/file/output_file.hpp"
#include "engine/io/table/dataset.hpp"
#include "gpuferry/sink.hpp"
#include "gpuferry/text.hpp"

namespace gpuferry::detail {

struct TextSizes {
  std::int64_t block = 256 << 10;  ///< The text that one task parses.
  std::int64_t sample = 64 << 10;  ///< The text that tells which columns are numeric.

  /// Less text is parsed on the host before a GPU has been through its pass.
  std::int64_t min_for_gpu = 256 << 10;
};

/// A CSV or TSV table, plain or compressed with gzip. `already_taken` is all that has been taken
/// from `input`. It reads a sample, to learn how the table is written, and refuses binary data.
[[nodiscard]] std::shared_ptr<Dataset> text_dataset(InputFile input, std::string already_taken,
                                                    const TextOptions& options,
                                                    const TextSizes& sizes = {});

/// Writes a table in the dialect of the job's input, if that is text. `delimiter_by_extension` is a
/// tab for ".tsv", a comma for ".csv", and else unset. A ".csv" keeps an input's semicolons.
[[nodiscard]] std::shared_ptr<Sink> text_sink(std::unique_ptr<OutputFile> output,
                                              std::optional<char> delimiter_by_extension);

}  // namespace gpuferry::detail
