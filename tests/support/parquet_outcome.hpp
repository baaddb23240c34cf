#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "gpuferry/gpuferry.hpp"

namespace gpuferry::testing {

/// Enough copies of a file that a GPU decodes them, however small it is.
[[nodiscard]] inline std::shared_ptr<Source> open_for_kernels(const std::filesystem::path& path) {
  return gpuferry::open(std::vector(4, path));
}

/// What a download makes of a table: its type, shape and bytes, or else its error.
struct TableOutcome {
  TableOutcome(Engine& engine, const std::shared_ptr<Source>& source) {
    try {
      const HostArray array = engine.download(source, {}, {.report = &report});
      content = std::string(name_of(array.dtype())) + to_string(array.shape());
      content.append(static_cast<const char*>(array.data()),
                     byte_count(array.shape(), array.dtype()));
    } catch (const Error& thrown) {
      error = thrown.what();
    }
  }

  std::string content;
  std::string error;
  RunReport report;
};

}  // namespace gpuferry::testing
