#pragma once

#include <cstddef>

#include "engine/io/file/input_file.hpp"
#include "engine/pipeline/lender.hpp"
#include "gpuferry/source.hpp"

namespace gpuferry::detail {

/// A source that can say where its bytes lie in files, so that a GPU can copy them from a mapping.
class FileBacked : public IndexedSource {
 public:
  /// The run from its byte `first` on, which is not empty.
  [[nodiscard]] virtual FileRun file_run(std::size_t first) const = 0;
};

/// The same for any source. The run may reach past its end.
[[nodiscard]] inline FileRun file_run_of(const IndexedSource& source, std::size_t first) {
  const auto* backed = dynamic_cast<const FileBacked*>(&source);
  return backed != nullptr ? backed->file_run(first) : FileRun();
}

}  // namespace gpuferry::detail
