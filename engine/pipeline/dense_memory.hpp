#pragma once

#include "engine/memory/copy_loop.hpp"
#include "engine/pipeline/tiling.hpp"
#include "gpuferry/sink.hpp"
#include "gpuferry/source.hpp"

namespace gpuferry::detail {

/// A matrix in dense host memory, as the source that fills a ring.
class DenseSource final : public IndexedSource {
 public:
  DenseSource(const std::byte* data, const Matrix& matrix, CopyLoop loop)
      : data_(data), matrix_(matrix), loop_(loop) {}

  [[nodiscard]] ArrayInfo info() const override;
  void read(std::int64_t first, std::span<std::byte> target) const override;

 private:
  const std::byte* data_;
  Matrix matrix_;
  CopyLoop loop_;
};

/// The same as a sink.
class DenseSink final : public Sink {
 public:
  DenseSink(std::byte* data, const Matrix& matrix, CopyLoop loop);

  [[nodiscard]] SinkTraits traits() const override;
  void begin(const ArrayInfo& /*info*/) override {}
  void write(std::int64_t first, std::span<const std::byte> data) override;

 private:
  void populate_ahead(std::size_t offset, std::size_t bytes) const noexcept;

  std::byte* data_;
  Matrix matrix_;
  std::size_t bytes_;
  CopyLoop loop_;
};

}  // namespace gpuferry::detail
