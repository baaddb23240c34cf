#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/io/csv/text.hpp"
#include "gpuferry/gpuferry.hpp"

// All that a job makes of some text, as one string, so that two devices can be compared: the bits
// of its values, its notes and what it has learnt of the columns, or else its error.

namespace gpuferry::testing {

struct TextFiles {
  std::vector<std::filesystem::path> paths;
  TextOptions options{};
  detail::TextSizes sizes{};

  [[nodiscard]] std::shared_ptr<Source> open() const;
};

[[nodiscard]] std::string download_outcome(Engine& engine, const TextFiles& files,
                                           const TransferOptions& options = {},
                                           RunReport* report = nullptr);

/// Of a job that reads its input once, and so parses a pipe or gzip as it arrives.
[[nodiscard]] std::string stream_outcome(Engine& engine, const TextFiles& files,
                                         RunReport* report = nullptr);

/// Of one epoch. An error may come some batches early, so those before it are left out.
[[nodiscard]] std::string batches_outcome(Engine& engine, const TextFiles& files,
                                          const BatchOptions& options, RunReport* report = nullptr);

/// Empty if they are the same, and else the first line in which they differ.
[[nodiscard]] std::string difference_of(std::string_view outcome, std::string_view expected);

}  // namespace gpuferry::testing
