#pragma once

#include <cstdint>

#include "kernels/common/host_device.hpp"

namespace gpuferry::detail::cuda {

/// The index of the first of some ascending ends that is above the value. It is known to be at
/// least `first`, and below `limit`, so `end_of` is never asked for the last.
template <class EndOf>
GPUFERRY_HOST_DEVICE std::uint32_t first_above(EndOf end_of, std::uint32_t value,
                                               std::uint32_t first, std::uint32_t limit) {
  for (std::uint32_t last = limit - 1; first < last;) {
    const std::uint32_t middle = (first + last) / 2;
    if (end_of(middle) > value) {
      last = middle;
    } else {
      first = middle + 1;
    }
  }
  return first;
}

template <class T>
GPUFERRY_HOST_DEVICE std::uint32_t first_above(T* ends, std::uint32_t value, std::uint32_t first,
                                               std::uint32_t limit) {
  return first_above([ends](std::uint32_t index) { return ends[index]; }, value, first, limit);
}

}  // namespace gpuferry::detail::cuda
