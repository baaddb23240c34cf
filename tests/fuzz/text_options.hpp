#pragma once

#include <array>

#include "gpuferry/text.hpp"

namespace gpuferry::fuzz {

/// The bits of an input's first two bytes are its options.
[[nodiscard]] inline TextOptions text_options(unsigned bits) {
  TextOptions options;
  if (const unsigned delimiter = bits & 3U; delimiter != 0) {
    options.delimiter = ",; "[delimiter - 1];
  }
  if ((bits & 4U) != 0) {
    options.decimal = ',';
  }
  if ((bits & 8U) != 0) {
    options.header = (bits & 16U) != 0;
  }
  if ((bits & 32U) != 0) {
    options.skip_rows = 1;
  }
  if ((bits & 64U) != 0) {
    options.na = {"?", "-9"};
  }
  if (const unsigned encoding = (bits >> 8U) & 3U; encoding != 0) {
    options.encoding = std::array{"cp1252", "shift_jis", "utf-16le"}[encoding - 1];
  }
  options.drop_empty_rows = (bits & 128U) != 0;
  if ((bits & 1024U) != 0) {
    options.no_quotes = true;
  } else if ((bits & 2048U) != 0) {
    options.escape = '\\';
  }
  return options;
}

}  // namespace gpuferry::fuzz
