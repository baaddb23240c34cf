#include "engine/io/parquet/page_index.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>

#include "engine/io/parquet/thrift.hpp"
#include "engine/memory/sizes.hpp"
#include "kernels/inflate_pages/kernel.hpp"
#include "kernels/inflate_pages/snappy.hpp"

namespace gpuferry::detail {
namespace {

constexpr std::size_t header_read_bytes = 512;
constexpr std::size_t max_chunk_pages = std::size_t{1} << 18U;

// Parquet's numbers.
enum class PageType : std::uint8_t { data = 0, dictionary = 2, data_2 = 3, other = 255 };
enum class Encoding : std::uint8_t {
  plain = 0,
  plain_dictionary = 2,
  runs = 3,
  delta = 5,
  runs_dictionary = 8,
  split = 9,
  other = 255
};

struct PageHeader {
  StoredPage page;
  PageType type = PageType::other;
  PageType described = PageType::other;  ///< The type whose own header it has.
  Encoding values = Encoding::other;
  Encoding definitions = Encoding::other;
  Encoding repetitions = Encoding::other;
  std::string_view following{};  ///< The bytes after it that the same read has brought.
};

std::uint32_t read_page_size(ThriftReader& reader) {
  const std::int64_t size = reader.integer();
  if (size < 0 || size >= page_limit) {
    reader.fail();
  }
  return static_cast<std::uint32_t>(size);
}

void read_own_header(ThriftReader& reader, PageType type, PageHeader& header) {
  StoredPage& page = header.page;
  header.described = type;
  page.is_version_2 = type == PageType::data_2;
  reader.read_struct([&](int field) {
    if (field == 1) {
      page.values = read_page_size(reader);
    } else if (field == (page.is_version_2 ? 4 : 2)) {
      header.values = reader.enumerator<Encoding>();
    } else if (type == PageType::data && (field == 3 || field == 4)) {
      (field == 3 ? header.definitions : header.repetitions) = reader.enumerator<Encoding>();
    } else if (page.is_version_2 && (field == 5 || field == 6)) {
      (field == 5 ? page.definition_bytes : page.repetition_bytes) = read_page_size(reader);
    } else if (page.is_version_2 && field == 7) {
      page.is_compressed = reader.boolean();
    }
  });
}

PageHeader read_page_header(ThriftReader& reader) {
  PageHeader header;
  reader.read_struct([&](int field) {
    if (field == 1) {
      header.type = reader.enumerator<PageType>();
    } else if (field == 2) {
      header.page.bytes = read_page_size(reader);
    } else if (field == 3) {
      header.page.stored_bytes = read_page_size(reader);
    } else if (field == 4) {
      header.page.crc = static_cast<std::uint32_t>(reader.integer());
    } else if (field == 5 || field == 7 || field == 8) {
      using enum PageType;
      if (header.described != other) {
        reader.fail();
      }
      read_own_header(reader, field == 5 ? data : (field == 7 ? dictionary : data_2), header);
    }
  });
  return header;
}

std::optional<PageEncoding> encoding_for_kernels(const PageHeader& header, const LeafRule& rule) {
  const auto only_if = [](bool holds, PageEncoding encoding) {
    return holds ? std::optional(encoding) : std::nullopt;
  };
  const bool is_bit = rule.stored_bytes == 0;
  if (header.type == PageType::dictionary) {
    return only_if(!is_bit && (header.values == Encoding::plain ||
                               header.values == Encoding::plain_dictionary),
                   PageEncoding::dictionary);
  }
  if (header.type == PageType::data &&
      ((rule.max_definition != 0 && header.definitions != Encoding::runs) ||
       (rule.is_list && header.repetitions != Encoding::runs))) {
    return std::nullopt;
  }
  switch (header.values) {
    case Encoding::plain:
      return PageEncoding::plain;
    case Encoding::plain_dictionary:
    case Encoding::runs_dictionary:
      return PageEncoding::codes;
    case Encoding::runs:
      return only_if(is_bit, PageEncoding::boolean_runs);
    case Encoding::delta:
      return only_if(!is_bit && !rule.is_big_endian && !is_float(rule.from), PageEncoding::delta);
    case Encoding::split:
      return only_if(!is_bit, PageEncoding::split);
    default:
      return std::nullopt;
  }
}

/// Goes from each header of a chunk to the next. Small pages share a read.
class HeaderWalk {
 public:
  HeaderWalk(const File& file, const ColumnChunk& chunk)
      : file_(file), offset_(chunk.offset), end_(chunk.offset + chunk.stored_bytes) {}

  /// Unset if it is malformed, or its page leaves the chunk.
  std::optional<PageHeader> next() {
    for (bool is_fresh = false;; is_fresh = true) {
      ThriftReader reader(rest_);
      PageHeader header = read_page_header(reader);
      if (!reader.has_failed()) {
        const std::size_t bytes = reader.position() + header.page.stored_bytes;
        header.page.offset = offset_ + static_cast<std::int64_t>(reader.position());
        header.following = rest_.substr(reader.position());
        offset_ += static_cast<std::int64_t>(bytes);
        rest_.remove_prefix(std::min(bytes, rest_.size()));
        return offset_ <= end_ ? std::optional(header) : std::nullopt;
      }
      if (is_fresh) {
        return std::nullopt;
      }
      const std::span room = std::as_writable_bytes(std::span(buffer_));
      rest_ = std::string_view(buffer_.data(), file_.read_at(offset_, room));
    }
  }

 private:
  const File& file_;
  std::int64_t offset_;
  std::int64_t end_;
  std::array<char, header_read_bytes> buffer_{};
  std::string_view rest_;  ///< What the buffer has from `offset_` on.
};

/// Snappy leaves most pages of packed codes as one literal, which can be read where it lies.
void unwrap_literal(StoredPage& page, std::string_view content) {
  alignas(4) std::array<std::uint8_t, 2 * read_margin> start{};
  if (page.crc || page.level_bytes() != 0 || content.size() < read_margin) {
    return;
  }
  std::memcpy(start.data(), content.data(), read_margin);
  const cuda::Varint<std::uint32_t> length(start.data());
  const cuda::SnappyTag tag(&start[length.bytes]);
  if (length.bytes != 0 && length.value == page.bytes && tag.is_literal &&
      tag.length == page.bytes && length.bytes + tag.header + page.bytes == page.stored_bytes) {
    page.offset += length.bytes + tag.header;
    page.stored_bytes = page.bytes;
    page.is_compressed = false;
  }
}

/// Decides who inflates each page of a chunk.
class PageChoice {
 public:
  PageChoice(const File& file, Codec codec, const LeafRule& rule, const PageLimits& limits)
      : file_(file), codec_(codec), rule_(rule), limits_(limits) {}

  /// Unset if the page is Arrow's.
  std::optional<StoredPage> page_of(const PageHeader& header) {
    StoredPage page = header.page;
    const std::optional<PageEncoding> encoding = encoding_for_kernels(header, rule_);
    const std::uint32_t levels = page.level_bytes();
    page.is_compressed = page.is_compressed && codec_ != Codec::none && page.stored_bytes != levels;
    if (!encoding || header.type != header.described || header.type == PageType::other ||
        levels > std::min(page.bytes, page.stored_bytes) ||
        (!page.is_compressed && page.bytes != page.stored_bytes)) {
      return std::nullopt;
    }
    page.encoding = *encoding;
    if (page.is_compressed && codec_ == Codec::snappy) {
      unwrap_literal(page, header.following);
    }
    page.is_inflated_by_workers = page.is_compressed && !suits_kernel(page);
    const bool fits_worker = std::max(page.bytes, page.stored_bytes) <= limits_.max_worker_bytes;
    return fits_worker || !page.needs_worker() ? std::optional(page) : std::nullopt;
  }

 private:
  bool suits_kernel(const StoredPage& page) {
    if (codec_ != Codec::zstd) {
      return codec_ == Codec::snappy;
    }
    if (!has_plain_frames_) {
      struct {
        std::uint32_t magic;
        std::uint8_t descriptor;
      } start{};
      std::ignore = file_.read_at(page.offset + page.level_bytes(),
                                  std::as_writable_bytes(std::span(&start, 1)));
      has_plain_frames_ = is_plain_zstd_frame(start.magic, start.descriptor);
    }
    return *has_plain_frames_ && page.saved_bytes() <= limits_.max_zstd_saving;
  }

  const File& file_;
  Codec codec_;
  const LeafRule& rule_;
  PageLimits limits_;
  std::optional<bool> has_plain_frames_;  ///< The first speaks for the others.
};

}  // namespace

std::optional<ChunkPages> read_chunk_pages(const File& file, const ColumnChunk& chunk,
                                           const LeafRule& rule, const PageLimits& limits) {
  ChunkPages found;
  HeaderWalk walk(file, chunk);
  PageChoice choice(file, chunk.codec, rule, limits);
  std::int64_t values = 0;
  std::int64_t bytes = 0;
  for (std::size_t count = 0; values < chunk.values; ++count) {
    const std::optional<PageHeader> header = walk.next();
    std::optional<StoredPage> page = header ? choice.page_of(*header) : std::nullopt;
    if (!page || count == max_chunk_pages ||
        (chunk.may_hide_compression && !header->page.is_compressed)) {
      return std::nullopt;
    }
    const bool may_have_codes =
        found.dictionary &&
        (found.pages.empty() || found.pages.back().encoding == PageEncoding::codes);
    if ((page->encoding == PageEncoding::dictionary && count != 0) ||
        (page->encoding == PageEncoding::codes && !may_have_codes)) {
      return std::nullopt;
    }
    if (page->encoding == PageEncoding::dictionary) {
      found.dictionary = page;
    } else if (page->values != 0) {
      page->first_value = std::exchange(values, values + page->values);
      page->inflated_before = std::exchange(bytes, bytes + page->inflated_bytes());
      found.pages.push_back(*page);
    }
  }
  return values == chunk.values ? std::optional(std::move(found)) : std::nullopt;
}

}  // namespace gpuferry::detail
