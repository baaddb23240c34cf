#include "engine/io/parquet/page_codecs.hpp"

#include <zstd.h>

#include <memory>
#include <utility>

#include "engine/io/file/inflater.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

bool inflate_zstd_page(std::span<const std::byte> in, std::span<std::byte> out) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  return context && ZSTD_decompressDCtx(context.get(), out.data(), out.size(), in.data(),
                                        in.size()) == out.size();
}

/// A page may have several members.
class GzipPage final : public Inflater {
 public:
  explicit GzipPage(std::span<const std::byte> in) : Inflater(Wrapper::gzip), rest_(in) {}

  [[nodiscard]] bool fills(std::span<std::byte> out) {
    try {
      for (std::byte spare{}; !has_ended();) {
        const std::size_t bytes = inflate_some(out.empty() ? std::span(&spare, 1) : out);
        if (bytes > out.size()) {
          return false;
        }
        out = out.subspan(bytes);
      }
    } catch (const Error&) {
      return false;
    }
    return out.empty();
  }

 private:
  std::optional<std::span<char>> fetch() override {
    const std::span<const std::byte> bytes = std::exchange(rest_, {});
    return std::span(reinterpret_cast<char*>(const_cast<std::byte*>(bytes.data())), bytes.size());
  }

  void throw_fault(const char* /*damage*/, std::int64_t /*position*/) const override {
    throw Error(ErrorKind::data, "the page is damaged.");
  }

  std::span<const std::byte> rest_;
};

}  // namespace

bool inflate_on_host(Codec codec, std::span<const std::byte> in, std::span<std::byte> out) {
  return codec == Codec::zstd ? inflate_zstd_page(in, out) : GzipPage(in).fills(out);
}

}  // namespace gpuferry::detail
