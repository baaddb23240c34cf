#include <zstd.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <string>
#include <vector>

#include "tests/support/emulated_pages.hpp"
#include "tests/support/scenario.hpp"

namespace gpuferry::testing {
namespace {

/// Tags of every kind and length, which Snappy's own compressor never mixes like this. No tag
/// reaches over a multiple of `fragment`, and no copy over one of `reach`.
struct SnappySample {
  SnappySample(Dice& dice, std::size_t min_bytes, std::int64_t fragment = 100 * mib,
               std::int64_t reach = 100 * mib) {
    const std::int64_t max_literal = dice.pick({1, 8, 300, 20'000});
    const std::int64_t max_distance = dice.pick({1, 9, 5000, 100'000});
    std::string tags;
    while (content.size() < min_bytes) {
      const std::int64_t room = fragment - (std::ssize(content) % fragment);
      const std::int64_t behind = std::ssize(content) % reach;
      if (behind == 0 || room < 64 || dice.one_in(3)) {
        add_literal(dice, dice.between(1, std::min(max_literal, room)), tags);
      } else {
        add_copy(dice, dice.between(1, std::min(max_distance, behind)), tags);
      }
    }
    for (std::size_t rest = content.size(); rest != 0; rest >>= 7U) {
      stream += static_cast<char>(rest < 0x80 ? rest : rest | 0x80U);
    }
    stream += tags;
  }

  static void add_number(std::int64_t number, std::int64_t bytes, std::string& tags) {
    tags.append(reinterpret_cast<const char*>(&number), static_cast<std::size_t>(bytes));
  }

  void add_literal(Dice& dice, std::int64_t length, std::string& tags) {
    const std::int64_t extra = length <= 60 ? dice.pick({0, 0, 0, 1}) : dice.between(2, 4);
    tags += static_cast<char>(4 * (extra == 0 ? length - 1 : 59 + extra));
    add_number(length - 1, extra, tags);
    for (const std::byte byte : dice.bytes(static_cast<std::size_t>(length))) {
      tags += static_cast<char>(byte);
      content += static_cast<char>(byte);
    }
  }

  void add_copy(Dice& dice, std::int64_t distance, std::string& tags) {
    const std::int64_t kind = dice.between(distance < 2048 ? 1 : (distance < 65'536 ? 2 : 3), 3);
    const std::int64_t length = kind == 1 ? dice.between(4, 11) : dice.between(1, 64);
    tags += static_cast<char>(
        kind + (kind == 1 ? (4 * (length - 4)) + (32 * (distance / 256)) : 4 * (length - 1)));
    add_number(distance, kind == 3 ? 4 : kind, tags);
    for (std::int64_t left = length; left > 0; --left) {
      content += content.end()[-distance];
    }
  }

  std::string content;
  std::string stream;
};

struct Inflated {
  std::optional<std::string> content;  ///< Unset if the kernel flags the stream.
  bool was_split;
};

Inflated inflated_on(detail::Device& device, std::string stream, std::size_t bytes,
                     detail::PageCodec codec = detail::PageCodec::snappy) {
  const detail::CompressedPage page{0, static_cast<std::uint32_t>(stream.size()), 0,
                                    static_cast<std::uint32_t>(bytes)};
  stream.append(detail::read_margin, '\0');
  std::string content(detail::inflation_room(codec, page.out_bytes), '\0');
  std::byte flag{0};
  std::vector<detail::CompressedPage> table;
  detail::list_page(table, codec, page);
  const DeviceBlock pages(device, std::as_bytes(std::span(table)));
  const DeviceBlock in(device, std::as_bytes(std::span(stream)));
  const DeviceBlock out(device, std::as_bytes(std::span(content)));
  const DeviceBlock flags(device, std::span(&flag, 1));
  detail::inflate_pages(device, nullptr,
                        {codec,
                         {pages.data<detail::CompressedPage>(), table.size()},
                         {in.data<std::uint8_t>(), in.bytes()},
                         {out.data<std::uint8_t>(), out.bytes()},
                         {flags.data<std::uint8_t>(), 1}});
  out.read(std::as_writable_bytes(std::span(content)));
  flags.read({&flag, 1});
  pages.read(std::as_writable_bytes(std::span(table)));
  return {flag != std::byte{0} ? std::nullopt : std::optional(content.substr(0, bytes)),
          table.front().is_fragment};
}

TEST_CASE("Snappy's tags inflate in any mix", "[inflate_pages][sanitize]") {
  on_each(gpu_targets(), [](Rig& rig) {
    for (std::uint64_t seed = 0; seed < 24; ++seed) {
      INFO("seed " << seed);
      Dice dice(seed);
      const SnappySample sample(dice, dice.pick({kib / 8, 9 * kib, 90 * kib}));
      CHECK((inflated_on(rig.device(), sample.stream, sample.content.size()).content ==
             sample.content));
    }
  });
}

TEST_CASE("a large Snappy page is split only if it is made of fragments",
          "[inflate_pages][sanitize]") {
  on_each(gpu_targets(), [](Rig& rig) {
    constexpr std::int64_t fragment = detail::snappy_fragment;
    int splits = 0;
    for (std::uint64_t seed = 0; seed < 12; ++seed) {
      INFO("seed " << seed);
      Dice dice(seed);
      const std::int64_t whole = 100 * mib;
      const SnappySample sample(dice, dice.pick({129 * kib, 192 * kib, 330 * kib}),
                                seed % 4 == 1 ? whole : fragment, seed % 2 == 1 ? whole : fragment);
      const Inflated got = inflated_on(rig.device(), sample.stream, sample.content.size());
      CHECK((got.content == sample.content));
      CHECK_FALSE((got.was_split && seed % 4 == 1));
      splits += got.was_split ? 1 : 0;
    }
    CHECK(splits >= 3);
  });
}

// Small numbers as doubles have a sequence each, and often repeat a recent distance.
TEST_CASE("Zstandard's sequences inflate over many windows", "[inflate_pages][sanitize]") {
  on_each(gpu_targets(), [](Rig& rig) {
    for (std::uint64_t seed = 0; seed < 8; ++seed) {
      INFO("seed " << seed);
      Dice dice(seed);
      std::string content = SnappySample(dice, dice.pick({kib, 70 * kib})).content;
      const std::int64_t largest = dice.pick({3, 300, 100'000});
      for (std::int64_t left = dice.pick({1025, 40'000}); left > 0; --left) {
        const double value = static_cast<double>(dice.between(0, largest)) / 100;
        content.append(reinterpret_cast<const char*>(&value), sizeof value);
      }
      std::string frame(ZSTD_compressBound(content.size()), '\0');
      frame.resize(ZSTD_compress(frame.data(), frame.size(), content.data(), content.size(),
                                 dice.pick({1, 3, 15})));
      CHECK((inflated_on(rig.device(), frame, content.size(), detail::PageCodec::zstd).content ==
             content));
    }
  });
}

TEST_CASE("a damaged Snappy page gives the same, split or whole", "[inflate_pages]") {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    INFO("seed " << seed);
    Dice dice(seed);
    SnappySample sample(dice, 140 * kib, detail::snappy_fragment, detail::snappy_fragment);
    sample.stream.begin()[dice.between(3, std::ssize(sample.stream) - 1)] ^= 0x5A;
    const std::size_t bytes = sample.content.size();
    const OffsetBuffer in = area_with(sample.stream, 0);
    const OffsetBuffer out(bytes + detail::read_margin, 0);
    detail::CompressedPage whole{0, static_cast<std::uint32_t>(sample.stream.size()), 0,
                                 static_cast<std::uint32_t>(bytes)};
    std::uint8_t flag = 0;
    detail::cuda::run_inflate_pages(
        EmulatedGrid{},
        {detail::PageCodec::snappy, {&whole, 1}, area_of(in), area_of(out), {&flag, 1}});
    CHECK((emulated_inflate({.backwards = true}, detail::PageCodec::snappy, sample.stream, bytes) ==
           (flag != 0 ? std::nullopt : std::optional(std::string(out.as<char>(), bytes)))));
  }
}

TEST_CASE("a Snappy stream of the wrong length or reach is flagged", "[inflate_pages]") {
  const auto inflates = [](const std::string& stream, std::size_t bytes) {
    return emulated_inflate({.backwards = true}, detail::PageCodec::snappy, stream, bytes);
  };
  Dice dice(1);
  const SnappySample sample(dice, 9 * kib);
  const std::size_t bytes = sample.content.size();
  CHECK((inflates(sample.stream, bytes) == sample.content));
  CHECK_FALSE(inflates(sample.stream, bytes - 1));
  CHECK_FALSE(inflates(sample.stream.substr(0, sample.stream.size() - 1), bytes));
  CHECK_FALSE(inflates(sample.stream + "\x01\x01", bytes));
  CHECK(inflates("\x06\x04xy\x01\x02", 6) == "xyxyxy");
  CHECK_FALSE(inflates("\x06\x04xy\x01\x03", 6));
  CHECK_FALSE(inflates({"\x06\x04xy\x01\x00", 6}, 6));
  CHECK_FALSE(inflates("\x06\xfc\xff\xff\xff\xffxy", 6));
}

}  // namespace
}  // namespace gpuferry::testing
