#pragma once

#include <cstdint>

#include "kernels/decode_pages/cells.hpp"
#include "kernels/decode_pages/delta.hpp"
#include "kernels/decode_pages/kernel.hpp"
#include "kernels/decode_pages/runs.hpp"

namespace gpuferry::detail::cuda {

/// One page's decoding by a block of threads. The levels come first: they put the nulls in their
/// slots, and note the slot of each value. A step returns false if the page is malformed as a
/// whole, and a thread notes what is wrong with a single value.
template <class Group>
class PageReader {
 public:
  GPUFERRY_HOST_DEVICE PageReader(const Group& group, TokenWindow& window, const EncodedPage& page,
                                  std::uint8_t* columns)
      : group_(group),
        window_(window),
        page_(page),
        out_(columns + page.out),
        values_(page.count) {}

  GPUFERRY_HOST_DEVICE bool read(const std::uint8_t* stored, std::uint8_t* scratch) {
    group_.start([&](int thread) { is_bad_[thread] = false; });
    ByteStream data{(page_.is_inflated ? scratch : stored) + page_.data, page_.bytes};
    if (page_.encoding == PageEncoding::dictionary) {
      group_.start([&](int thread) {
        if (thread == 0) {
          store_sized(out_, page_.count, page_.rule.cell_bytes, page_.rule.missing);
        }
      });
    } else if (!read_levels(data, stored, scratch)) {
      return false;
    }
    return (values_ == 0 || read_values(data)) && !block_any(is_bad_);
  }

 private:
  GPUFERRY_HOST_DEVICE bool read_levels(ByteStream& data, const std::uint8_t* stored,
                                        std::uint8_t* scratch) {
    const LeafRule& rule = page_.rule;
    ByteStream repetitions{};
    ByteStream definitions{};
    if (page_.levels != EncodedPage::none) {
      repetitions = {stored + page_.levels, page_.repetition_bytes};
      definitions = {repetitions.data + repetitions.size, page_.definition_bytes};
    } else if ((rule.is_list && !data.take_prefixed(repetitions)) ||
               (rule.max_definition != 0 && !data.take_prefixed(definitions))) {
      return false;
    }
    if (rule.is_list && !check_repetitions(repetitions)) {
      return false;
    }
    if (rule.max_definition == 0 || is_one_run(definitions, page_.count, rule.max_definition)) {
      return true;
    }
    slots_ = page_.slots != EncodedPage::none ? scratch + page_.slots : nullptr;
    return read_definitions(definitions);
  }

  /// Every list has to have the rule's width.
  GPUFERRY_HOST_DEVICE bool check_repetitions(ByteStream stream) {
    const std::uint32_t width = page_.rule.width;
    const std::uint32_t first = page_.first_element;
    return for_each_run_value(group_, window_, {1}, stream, page_.count,
                              [&](int thread, std::uint32_t index, std::uint32_t level) {
                                is_bad_[thread] |=
                                    level != ((first + index) % width != 0 ? 1U : 0U);
                              });
  }

  GPUFERRY_HOST_DEVICE bool read_definitions(ByteStream stream) {
    values_ = 0;
    const RunFormat format{page_.rule.max_definition > 1 ? 2U : 1U};
    const bool is_whole = for_each_run_window(
        group_, window_, format, stream, page_.count,
        [&](std::uint32_t done, std::uint32_t taken, const RunCursor& runs) {
          for (std::uint32_t base = 0; base < taken; base += level_strip * block_threads) {
            place_values(runs, done, base, taken);
          }
        });
    barrier(group_);
    return is_whole;
  }

  /// For a tile of a window's levels, from `base` to `end` at most.
  GPUFERRY_HOST_DEVICE void place_values(const RunCursor& runs, std::uint32_t window_start,
                                         std::uint32_t base, std::uint32_t end) {
    const std::uint32_t max_level = page_.rule.max_definition;
    const std::uint32_t min_level = slots_ != nullptr ? page_.rule.min_definition : max_level;
    typename Group::template PerThread<std::uint32_t> present;
    typename Group::template PerThread<std::uint32_t> counts;
    const auto first_of = [&](int thread) {
      return base + (static_cast<std::uint32_t>(thread) * level_strip);
    };
    group_.start([&](int thread) {
      RunCursor cursor = runs;
      present[thread] = counts[thread] = 0;
      for (std::uint32_t bit = 0; bit < level_strip && first_of(thread) + bit < end; ++bit) {
        const std::uint32_t level = cursor.at(first_of(thread) + bit);
        is_bad_[thread] |= level > max_level || level < min_level;
        present[thread] |= (level == max_level ? 1U : 0U) << bit;
        counts[thread] += level == max_level ? 1 : 0;
      }
    });
    values_ = block_scan<Add>(counts, values_);
    if (slots_ == nullptr) {
      return;
    }
    const bool has_codes = page_.encoding == PageEncoding::codes;
    const std::uint32_t bytes = has_codes ? page_.code_bytes : page_.rule.cell_bytes;
    const std::uint64_t missing = has_codes ? page_.dictionary_size : page_.rule.missing;
    group_.start([&](int thread) {
      for (std::uint32_t bit = 0; bit < level_strip && first_of(thread) + bit < end; ++bit) {
        const std::uint32_t slot = window_start + first_of(thread) + bit;
        if (((present[thread] >> bit) & 1U) != 0) {
          store_sized(slots_, counts[thread]++, 4, slot);
        } else {
          store_sized(out_, slot, bytes, missing);
        }
      }
    });
  }

  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t slot_of(std::uint32_t index) const {
    return slots_ != nullptr ? static_cast<std::uint32_t>(load_sized(slots_, index, 4)) : index;
  }

  GPUFERRY_HOST_DEVICE void put(int thread, std::uint32_t index, std::uint64_t stored) {
    store_sized(out_, slot_of(index), page_.rule.cell_bytes,
                cell_of(page_.rule, stored, is_bad_[thread]));
  }

  GPUFERRY_HOST_DEVICE bool read_values(ByteStream data) {
    if (page_.encoding == PageEncoding::delta) {
      return for_each_delta_value(
          group_, window_, data, 8U * page_.rule.stored_bytes, values_,
          [&](int thread, std::uint32_t index, std::uint64_t value) { put(thread, index, value); });
    }
    if (page_.encoding == PageEncoding::codes) {
      return read_codes(data);
    }
    if (page_.encoding == PageEncoding::boolean_runs) {
      ByteStream runs{};
      return data.take_prefixed(runs) &&
             for_each_run_value(group_, window_, {1}, runs, values_,
                                [&](int thread, std::uint32_t index, std::uint32_t value) {
                                  is_bad_[thread] |= value > 1;
                                  put(thread, index, value);
                                });
    }
    return read_plain(data);
  }

  GPUFERRY_HOST_DEVICE bool read_codes(ByteStream data) {
    const RunFormat format{data.data[0]};
    const std::uint32_t size = page_.dictionary_size;
    const std::uint32_t bytes = page_.code_bytes;
    return data.skip(1) && format.width <= 32 &&
           for_each_run_value(group_, window_, format, data, values_,
                              [&](int thread, std::uint32_t index, std::uint32_t code) {
                                is_bad_[thread] |= code >= size;
                                store_sized(out_, slot_of(index), bytes, lesser(code, size));
                              });
  }

  /// A value whose bytes lie `step` apart. A decimal that needs more than 64 bits is a fault.
  GPUFERRY_HOST_DEVICE std::uint64_t gather(int thread, const std::uint8_t* first,
                                            std::uint32_t step) {
    const std::uint32_t bytes = page_.rule.stored_bytes;
    const bool is_big = page_.rule.is_big_endian;
    std::uint64_t value = is_big && first[0] >= 0x80 ? ~std::uint64_t{0} : 0;
    for (std::uint32_t byte = 0; byte < bytes; ++byte) {
      is_bad_[thread] |= is_big && value >> 55U != 0 && value >> 55U != 0x1FF;
      value = (value << 8U) | first[std::size_t{is_big ? byte : bytes - 1 - byte} * step];
    }
    return value;
  }

  /// Calls `put` for each value, with several loads in flight.
  template <class Load>
  GPUFERRY_HOST_DEVICE void put_all(const Load& load) {
    constexpr std::uint32_t depth = 4;
    group_.start([&](int thread) {
      for (auto first = static_cast<std::uint32_t>(thread); first < values_;
           first += depth * block_threads) {
        std::uint64_t values[depth];  // NOLINT(modernize-avoid-c-arrays)
        GPUFERRY_UNROLL
        for (std::uint32_t turn = 0; turn < depth; ++turn) {
          values[turn] = load(thread, lesser(first + (turn * block_threads), values_ - 1));
        }
        GPUFERRY_UNROLL
        for (std::uint32_t turn = 0; turn < depth; ++turn) {
          if (const std::uint32_t index = first + (turn * block_threads); index < values_) {
            put(thread, index, values[turn]);
          }
        }
      }
    });
  }

  GPUFERRY_HOST_DEVICE bool read_plain(ByteStream data) {
    const std::uint32_t bytes = page_.rule.stored_bytes;
    const std::uint32_t bits = bytes == 0 ? 1 : 8 * bytes;
    const std::uint64_t needed = ((std::uint64_t{values_} * bits) + 7) / 8;
    const bool is_split = page_.encoding == PageEncoding::split;
    if (needed > data.size || (is_split && needed != data.size)) {
      return false;
    }
    if (is_split || page_.rule.is_big_endian) {
      put_all([&](int thread, std::uint32_t index) {
        return gather(thread, data.data + (std::size_t{index} * (is_split ? 1 : bytes)),
                      is_split ? values_ : 1);
      });
    } else {
      put_all([&](int /*thread*/, std::uint32_t index) {
        return bits_at(data.data, index * bits, bits);
      });
    }
    return true;
  }

  static constexpr std::uint32_t level_strip = 16;

  const Group& group_;
  TokenWindow& window_;
  const EncodedPage& page_;
  std::uint8_t* out_;
  std::uint8_t* slots_ = nullptr;  ///< Null: each value's slot is its index.
  std::uint32_t values_;           ///< Without nulls, once the levels have been read.
  typename Group::template PerThread<bool> is_bad_;
};

struct DecodePagesBody {
  static constexpr int min_resident = 3;
  using Shared = TokenWindow;

  const EncodedPage* pages;
  const std::uint8_t* stored;
  std::uint8_t* scratch;
  std::uint8_t* columns;
  std::uint8_t* flags;

  template <class Group>
  GPUFERRY_HOST_DEVICE void operator()(const Group& group, std::uint32_t block,
                                       Shared& shared) const {
    const EncodedPage page = pages[block];
    if (!PageReader<Group>(group, shared, page, columns).read(stored, scratch)) {
      flags[page.flag] = 1;
    }
  }
};

template <class Grid>
void run_decode_pages(const Grid& grid, const PageDecoding& work) {
  grid.run(DecodePagesBody{work.pages.data(), work.stored.data(), work.scratch.data(),
                           work.columns.data(), work.flags.data()},
           std::ssize(work.pages));
}

}  // namespace gpuferry::detail::cuda
