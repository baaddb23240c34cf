#include "engine/ops/checkpoint/write_arrays.hpp"

#include <map>
#include <optional>
#include <vector>

#include "engine/exec/segments.hpp"
#include "engine/io/array/host_view_io.hpp"
#include "engine/ops/transfer/download_many.hpp"
#include "engine/ops/transfer/many_arrays.hpp"

namespace gpuferry::detail {
namespace {

/// The arrays that lie in one kind of memory, as one run.
struct ArrayRun {
  std::vector<const Operands*> arrays;
  std::vector<std::int64_t> offsets;
  SegmentList list{segment_alignment};
};

void write_from_host(JobSeries& series, const ArrayRun& run, const SegmentSink::Writer& write) {
  JobRequest request = series.request_on_cpu();
  for (const Operands* array : run.arrays) {
    array->describe(request.memory, series.runtime()->platform());
  }
  Job job(series.runtime(), request);
  job.await_caller();
  const auto write_part = [&](const SegmentList::Overlap& part) {
    const MemoryView& memory = source_of(*run.arrays[part.index]);
    if (memory.is_plain(Layout::rows)) {
      write(part.index, part.in_segment, {memory.data() + part.in_segment, part.bytes});
      return;
    }
    std::vector<std::byte> dense(part.bytes);
    host_view_source(memory.host_view(), Layout::rows)
        ->read(static_cast<std::int64_t>(part.in_segment / size_of(memory.dtype())), dense);
    write(part.index, part.in_segment, dense);
  };
  job.report().add_sink_time(for_each_part(job, run.list, write_part));
  job.report().add_pass({}, run.list.bytes());
  series.finish(job);
}

}  // namespace

void write_arrays(JobSeries& series, std::span<const Operands> arrays,
                  std::span<const std::int64_t> offsets, OutputFile& file) {
  std::map<std::optional<int>, ArrayRun> runs;
  for (std::size_t index = 0; index < arrays.size(); ++index) {
    const MemoryView& memory = source_of(arrays[index]);
    ArrayRun& run = runs[memory.gpu()];
    run.arrays.push_back(&arrays[index]);
    run.offsets.push_back(offsets[index]);
    run.list.add(byte_count(memory.shape(), memory.dtype()));
  }
  if (runs.empty()) {  // The report still names a device.
    runs.try_emplace(std::nullopt);
  }
  for (const auto& [gpu, run] : runs) {
    const auto write = [&](std::size_t array, std::size_t offset, std::span<const std::byte> data) {
      file.write(run.offsets[array] + static_cast<std::int64_t>(offset), data);
    };
    if (gpu) {
      SegmentSink sink(run.list, HostSegments::words, write);
      download_run(series, {run.arrays, run.list, HostSegments::words}, HostSegments::words, sink);
    } else {
      write_from_host(series, run, write);
    }
  }
}

}  // namespace gpuferry::detail
