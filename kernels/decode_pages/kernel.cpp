#include "kernels/decode_pages/kernel.hpp"

#include "kernels/common/emulated_grid.hpp"
#include "kernels/decode_pages/body.hpp"

namespace gpuferry::detail {

// The CPU device reads Parquet through Arrow, so only a simulated GPU runs the CPU form.
void decode_pages(Device& device, Stream stream, const PageDecoding& work) {
  Launch launch{
      .name = "decode pages",
      .reads = {{work.pages.data(), work.pages.size_bytes()},
                {work.stored.data(), work.stored.size_bytes()}},
      .writes = {{work.scratch.data(), work.scratch.size_bytes()},
                 {work.columns.data(), work.columns.size_bytes()},
                 {work.flags.data(), work.flags.size_bytes()}},
      .cpu = [=](Executor& /*executor*/) { cuda::run_decode_pages(cuda::EmulatedGrid{}, work); },
  };
#if GPUFERRY_WITH_CUDA
  launch.cuda = [=](Stream on) { cuda::decode_pages(on, work); };
#endif
  device.launch(launch, stream);
}

}  // namespace gpuferry::detail
