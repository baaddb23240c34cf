#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <span>

#include "kernels/common/emulated_grid.hpp"

namespace gpuferry::testing {

using detail::cuda::EmulatedGrid;

/// Bytes that start `offset` past a multiple of 256 and end with their allocation, so that
/// AddressSanitizer sees any access past the end. All start as `filler`.
class OffsetBuffer {
 public:
  static constexpr std::byte filler{0x5A};

  OffsetBuffer(std::size_t size, std::size_t offset)
      : memory_(::operator new(offset + size, alignment)),
        bytes_(static_cast<std::byte*>(memory_.get()) + offset, size) {
    std::memset(memory_.get(), static_cast<int>(filler), offset + size);
  }

  OffsetBuffer(std::span<const std::byte> content, std::size_t offset)
      : OffsetBuffer(content.size(), offset) {
    std::memcpy(bytes_.data(), content.data(), content.size());
  }

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

  template <class T>
  [[nodiscard]] T* as() const {
    return reinterpret_cast<T*>(bytes_.data());
  }

  /// Whether the bytes ahead of the start are as they were.
  [[nodiscard]] bool margin_is_intact() const {
    for (const auto* byte = static_cast<std::byte*>(memory_.get()); byte < bytes_.data(); ++byte) {
      if (*byte != filler) {
        return false;
      }
    }
    return true;
  }

 private:
  static constexpr std::align_val_t alignment{256};

  struct Release {
    void operator()(void* memory) const { ::operator delete(memory, alignment); }
  };

  std::unique_ptr<void, Release> memory_;
  std::span<std::byte> bytes_;
};

}  // namespace gpuferry::testing
