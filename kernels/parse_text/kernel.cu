#include "kernels/common/grid.cuh"
#include "kernels/parse_text/body.hpp"

namespace gpuferry::detail::cuda {

void parse_text(Stream stream, const TextParse& parse) {
  run_parse_text(StreamGrid{stream}, parse);
}

}  // namespace gpuferry::detail::cuda
