#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "engine/io/arrow/c_data.hpp"

namespace gpuferry::detail {

/// The memory behind an `ArrowArray` that is made here.
struct ArrayHolder {
  /// Of zeros, and never at a null address.
  std::byte* add_buffer(std::size_t bytes) {
    std::byte* data = storage.emplace_back(bytes + 1).data();
    buffers.push_back(data);
    return data;
  }

  std::vector<std::vector<std::byte>> storage;
  std::vector<const void*> buffers;
  std::vector<Owned<ArrowArray>> children;
  std::vector<ArrowArray*> child_addresses;
  Owned<ArrowArray> dictionary;
  std::shared_ptr<const void> owner;
};

[[nodiscard]] inline Owned<ArrowArray> array_over(std::unique_ptr<ArrayHolder> holder,
                                                  std::int64_t length, std::int64_t nulls,
                                                  std::int64_t offset = 0) {
  for (Owned<ArrowArray>& child : holder->children) {
    holder->child_addresses.push_back(child.get());
  }
  ArrowArray array{.length = length,
                   .null_count = nulls,
                   .offset = offset,
                   .n_buffers = std::ssize(holder->buffers),
                   .n_children = std::ssize(holder->children),
                   .buffers = holder->buffers.data(),
                   .children = holder->child_addresses.data(),
                   .dictionary = holder->dictionary ? holder->dictionary.get() : nullptr,
                   .release = release_holder<ArrayHolder>,
                   .private_data = holder.release()};
  return Owned(&array);
}

inline void set_bit_if(bool is_set, std::byte* bits, std::size_t index) {
  bits[index / 8] |= static_cast<std::byte>(is_set) << (index % 8);
}

}  // namespace gpuferry::detail
