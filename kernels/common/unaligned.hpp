#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/common/host_device.hpp"

// Reads at any bit or byte, made of aligned words. The memory has to start at a multiple of four,
// and go on for `read_margin` bytes after the last one that is wanted.

namespace gpuferry::detail {

inline constexpr std::size_t read_margin = 16;

namespace cuda {

template <class T>
GPUFERRY_HOST_DEVICE T load_aligned(const std::uint8_t* address) {
#ifdef __CUDA_ARCH__
  return *reinterpret_cast<const T*>(address);
#else
  T value;
  std::memcpy(&value, reinterpret_cast<const T*>(address), sizeof value);
  return value;
#endif
}

template <class T>
GPUFERRY_HOST_DEVICE void store_aligned(std::uint8_t* address, T value) {
#ifdef __CUDA_ARCH__
  *reinterpret_cast<T*>(address) = value;
#else
  std::memcpy(reinterpret_cast<T*>(address), &value, sizeof value);
#endif
}

/// Calls `visit` with an unsigned number of 1, 2, 4 or 8 bytes, to choose a loop for that type.
template <class Visit>
GPUFERRY_HOST_DEVICE void visit_sized(std::uint32_t bytes, const Visit& visit) {
  if (bytes >= 4) {
    bytes == 8 ? visit(std::uint64_t{}) : visit(std::uint32_t{});
  } else {
    bytes == 2 ? visit(std::uint16_t{}) : visit(std::uint8_t{});
  }
}

/// An unsigned number of 1, 2, 4 or 8 bytes.
GPUFERRY_HOST_DEVICE std::uint64_t load_sized(const std::uint8_t* array, std::uint32_t index,
                                              std::uint32_t bytes) {
  const std::uint8_t* address = array + (std::size_t{index} * bytes);
  if (bytes >= 4) {
    return bytes == 8 ? load_aligned<std::uint64_t>(address) : load_aligned<std::uint32_t>(address);
  }
  return bytes == 2 ? load_aligned<std::uint16_t>(address) : *address;
}

GPUFERRY_HOST_DEVICE void store_sized(std::uint8_t* array, std::uint32_t index, std::uint32_t bytes,
                                      std::uint64_t value) {
  std::uint8_t* address = array + (std::size_t{index} * bytes);
  if (bytes == 8) {
    store_aligned(address, value);
  } else if (bytes == 4) {
    store_aligned(address, static_cast<std::uint32_t>(value));
  } else if (bytes == 2) {
    store_aligned(address, static_cast<std::uint16_t>(value));
  } else {
    *address = static_cast<std::uint8_t>(value);
  }
}

/// The 32 bits from this one on, lowest first.
GPUFERRY_HOST_DEVICE std::uint32_t word_at(const std::uint8_t* data, std::uint32_t bit = 0) {
  const std::uint8_t* address = data + (bit / 8);
  const auto skipped = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(address) % 4);
  const std::uint64_t low = load_aligned<std::uint32_t>(address - skipped);
  const std::uint64_t high = load_aligned<std::uint32_t>(address - skipped + 4);
  return static_cast<std::uint32_t>(((high << 32U) | low) >> (((8 * skipped) + (bit % 8)) & 31U));
}

GPUFERRY_HOST_DEVICE std::uint32_t low_bits(std::uint32_t word, std::uint32_t count) {
  return count >= 32 ? word : word & ((1U << count) - 1);
}

/// Up to 64 bits.
GPUFERRY_HOST_DEVICE std::uint64_t bits_at(const std::uint8_t* data, std::uint32_t bit,
                                           std::uint32_t count) {
  const std::uint64_t low = low_bits(word_at(data, bit), count);
  return count <= 32 ? low
                     : low | (std::uint64_t{low_bits(word_at(data + 4, bit), count - 32)} << 32U);
}

struct ByteStream {
  const std::uint8_t* data;
  std::uint32_t size;

  /// Takes so many off the front. False if there are fewer.
  GPUFERRY_HOST_DEVICE bool skip(std::uint32_t bytes) {
    if (bytes > size) {
      return false;
    }
    data += bytes;
    size -= bytes;
    return true;
  }

  /// Takes a part that follows its length.
  GPUFERRY_HOST_DEVICE bool take_prefixed(ByteStream& part) {
    const std::uint32_t length = word_at(data);
    if (!skip(4)) {
      return false;
    }
    part = {data, length};
    return skip(length);
  }
};

/// A number in groups of seven bits, lowest first.
template <class T>
struct Varint {
  static constexpr std::uint32_t max_bytes = ((8 * sizeof(T)) + 6) / 7;

  T value = 0;
  std::uint32_t bytes = 0;  ///< Zero if it does not fit the type.

  GPUFERRY_HOST_DEVICE explicit Varint(const std::uint8_t* data) {
    for (std::uint32_t index = 0; index < max_bytes; ++index) {
      const T byte = data[index];
      value |= (byte & 0x7FU) << (7 * index);
      if (byte < 0x80) {
        bytes = value >> (7 * index) == byte ? index + 1 : 0;
        break;
      }
    }
  }
};

}  // namespace cuda
}  // namespace gpuferry::detail
