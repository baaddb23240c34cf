#include "kernels/make_records/kernel.hpp"

#include "kernels/common/emulated_grid.hpp"
#include "kernels/make_records/body.hpp"

namespace gpuferry::detail {

// The CPU device reads Parquet through Arrow, so only a simulated GPU runs the CPU form.
void make_records(Device& device, Stream stream, const RecordMaking& work) {
  Launch launch{
      .name = "make records",
      .reads = {{work.area.data(), work.area.size_bytes()}},
      .writes = {{work.out.data(), work.out.size_bytes()}},
      .cpu = [=](Executor& /*executor*/) { cuda::run_make_records(cuda::EmulatedGrid{}, work); },
  };
#if GPUFERRY_WITH_CUDA
  launch.cuda = [=](Stream on) { cuda::make_records(on, work); };
#endif
  device.launch(launch, stream);
}

}  // namespace gpuferry::detail
