#include "kernels/inflate_pages/kernel.hpp"

#include "kernels/common/emulated_grid.hpp"
#include "kernels/inflate_pages/body.hpp"

namespace gpuferry::detail {

// The CPU device reads Parquet through Arrow, so only a simulated GPU runs the CPU form.
void inflate_pages(Device& device, Stream stream, const PageInflation& work) {
  Launch launch{
      .name = "inflate pages",
      .reads = {{work.in.data(), work.in.size_bytes()}},
      .writes = {{work.pages.data(), work.pages.size_bytes()},
                 {work.out.data(), work.out.size_bytes()},
                 {work.flags.data(), work.flags.size_bytes()}},
      .cpu = [=](Executor& /*executor*/) { cuda::run_inflate_pages(cuda::EmulatedGrid{}, work); },
  };
#if GPUFERRY_WITH_CUDA
  launch.cuda = [=](Stream on) { cuda::inflate_pages(on, work); };
#endif
  device.launch(launch, stream);
}

}  // namespace gpuferry::detail
