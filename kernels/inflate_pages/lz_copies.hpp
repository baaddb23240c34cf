#pragma once

#include <cstdint>

#include "kernels/common/block_scan.hpp"
#include "kernels/common/threads.hpp"
#include "kernels/common/unaligned.hpp"

// The output of an LZ77 format, a tile at a time. Each byte starts as its value, or as a pointer to
// an earlier byte of its tile. All then take their source's state at once, which halves every chain
// of copies, until no pointer is left.

namespace gpuferry::detail::cuda {

/// A literal, or else a copy of the byte that lies so far back.
struct ByteSource {
  bool is_literal;
  std::uint32_t value;
};

/// Shared memory.
struct CopyTile {
  static constexpr std::uint32_t strip = 16;
  static constexpr std::uint32_t size = strip * block_threads;
  static constexpr std::uint32_t first_pointer = 256;  ///< A lower state is a byte's value.

  /// Both a thread's strip and a run of bytes are then spread over the banks.
  static constexpr std::uint32_t pitch = block_threads + 2;

  std::uint16_t states[strip * pitch];  // NOLINT(modernize-avoid-c-arrays)

  GPUFERRY_HOST_DEVICE std::uint16_t& operator[](std::uint32_t byte) {
    return states[(byte % strip * pitch) + (byte / strip)];
  }
};

struct StripStates {
  std::uint32_t of[CopyTile::strip];  // NOLINT(modernize-avoid-c-arrays)
};

template <class Group, class States>
GPUFERRY_HOST_DEVICE void resolve_pointers(const Group& group, CopyTile& tile, States& states) {
  typename Group::template PerThread<bool> has_pointers;
  while (true) {
    group.then([&](int thread) {
      std::uint32_t all = 0;
      GPUFERRY_UNROLL
      for (std::uint32_t byte = 0; byte < CopyTile::strip; ++byte) {
        const std::uint32_t state = states[thread].of[byte];
        tile[(static_cast<std::uint32_t>(thread) * CopyTile::strip) + byte] =
            static_cast<std::uint16_t>(state);
        all |= state;
      }
      has_pointers[thread] = all >= CopyTile::first_pointer;
    });
    if (!block_any(has_pointers)) {
      return;
    }
    group.start([&](int thread) {
      GPUFERRY_UNROLL
      for (std::uint32_t& state : states[thread].of) {
        state = state < CopyTile::first_pointer ? state : tile[state - CopyTile::first_pointer];
      }
    });
  }
}

/// Appends `bytes` to the `done` that `out` has. `cursor_at(index)` gives an object whose
/// `next(index)` is the `ByteSource` of that new byte and then of each one after it. Returns false
/// if a copy has no source.
template <class Group, class CursorAt>
GPUFERRY_HOST_DEVICE bool append_copies(const Group& group, CopyTile& tile, std::uint8_t* out,
                                        std::uint32_t done, std::uint32_t bytes,
                                        const CursorAt& cursor_at) {
  typename Group::template PerThread<StripStates> states;
  typename Group::template PerThread<bool> is_bad;
  group.start([&](int thread) { is_bad[thread] = false; });
  for (std::uint32_t base = 0; base < bytes; base += CopyTile::size) {
    group.then([&](int thread) {
      const std::uint32_t first = base + (static_cast<std::uint32_t>(thread) * CopyTile::strip);
      auto cursor = cursor_at(lesser(first, bytes - 1));
      GPUFERRY_UNROLL
      for (std::uint32_t byte = 0; byte < CopyTile::strip; ++byte) {
        const std::uint32_t index = first + byte;
        const ByteSource source = index < bytes ? cursor.next(index) : ByteSource{true, 0};
        std::uint32_t state = source.value;
        if (!source.is_literal) {
          if (source.value == 0 || source.value > done + index) {
            is_bad[thread] = true;
            state = 0;
          } else if (source.value <= index - base) {
            state = CopyTile::first_pointer + (index - base - source.value);
          } else {
            state = out[done + index - source.value];
          }
        }
        states[thread].of[byte] = state;
      }
    });
    resolve_pointers(group, tile, states);
    group.start([&](int thread) {
      const std::uint32_t end = lesser(CopyTile::size, bytes - base);
      for (auto byte = static_cast<std::uint32_t>(thread); byte < end; byte += block_threads) {
        out[done + base + byte] = static_cast<std::uint8_t>(tile[byte]);
      }
    });
  }
  return !block_any(is_bad);
}

/// For a long literal. The two do not overlap.
template <class Group>
GPUFERRY_HOST_DEVICE void copy_bytes(const Group& group, std::uint8_t* to, const std::uint8_t* from,
                                     std::uint32_t bytes) {
  constexpr std::uint32_t depth = 8;  // Loads in flight for each thread.
  const auto misaligned = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(to) % 4);
  const std::uint32_t head = lesser(bytes, (4 - misaligned) % 4);
  const std::uint32_t end = bytes - ((bytes - head) % 4);
  group.start([&](int thread) {
    const auto own = static_cast<std::uint32_t>(thread);
    if (own < head) {
      to[own] = from[own];
    }
    if (end + own < bytes) {
      to[end + own] = from[end + own];
    }
    for (std::uint32_t first = head + (4 * own); first < end; first += 4 * depth * block_threads) {
      std::uint32_t words[depth];  // NOLINT(modernize-avoid-c-arrays)
      GPUFERRY_UNROLL
      for (std::uint32_t turn = 0; turn < depth; ++turn) {
        words[turn] = word_at(from + lesser(first + (4 * turn * block_threads), end));
      }
      GPUFERRY_UNROLL
      for (std::uint32_t turn = 0; turn < depth; ++turn) {
        if (const std::uint32_t place = first + (4 * turn * block_threads); place < end) {
          store_aligned(to + place, words[turn]);
        }
      }
    }
  });
}

}  // namespace gpuferry::detail::cuda
