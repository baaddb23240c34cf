#include "kernels/select_rows/kernel.hpp"

#include <algorithm>

#include "kernels/common/emulated_grid.hpp"
#include "kernels/select_rows/body.hpp"

namespace gpuferry::detail {

// On the CPU device workers drop the rows as they read, so only a simulated GPU runs the CPU form.
void select_rows(Device& device, Stream stream, const RowSelecting& work,
                 std::span<const FilterTile> tiles) {
  const auto tile_after = [&](std::size_t byte) {
    return std::ranges::upper_bound(tiles, byte / work.row_bytes, {}, &FilterTile::out_row);
  };
  const auto end = tile_after(work.first_byte + work.out.size() - 1);
  for (auto first = tile_after(work.first_byte) - 1; first < end;) {
    const auto count = std::min<std::ptrdiff_t>(end - first, cuda::FilterTiles::max_count);
    cuda::FilterTiles list{.count = static_cast<std::uint32_t>(count), .tiles = {}};
    std::copy_n(first, count + 1, std::begin(list.tiles));
    first += count;
    Launch launch{
        .name = "select rows",
        .reads = {{work.in.data(), work.in.size()}},
        .writes = {{work.out.data(), work.out.size()}},
        .cpu =
            [=](Executor& /*executor*/) {
              cuda::run_select_rows(cuda::EmulatedGrid{}, work, list);
            },
    };
#if GPUFERRY_WITH_CUDA
    launch.cuda = [=](Stream on) { cuda::select_rows(on, work, list); };
#endif
    device.launch(launch, stream);
  }
}

}  // namespace gpuferry::detail
