#include "engine/io/arrow/gather_array.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#include "engine/io/arrow/array_holder.hpp"
#include "engine/io/arrow/field_view.hpp"
#include "engine/io/arrow/make_array.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

using SlotList = std::vector<std::int64_t>;

/// Of each value in the second buffer, or zero for a type that has no such values. Those of a view
/// point into other buffers.
std::size_t fixed_bytes_of(const ArrowType& type) {
  static const std::map<std::string, std::size_t> by_prefix{
      {"tdD", 4}, {"tdm", 8}, {"tts", 4}, {"ttm", 4},  {"ttu", 8}, {"ttn", 8}, {"ts", 8},
      {"tD", 8},  {"tiM", 4}, {"tiD", 8}, {"tin", 16}, {"vu", 16}, {"vz", 16}};
  for (const auto& [prefix, bytes] : by_prefix) {
    if (type.format.starts_with(prefix)) {
      return bytes;
    }
  }
  if (type.format.starts_with("w:")) {
    return std::strtoull(type.format.c_str() + 2, nullptr, 10);
  }
  if (type.storage == Storage::decimal) {
    return static_cast<std::size_t>(type.width);
  }
  return type.storage == Storage::plain || !type.dictionary.empty() ? size_of(type.dtype) : 0;
}

class ArrayGather {
 public:
  /// `slots` count from the array's own offset. `owner` keeps it alive.
  ArrayGather(const ArrowType& type, const ArrowArray& array, SlotList slots,
              const std::shared_ptr<const void>& owner)
      : type_(type), array_(array), slots_(std::move(slots)), owner_(owner) {
    for (std::int64_t& slot : slots_) {
      slot += array.offset;
    }
  }

  [[nodiscard]] Owned<ArrowArray> result() && {
    std::int64_t nulls = std::ssize(slots_);
    if (type_.format != "n") {
      const void* validity = validity_of(array_);
      nulls = validity != nullptr ? nulls - add_bits(validity) : 0;
      holder_->buffers.resize(1);
      add_values();
    }
    if (array_.dictionary != nullptr) {
      holder_->dictionary = shared(*array_.dictionary);
    }
    return array_over(std::move(holder_), std::ssize(slots_), nulls);
  }

 private:
  void add_values() {
    const std::string& format = type_.format;
    if (format == "b") {
      add_bits(array_.buffers[1]);
    } else if (format == "u" || format == "z" || format == "+l" || format == "+m") {
      add_ranges<std::int32_t>();
    } else if (format == "U" || format == "Z" || format == "+L") {
      add_ranges<std::int64_t>();
    } else if (format == "+vl" || format == "+vL") {
      add_fixed(array_.buffers[1], format == "+vl" ? 4 : 8);
      add_fixed(array_.buffers[2], format == "+vl" ? 4 : 8);
      holder_->children.push_back(shared(*array_.children[0]));
    } else if (format == "+s") {
      add_children(slots_);
    } else if (format.starts_with("+w:")) {
      const std::int64_t width = std::strtoll(format.c_str() + 3, nullptr, 10);
      add_children(slots_in([width](std::int64_t slot) { return slot * width; }));
    } else if (const std::size_t bytes = fixed_bytes_of(type_); bytes != 0) {
      add_fixed(array_.buffers[1], bytes);
      if (array_.n_buffers > 2) {
        holder_->buffers.insert(holder_->buffers.end(), array_.buffers + 2,
                                array_.buffers + array_.n_buffers);
        holder_->owner = owner_;
      }
    } else {
      throw Error(ErrorKind::data,
                  fmt::format("the column \"{}\" is of a type whose rows cannot be split. Write an "
                              "npy file for the numbers alone.",
                              type_.name));
    }
  }

  /// Returns how many are set.
  std::int64_t add_bits(const void* bits) {
    std::byte* to = holder_->add_buffer(slots_.size() / 8);
    std::int64_t set = 0;
    for (std::size_t index = 0; index < slots_.size(); ++index) {
      const bool is_set = bit_at(bits, slots_[index]);
      set_bit_if(is_set, to, index);
      set += is_set ? 1 : 0;
    }
    return set;
  }

  void add_fixed(const void* values, std::size_t bytes) {
    std::byte* to = holder_->add_buffer(slots_.size() * bytes);
    for (const std::int64_t slot : slots_) {
      std::memcpy(to, static_cast<const std::byte*>(values) + (std::size_t(slot) * bytes), bytes);
      to += bytes;
    }
  }

  /// For text and lists, whose offsets give each value's bytes or elements.
  template <class Offset>
  void add_ranges() {
    const auto start_of = [this](std::int64_t slot) {
      return element_at<Offset>(array_.buffers[1], slot);
    };
    std::byte* offsets = holder_->add_buffer((slots_.size() + 1) * sizeof(Offset));
    Offset end = 0;
    for (const std::int64_t slot : slots_) {
      end += start_of(slot + 1) - start_of(slot);
      std::memcpy(offsets += sizeof end, &end, sizeof end);
    }
    if (!type_.children.empty()) {
      add_children(slots_in(start_of));
      return;
    }
    std::byte* to = holder_->add_buffer(static_cast<std::size_t>(end));
    const auto* letters = static_cast<const std::byte*>(array_.buffers[2]);
    for (const std::int64_t slot : slots_) {
      to = std::copy(letters + start_of(slot), letters + start_of(slot + 1), to);
    }
  }

  /// The elements of its lists, in the child.
  template <class StartOf>
  [[nodiscard]] SlotList slots_in(const StartOf& start_of) const {
    SlotList elements;
    for (const std::int64_t slot : slots_) {
      for (std::int64_t element = start_of(slot); element < start_of(slot + 1); ++element) {
        elements.push_back(element);
      }
    }
    return elements;
  }

  void add_children(const SlotList& slots) {
    for (std::size_t child = 0; child < type_.children.size(); ++child) {
      holder_->children.push_back(
          ArrayGather(type_.children[child], *array_.children[child], slots, owner_).result());
    }
  }

  [[nodiscard]] Owned<ArrowArray> shared(const ArrowArray& part) const {
    return shared_array(part, 0, part.length, owner_);
  }

  const ArrowType& type_;
  const ArrowArray& array_;
  SlotList slots_;  ///< In the array's buffers.
  const std::shared_ptr<const void>& owner_;
  std::unique_ptr<ArrayHolder> holder_ = std::make_unique<ArrayHolder>();
};

}  // namespace

Owned<ArrowArray> gather_array(const ArrowType& type, Owned<ArrowArray> array,
                               std::span<const std::int64_t> rows) {
  const auto whole = std::make_shared<Owned<ArrowArray>>(std::move(array));
  const std::shared_ptr<const void> owner = whole;
  return ArrayGather(type, **whole, {rows.begin(), rows.end()}, owner).result();
}

}  // namespace gpuferry::detail
