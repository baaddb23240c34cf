#include "kernels/common/grid.cuh"
#include "kernels/make_records/body.hpp"

namespace gpuferry::detail::cuda {

void make_records(Stream stream, const RecordMaking& work) {
  run_make_records(StreamGrid{stream}, work);
}

}  // namespace gpuferry::detail::cuda
