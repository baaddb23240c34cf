#pragma once

#include <cstddef>
#include <span>

#include "engine/io/parquet/parquet_metadata.hpp"

namespace gpuferry::detail {

/// Inflates a page of gzip or Zstandard. False unless it is well formed and fills `out` exactly.
[[nodiscard]] bool inflate_on_host(Codec codec, std::span<const std::byte> in,
                                   std::span<std::byte> out);

}  // namespace gpuferry::detail
