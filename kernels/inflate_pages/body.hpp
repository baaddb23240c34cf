#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/inflate_pages/kernel.hpp"
#include "kernels/inflate_pages/snappy.hpp"
#include "kernels/inflate_pages/snappy_split.hpp"
#include "kernels/inflate_pages/zstd.hpp"

namespace gpuferry::detail::cuda {

template <PageCodec Format>
struct InflateBody {
  static constexpr int min_resident = 4;
  using Shared = std::conditional_t<Format == PageCodec::snappy, SnappyShared, ZstdShared>;

  const CompressedPage* pages;
  const std::uint8_t* in;
  std::uint8_t* out;
  std::uint8_t* flags;

  template <class Group>
  GPUFERRY_HOST_DEVICE void operator()(const Group& group, std::uint32_t block,
                                       Shared& shared) const {
    const CompressedPage page = pages[block];
    bool is_sound = false;
    if constexpr (Format == PageCodec::snappy) {
      const ByteStream stream{in + page.in, page.in_bytes};
      const std::uint32_t header =
          page.is_fragment ? 0 : snappy_header_bytes(stream, page.out_bytes);
      is_sound = (page.is_fragment || header != 0) &&
                 inflate_snappy(group, shared, stream.data + header, stream.size - header,
                                out + page.out, page.out_bytes);
    } else {
      is_sound = ZstdFrame<Group>(group, shared, out + page.out, page.out_bytes)
                     .inflate({in + page.in, page.in_bytes});
    }
    if (!is_sound) {
      flags[page.flag] = 1;
    }
  }
};

template <class Grid>
void run_inflate_pages(const Grid& grid, const PageInflation& work) {
  const auto run = [&]<class Body>(std::type_identity<Body>) {
    grid.run(Body{work.pages.data(), work.in.data(), work.out.data(), work.flags.data()},
             std::ssize(work.pages));
  };
  if (work.codec == PageCodec::snappy) {
    grid.run(SplitSnappyBody{work.pages.data(), work.in.data()}, std::ssize(work.pages));
    run(std::type_identity<InflateBody<PageCodec::snappy>>());
  } else {
    run(std::type_identity<InflateBody<PageCodec::zstd>>());
  }
}

}  // namespace gpuferry::detail::cuda
