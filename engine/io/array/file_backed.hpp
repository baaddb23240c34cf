#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "engine/io/file/input_file.hpp"
#include "gpuferry/source.hpp"

namespace gpuferry::detail {

/// Some consecutive bytes of a source.
struct FileRun {
  std::size_t bytes = std::numeric_limits<std::size_t>::max();
  const InputFile* file = nullptr;  ///< Null unless they lie in it just as they are read.
  std::int64_t offset = 0;
};

/// A source that can say where its bytes lie in files, so that a GPU can copy them from a mapping.
class FileBacked : public IndexedSource {
 public:
  /// The run from its byte `first` on, which is not empty. The source owns the file.
  [[nodiscard]] virtual FileRun file_run(std::size_t first) const = 0;
};

/// The same for any source. The run may reach past its end.
[[nodiscard]] inline FileRun file_run_of(const IndexedSource& source, std::size_t first) {
  const auto* backed = dynamic_cast<const FileBacked*>(&source);
  return backed != nullptr ? backed->file_run(first) : FileRun();
}

}  // namespace gpuferry::detail
