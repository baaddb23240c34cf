#include "kernels/common/grid.cuh"
#include "kernels/decode_pages/body.hpp"

namespace gpuferry::detail::cuda {

void decode_pages(Stream stream, const PageDecoding& work) {
  run_decode_pages(StreamGrid{stream}, work);
}

}  // namespace gpuferry::detail::cuda
