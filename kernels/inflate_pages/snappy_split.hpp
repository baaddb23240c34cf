#pragma once

#include <cstdint>

#include "kernels/inflate_pages/kernel.hpp"
#include "kernels/inflate_pages/snappy.hpp"

// Snappy's compressors work on fragments of 64 KiB, and no tag reaches from one into another. So a
// large page can have a block of threads for each, once it is known where their tags start. The
// format neither says where that is nor promises it, so every tag is checked.

namespace gpuferry::detail::cuda {

/// Tags that follow each other: where the next one starts, and the output of those before it.
struct SnappyWalk {
  std::uint32_t place;
  std::uint32_t made;

  GPUFERRY_HOST_DEVICE void step(const SnappyTag& tag) {
    place += tag.bytes();
    made = lesser(made + tag.length, token_limit);
  }
};

/// Shared memory. Each thread has an even share of the page's bytes.
struct SnappyShares {
  static constexpr std::uint32_t row_words = 33;  ///< Odd, which spreads the rows over the banks.
  static constexpr std::uint32_t row_reach = 4 * (row_words - 3);  ///< Tags start before it.

  // NOLINTBEGIN(modernize-avoid-c-arrays)
  std::uint32_t rows[block_threads][row_words];  ///< The bytes that each thread is going through.
  SnappyWalk entries[block_threads];  ///< At its first tag. They are guesses until `link` has run.
  SnappyWalk exits[block_threads];    ///< Of the guess, with the output of that share alone.
  // NOLINTEND(modernize-avoid-c-arrays)
};

template <class Group>
class SnappySplitter {
 public:
  /// `entries` starts with the page, which its spares follow.
  GPUFERRY_HOST_DEVICE SnappySplitter(const Group& group, SnappyShares& shares,
                                      const std::uint8_t* in, CompressedPage* entries)
      : group_(group), shares_(shares), entries_(entries), page_(*entries), in_(in + page_.in) {}

  /// Leaves the page whole unless it is made of fragments.
  GPUFERRY_HOST_DEVICE void split() {
    const std::uint32_t header = snappy_header_bytes({in_, page_.in_bytes}, page_.out_bytes);
    if (header == 0) {
      return;
    }
    typename Group::template PerThread<bool> fails;
    group_.start([&](int thread) { guess(static_cast<std::uint32_t>(thread), header); });
    group_.then([&](int thread) { fails[thread] = thread == 0 && !link(header); });
    if (block_any(fails)) {
      return;
    }
    group_.start(
        [&](int thread) { fails[thread] = !find_starts(static_cast<std::uint32_t>(thread)); });
    if (block_any(fails)) {
      return;
    }
    group_.start([&](int thread) {
      for (auto index = static_cast<std::uint32_t>(thread); index <= page_.spares;
           index += block_threads) {
        describe_fragment(index, header);
      }
    });
  }

 private:
  [[nodiscard]] GPUFERRY_HOST_DEVICE std::uint32_t start_of(std::uint32_t share) const {
    return lesser(share * ((page_.in_bytes / block_threads) + 1), page_.in_bytes);
  }

  /// Calls `step(tag)`, which moves the walk on, for each tag that starts before `end`. Threads
  /// that read the page itself would wait for each other's cache misses at nearly every tag.
  template <class Step>
  GPUFERRY_HOST_DEVICE void walk_to(std::uint32_t thread, const SnappyWalk& walk, std::uint32_t end,
                                    const Step& step) const {
    auto* row = reinterpret_cast<std::uint8_t*>(shares_.rows[thread]);
    while (walk.place < end) {
      const std::uint32_t first = walk.place;
      const std::uint32_t skipped = (page_.in + first) % 4;
      GPUFERRY_UNROLL
      for (std::uint32_t byte = 0; byte < 4 * SnappyShares::row_words; byte += 4) {
        const bool is_wanted = first + byte < page_.in_bytes + skipped;
        store_aligned(row + byte,
                      is_wanted ? load_aligned<std::uint32_t>(in_ + first - skipped + byte) : 0U);
      }
      for (const std::uint32_t stop = lesser(end, first + SnappyShares::row_reach - skipped);
           walk.place < stop;) {
        step(SnappyTag(row + skipped + (walk.place - first)));
      }
    }
  }

  /// A walk that starts at any byte soon falls into step with the true tags, unless it takes some
  /// byte for a long literal and leaps away.
  GPUFERRY_HOST_DEVICE void guess(std::uint32_t share, std::uint32_t header) const {
    constexpr std::uint32_t run_up = 384;
    const std::uint32_t start = greater(start_of(share), header);
    SnappyWalk walk{start - lesser(start - header, +run_up), 0};
    walk_to(share, walk, start, [&](const SnappyTag& tag) {
      walk.place += tag.is_literal && tag.header != 1 ? 1 : tag.bytes();
    });
    shares_.entries[share] = walk;
    walk_to(share, walk, start_of(share + 1), [&](const SnappyTag& tag) { walk.step(tag); });
    shares_.exits[share] = walk;
  }

  /// Follows the true tags, and leaps over each share whose guess they meet. False if the page is
  /// malformed, or so many guesses are wrong that one block would inflate it sooner.
  [[nodiscard]] GPUFERRY_HOST_DEVICE bool link(std::uint32_t header) const {
    const std::uint32_t max_steps = page_.in_bytes / 32;
    std::uint32_t steps = 0;
    SnappyWalk walk{header, 0};
    for (std::uint32_t share = 0; share < block_threads && steps <= max_steps; ++share) {
      const bool is_right = shares_.entries[share].place == walk.place;
      shares_.entries[share] = walk;
      if (is_right) {
        const SnappyWalk exit = shares_.exits[share];
        walk = {exit.place, lesser(walk.made + exit.made, token_limit)};
      }
      walk_to(0, walk, start_of(share + 1), [&](const SnappyTag& tag) {
        walk.step(tag);
        ++steps;
      });
    }
    return steps <= max_steps && walk.place == page_.in_bytes && walk.made == page_.out_bytes;
  }

  /// Gives each spare its `in`. False if a tag or its source leaves its fragment.
  [[nodiscard]] GPUFERRY_HOST_DEVICE bool find_starts(std::uint32_t share) const {
    bool fits = true;
    SnappyWalk walk = shares_.entries[share];
    walk_to(share, walk, start_of(share + 1), [&](const SnappyTag& tag) {
      const std::uint32_t offset = walk.made % snappy_fragment;
      if (offset == 0 && walk.made != 0) {
        entries_[walk.made / snappy_fragment].in = page_.in + walk.place;
      }
      fits = fits && offset + tag.length <= snappy_fragment &&
             (tag.is_literal || tag.distance() <= offset);
      walk.step(tag);
    });
    return fits;
  }

  GPUFERRY_HOST_DEVICE void describe_fragment(std::uint32_t index, std::uint32_t header) const {
    CompressedPage& entry = entries_[index];
    if (index == 0) {
      entry.in += header;
    }
    const std::uint32_t before = index * snappy_fragment;
    entry.in_bytes =
        (index == page_.spares ? page_.in + page_.in_bytes : entries_[index + 1].in) - entry.in;
    entry.out = page_.out + before;
    entry.out_bytes = lesser(page_.out_bytes - before, +snappy_fragment);
    entry.is_fragment = true;
  }

  const Group& group_;
  SnappyShares& shares_;
  CompressedPage* entries_;
  CompressedPage page_;
  const std::uint8_t* in_;
};

struct SplitSnappyBody {
  static constexpr int min_resident = 4;
  using Shared = SnappyShares;

  CompressedPage* pages;
  const std::uint8_t* in;

  template <class Group>
  GPUFERRY_HOST_DEVICE void operator()(const Group& group, std::uint32_t block,
                                       Shared& shared) const {
    if (pages[block].spares != 0) {
      SnappySplitter<Group>(group, shared, in, pages + block).split();
    }
  }
};

}  // namespace gpuferry::detail::cuda
