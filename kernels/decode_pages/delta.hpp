#pragma once

#include <cstdint>

#include "kernels/decode_pages/runs.hpp"

// DELTA_BINARY_PACKED. After the first value come blocks of differences. Each has its least one,
// the width of each of its miniblocks, and then what the differences exceed the least by.

namespace gpuferry::detail::cuda {

GPUFERRY_HOST_DEVICE std::uint64_t from_zigzag(std::uint64_t value) {
  return (value >> 1U) ^ (0 - (value & 1U));
}

struct DeltaFormat {
  static constexpr std::uint32_t max_miniblocks = 16;
  static constexpr std::uint32_t max_block_values = 1U << 20U;

  std::uint32_t miniblocks;
  std::uint32_t miniblock_values;

  [[nodiscard]] GPUFERRY_HOST_DEVICE static std::uint32_t min_bytes() { return 2; }

  /// The last block may seem longer than it is, since it leaves out the miniblocks that it does not
  /// need.
  [[nodiscard]] GPUFERRY_HOST_DEVICE Token measure(const std::uint8_t* bytes) const {
    const Varint<std::uint64_t> least(bytes);
    if (least.bytes == 0) {
      return {};
    }
    return {least.bytes + miniblocks + bytes_before(bytes + least.bytes, miniblocks),
            miniblocks * miniblock_values};
  }

  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t bytes_before(const std::uint8_t* widths,
                                                                std::uint32_t miniblock) const {
    std::uint32_t bits = 0;
    GPUFERRY_NO_UNROLL
    for (std::uint32_t index = 0; index < miniblock; ++index) {
      bits += widths[index];
    }
    return bits * (miniblock_values / 8);
  }
};

/// What one thread has of a window's differences, which all lie in one miniblock.
struct DeltaStrip {
  static constexpr std::uint32_t size = 8;

  std::uint64_t sums[size];  // NOLINT(modernize-avoid-c-arrays)

  /// Of up to `count` differences from `first` on. False if their bits are not in the stream.
  GPUFERRY_HOST_DEVICE bool read(const TokenWindow& window, DeltaFormat format, ByteStream stream,
                                 std::uint32_t max_width, std::uint32_t first,
                                 std::uint32_t count) {
    const std::uint32_t block_values = format.miniblocks * format.miniblock_values;
    const std::uint32_t miniblock = first % block_values / format.miniblock_values;
    const std::uint32_t place = window.places[first / block_values];
    const Varint<std::uint64_t> least(&window.bytes[place]);
    const std::uint8_t* widths = &window.bytes[place + least.bytes];
    const std::uint32_t width = widths[miniblock];
    const std::uint32_t start = place + least.bytes + format.miniblocks +
                                format.bytes_before(widths, miniblock) +
                                (first % format.miniblock_values / 8 * width);
    const bool is_sound = width <= max_width && start + (((count * width) + 7) / 8) <= stream.size;
    std::uint64_t sum = 0;
    GPUFERRY_UNROLL
    for (std::uint32_t index = 0; index < size; ++index) {
      if (is_sound && index < count) {
        sum += from_zigzag(least.value) + bits_at(stream.data + start, index * width, width);
      }
      sums[index] = sum;
    }
    return is_sound;
  }
};

/// Takes a number off the front.
template <class T>
GPUFERRY_HOST_DEVICE bool take_varint(ByteStream& stream, T& value) {
  const Varint<T> number(stream.data);
  value = number.value;
  return number.bytes != 0 && stream.skip(number.bytes);
}

/// Calls `take(thread, index, value)` for each value, and returns whether the stream has exactly
/// `count`, which is above zero. Values have `max_width` bits, and anything above those.
template <class Group, class Take>
GPUFERRY_HOST_DEVICE bool for_each_delta_value(const Group& group, TokenWindow& window,
                                               ByteStream stream, std::uint32_t max_width,
                                               std::uint32_t count, const Take& take) {
  std::uint32_t block_values = 0;
  std::uint32_t miniblocks = 0;
  std::uint32_t total = 0;
  std::uint64_t value = 0;
  if (!take_varint(stream, block_values) || !take_varint(stream, miniblocks) ||
      !take_varint(stream, total) || !take_varint(stream, value) || total != count ||
      miniblocks == 0 || miniblocks > DeltaFormat::max_miniblocks || block_values == 0 ||
      block_values > DeltaFormat::max_block_values || block_values % 128 != 0 ||
      block_values % (32 * miniblocks) != 0) {
    return false;
  }
  const DeltaFormat format{miniblocks, block_values / miniblocks};
  value = from_zigzag(value);
  group.start([&](int thread) {
    if (thread == 0) {
      take(thread, 0, value);
    }
  });
  typename Group::template PerThread<DeltaStrip> strips;
  typename Group::template PerThread<std::uint64_t> sums;
  typename Group::template PerThread<bool> is_bad;
  group.start([&](int thread) { is_bad[thread] = false; });
  for (std::uint32_t done = 1; done < count;) {
    if (stream.size == 0) {
      return false;
    }
    const FoundTokens found = find_tokens(group, window, format, stream.data, stream.size);
    const std::uint32_t taken = lesser(found.count, count - done);
    for (std::uint32_t base = 0; base < taken; base += DeltaStrip::size * block_threads) {
      const auto first_of = [&](int thread) {
        return base + (static_cast<std::uint32_t>(thread) * DeltaStrip::size);
      };
      group.start([&](int thread) {
        sums[thread] = 0;
        if (const std::uint32_t first = first_of(thread); first < taken) {
          is_bad[thread] |= !strips[thread].read(window, format, stream, max_width, first,
                                                 lesser(DeltaStrip::size, taken - first));
          sums[thread] = strips[thread].sums[DeltaStrip::size - 1];
        }
      });
      value = block_scan<Add>(sums, value);
      group.start([&](int thread) {
        GPUFERRY_UNROLL
        for (std::uint32_t index = 0; index < DeltaStrip::size; ++index) {
          if (const std::uint32_t own = first_of(thread) + index; own < taken) {
            take(thread, done + own, sums[thread] + strips[thread].sums[index]);
          }
        }
      });
    }
    done += taken;
    stream.skip(lesser(found.bytes(), stream.size));
  }
  return !block_any(is_bad);
}

}  // namespace gpuferry::detail::cuda
