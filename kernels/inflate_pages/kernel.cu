#include "kernels/common/grid.cuh"
#include "kernels/inflate_pages/body.hpp"

namespace gpuferry::detail::cuda {

void inflate_pages(Stream stream, const PageInflation& work) {
  run_inflate_pages(StreamGrid{stream}, work);
}

}  // namespace gpuferry::detail::cuda
