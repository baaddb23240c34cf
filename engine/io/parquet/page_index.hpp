#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/io/file/file.hpp"
#include "engine/io/parquet/parquet_metadata.hpp"
#include "kernels/decode_pages/kernel.hpp"

namespace gpuferry::detail {

/// A page as its header describes it. Its sizes are below `page_limit`, and it lies in its chunk.
struct StoredPage {
  std::int64_t offset = 0;  ///< In the file, after the header.
  std::uint32_t stored_bytes = 0;
  std::uint32_t bytes = 0;  ///< Once it is inflated.
  std::uint32_t values = 0;
  std::optional<std::uint32_t> crc{};
  PageEncoding encoding = PageEncoding::plain;
  bool is_compressed = true;
  bool is_inflated_by_workers = false;  ///< Else any kernel does that.

  /// In version 2 the levels come first, and are never compressed.
  bool is_version_2 = false;
  std::uint32_t repetition_bytes = 0;
  std::uint32_t definition_bytes = 0;

  // The sums over the chunk's data pages before it.
  std::int64_t first_value = 0;
  std::int64_t inflated_before = 0;

  /// A worker has to see all of it. Other pages cross just as they lie in the file.
  [[nodiscard]] bool needs_worker() const { return crc || is_inflated_by_workers; }
  [[nodiscard]] std::uint32_t inflated_bytes() const { return is_compressed ? bytes : 0; }
  [[nodiscard]] std::uint32_t saved_bytes() const { return bytes - std::min(bytes, stored_bytes); }
  [[nodiscard]] std::uint32_t level_bytes() const { return repetition_bytes + definition_bytes; }
};

/// The pages of a column chunk that have values. Those with codes come first.
struct ChunkPages {
  std::optional<StoredPage> dictionary;
  std::vector<StoredPage> pages;

  /// In place of any pages, for a chunk that Arrow has decoded: the cells of its run's rows.
  std::shared_ptr<std::byte> cells{};
};

struct PageLimits {
  std::size_t max_worker_bytes = 0;  ///< Of a page that a worker checks or inflates.
  std::size_t max_zstd_saving = 0;   ///< Workers inflate a page that has shrunk by more.
};

/// Reads the headers of a chunk that lies in the file. Unset if one is malformed, or is not for the
/// kernels, or if a page is too large for the worker that it needs.
[[nodiscard]] std::optional<ChunkPages> read_chunk_pages(const File& file, const ColumnChunk& chunk,
                                                         const LeafRule& rule,
                                                         const PageLimits& limits);

}  // namespace gpuferry::detail
