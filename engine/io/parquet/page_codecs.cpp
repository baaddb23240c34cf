#include "engine/io/parquet/page_codecs.hpp"

#include <zlib.h>
#include <zstd.h>

#include <memory>

namespace gpuferry::detail {
namespace {

bool inflate_zstd_page(std::span<const std::byte> in, std::span<std::byte> out) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  return context && ZSTD_decompressDCtx(context.get(), out.data(), out.size(), in.data(),
                                        in.size()) == out.size();
}

/// A page may have several members.
bool inflate_gzip_page(std::span<const std::byte> in, std::span<std::byte> out) {
  constexpr int gzip_or_zlib = MAX_WBITS + 32;
  z_stream stream{};
  if (inflateInit2(&stream, gzip_or_zlib) != Z_OK) {
    return false;
  }
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> ending(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<std::byte*>(in.data()));
  stream.avail_in = static_cast<uInt>(in.size());
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(out.size());
  while (stream.avail_in != 0) {
    if (::inflate(&stream, Z_FINISH) != Z_STREAM_END || inflateReset(&stream) != Z_OK) {
      return false;
    }
  }
  return stream.avail_out == 0;
}

}  // namespace

bool inflate_on_host(Codec codec, std::span<const std::byte> in, std::span<std::byte> out) {
  return codec == Codec::zstd ? inflate_zstd_page(in, out) : inflate_gzip_page(in, out);
}

}  // namespace gpuferry::detail
