#include "kernels/common/grid.cuh"
#include "kernels/select_rows/body.hpp"
#include "kernels/select_rows/kernel.hpp"

namespace gpuferry::detail::cuda {

void select_rows(Stream stream, const RowSelecting& work, const FilterTiles& tiles) {
  run_select_rows(StreamGrid{stream}, work, tiles);
}

}  // namespace gpuferry::detail::cuda
