#include "engine/pipeline/dense_memory.hpp"

#include <sys/mman.h>

#include "engine/pipeline/tuning.hpp"

namespace gpuferry::detail {
namespace {

constexpr int populate_write = 23;  // MADV_POPULATE_WRITE, since Linux 5.14

}  // namespace

ArrayInfo DenseSource::info() const {
  const auto element_size = static_cast<std::int64_t>(matrix_.element_size);
  return {.dtype = DType::uint8, .shape = {matrix_.rows * matrix_.columns, element_size}};
}

void DenseSource::read(std::int64_t first, std::span<std::byte> target) const {
  copy_by(loop_, target.data(), data_ + matrix_.bytes(first), target.size());
}

DenseSink::DenseSink(std::byte* data, const Matrix& matrix, CopyLoop loop)
    : data_(data),
      matrix_(matrix),
      bytes_(matrix.bytes(matrix.rows * matrix.columns)),
      loop_(out_of_ring(loop)) {}

SinkTraits DenseSink::traits() const { return {.takes_offsets = true, .layout = matrix_.layout}; }

void DenseSink::write(std::int64_t first, std::span<const std::byte> data) {
  const std::size_t offset = matrix_.bytes(first);
  copy_by(loop_, data_ + offset, data.data(), data.size());
  populate_ahead(offset, data.size());
}

// Neighbouring slices share a huge page, and if it is fresh each of their threads clears one and
// all but one throw it away. So the slice that starts a page has a later page made ready.
void DenseSink::populate_ahead(std::size_t offset, std::size_t bytes) const noexcept {
  const auto start = reinterpret_cast<std::uintptr_t>(data_ + offset);
  const std::size_t to_page = round_up(start, huge_page_size) - start;
  const std::size_t ahead = offset + to_page + tuning.populate_ahead;
  if (to_page < bytes && ahead + huge_page_size <= bytes_) {
    madvise(data_ + ahead, huge_page_size, populate_write);
  }
}

}  // namespace gpuferry::detail
