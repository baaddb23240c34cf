#include "kernels/common/grid.cuh"
#include "kernels/copy_rows/body.hpp"
#include "kernels/copy_rows/kernel.hpp"

namespace gpuferry::detail::cuda {

void copy_rows(Stream stream, const RowCopy& copy, std::int64_t max_blocks) {
  run_copy_rows(StreamGrid{stream}, copy, max_blocks);
}

void sort_rows(Stream stream, const RowSort& order) { run_sort_rows(StreamGrid{stream}, order); }

void check_rows(Stream stream, const RowCheck& check, FaultSlot fault) {
  run_check_rows(StreamGrid{stream}, check, fault);
}

}  // namespace gpuferry::detail::cuda
