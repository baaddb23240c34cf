#include "engine/ops/transfer/download_many.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "engine/exec/access.hpp"
#include "engine/exec/call.hpp"
#include "engine/exec/job_output.hpp"
#include "engine/io/array/host_view_io.hpp"
#include "engine/ops/transfer/many_arrays.hpp"
#include "engine/ops/transfer/transfer.hpp"
#include "engine/pipeline/tuning.hpp"
#include "gpuferry/error.hpp"
#include "kernels/copy_segments/kernel.hpp"

namespace gpuferry::detail {
namespace {

JobRequest request_for(JobSeries& series, std::span<const Operands* const> arrays) {
  JobRequest request = series.request(Place::host);
  for (const Operands* array : arrays) {
    array->describe(request.memory, series.runtime()->platform());
  }
  return request;
}

void require_sound(Job& job, std::span<const Operands* const> arrays) {
  for (const Operands* array : arrays) {
    job.require_sound_input(*array);
  }
}

/// A run of a few hundred KiB needs no pass: one kernel writes it to pinned memory.
bool try_one_gather(Job& job, ArraySegments& segments, const ArrayInfo& info, Sink& sink) {
  const std::size_t bytes = byte_count(info.shape, info.dtype);
  const std::shared_ptr<HostBlock> block =
      bytes != 0 && bytes <= tuning.staged_call ? job.pending().stage(bytes) : nullptr;
  if (!block) {
    return false;
  }
  job.tick();
  const std::span staged(block->data(), bytes);
  segments.gather_elements(0, staged, job.pending().stream(StreamRole::download));
  job.settle();
  job.device().device->declare({staged.data(), bytes}, HostAccess::read);
  sink.begin(info);
  try {
    sink.write(0, staged);
    sink.commit(info.shape);
  } catch (...) {
    sink.abort();
    throw;
  }
  job.report().record_path(Path::staged);
  job.report().add_pass({.wire_bytes = bytes}, bytes);
  return true;
}

class Downloader {
 public:
  Downloader(JobSeries& series, std::span<const Input> inputs, std::span<const Output> outputs,
             const ManyOptions& options)
      : series_(series), inputs_(inputs), outputs_(outputs), options_(options) {}

  void run() {
    const std::vector<bool> is_replaced =
        locate_downloads(*series_.runtime(), inputs_, outputs_, options_, arrays_);
    for (std::size_t index = 0; index < arrays_.size(); ++index) {
      if (!is_replaced[index]) {
        choose_way(index);
      }
    }
    const WriteAnnouncer announcer(*series_.runtime(), arrays_);
    for (const auto& [gpu, arrays] : direct_) {
      copy_directly(arrays);
    }
    for (const auto& [kind, arrays] : bundles_) {
      download_bundle(arrays, std::get<1>(kind), std::get<2>(kind));
    }
    for (const std::size_t index : apart_) {
      const bool is_on_gpu = source_of(arrays_[index]).gpu().has_value();
      copy_alone(index, inputs_[index],
                 is_on_gpu ? series_.request(Place::host) : series_.request_on_cpu());
    }
    for (const auto& [index, first] : repeats_) {
      copy_alone(index, arrays_[first].out_memory.value().host_view(), series_.request_on_cpu());
    }
  }

 private:
  using Arrays = std::vector<const Operands*>;

  void choose_way(std::size_t index) {
    const Operands& array = arrays_[index];
    const MemoryView& from = source_of(array);
    const MemoryView& to = array.out_memory.value();
    series_.expect_bytes(byte_count(from.shape(), from.dtype()));
    const std::optional<int> gpu = from.gpu();
    if (!gpu || array.input.value().is_managed) {
      apart_.push_back(index);
    } else if (from.dtype() == to.dtype() && to.can_be_mapped() && from.is_plain(Layout::rows) &&
               to.is_plain(Layout::rows) &&
               series_.runtime()->gpu(*gpu).device->info().reads_pinned) {
      direct_[*gpu].push_back(&array);
    } else if (const std::optional<std::size_t> first = earlier_twin(index)) {
      repeats_.emplace_back(index, *first);
    } else if (from.dtype() == to.dtype()) {
      bundles_[{*gpu, HostSegments::words, HostSegments::words}].push_back(&array);
    } else {
      bundles_[{*gpu, from.dtype(), to.dtype()}].push_back(&array);
    }
  }

  /// A large array that is tied to an earlier one crosses once, and is then copied on the host.
  std::optional<std::size_t> earlier_twin(std::size_t index) {
    const MemoryView& from = source_of(arrays_[index]);
    if (from.span().bytes < large_array) {
      return std::nullopt;
    }
    const auto [found, is_new] = first_at_.try_emplace(from.data(), index);
    const Operands& first = arrays_[found->second];
    const bool is_twin =
        !is_new && from.coincides(source_of(first)) && from.dtype() == source_of(first).dtype() &&
        arrays_[index].out_memory.value().dtype() == first.out_memory.value().dtype();
    return is_twin ? std::optional(found->second) : std::nullopt;
  }

  void copy_directly(const Arrays& arrays) {
    Job job(series_.runtime(), request_for(series_, arrays));
    require_sound(job, arrays);
    job.tick();
    std::vector<SegmentCopy> copies;
    std::size_t bytes = 0;
    for (const Operands* array : arrays) {
      const MemoryView& from = source_of(*array);
      copies.push_back({array->out_memory.value().data(), from.data(), from.span().bytes});
      bytes += from.span().bytes;
    }
    copy_segments(*job.device().device, job.pending().stream(StreamRole::download), copies,
                  Direction::download);
    job.settle();
    job.report().record_path(Path::pinned);
    job.report().add_pass({.wire_bytes = bytes}, bytes);
    series_.finish(job);
  }

  void download_bundle(const Arrays& arrays, DType from, DType to) {
    SegmentList stored(segment_alignment);
    SegmentList converted(segment_alignment / size_of(from) * size_of(to));
    std::vector<std::shared_ptr<Sink>> sinks;
    for (const Operands* array : arrays) {
      const MemoryView& out = array->out_memory.value();
      sinks.push_back(out.is_plain(Layout::rows) ? nullptr
                                                 : host_view_sink(out.host_view(), Layout::rows));
      const MemoryView& source = source_of(*array);
      const std::size_t bytes = byte_count(source.shape(), source.dtype());
      stored.add(bytes);
      converted.add(bytes * size_of(to) / size_of(from));
    }
    const TunedLoop loop(series_.runtime()->loops(),
                         {.work = "download_many", .drains = true, .bytes = stored.bytes()});
    const auto write = [&](std::size_t array, std::size_t offset, std::span<const std::byte> data) {
      const MemoryView& out = arrays[array]->out_memory.value();
      if (sinks[array]) {
        sinks[array]->write(static_cast<std::int64_t>(offset / size_of(out.dtype())), data);
      } else if (stored.bytes() <= tuning.staged_call) {  // The caller will find it in the cache.
        std::memcpy(out.data() + offset, data.data(), data.size());
      } else {
        copy_by(out_of_ring(loop), out.data() + offset, data.data(), data.size());
      }
    };
    SegmentSink sink(converted, to, write);
    try {
      download_run(series_, {arrays, stored, from}, to, sink);
      loop.finish();
    } catch (const Error& error) {
      // A value that does not fit is found again, to name its array and its place there.
      if (from != to && error.kind() == ErrorKind::data) {
        for (const Operands* array : arrays) {
          const auto index = static_cast<std::size_t>(array - arrays_.data());
          copy_alone(index, inputs_[index], series_.request(Place::host));
        }
      }
      throw;
    }
  }

  void copy_alone(std::size_t index, const Input& input, JobRequest request) {
    series_.tick();
    request.input = &input;
    request.output = &outputs_[index];
    Job job(series_.runtime(), request);
    name_errors(options_, index,
                [&] { std::ignore = run_job(TransferCall{request.name, {}, Place::host}, job); });
    series_.finish(job);
  }

  JobSeries& series_;
  std::span<const Input> inputs_;
  std::span<const Output> outputs_;
  const ManyOptions& options_;
  std::vector<Operands> arrays_;

  std::map<int, Arrays> direct_;                             ///< By GPU.
  std::map<std::tuple<int, DType, DType>, Arrays> bundles_;  ///< By GPU and pair of types.
  std::vector<std::size_t> apart_;
  std::vector<std::pair<std::size_t, std::size_t>> repeats_;  ///< An array, and its first use.
  std::unordered_map<const void*, std::size_t> first_at_;
};

}  // namespace

std::vector<bool> locate_downloads(Runtime& runtime, std::span<const Input> inputs,
                                   std::span<const Output> outputs, const ManyOptions& options,
                                   std::vector<Operands>& arrays) {
  require_one_each(inputs.size(), outputs.size());
  arrays.reserve(inputs.size());
  std::vector<std::string> culprits;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    name_errors(options, index,
                [&] { arrays.emplace_back(runtime, &inputs[index], &outputs[index]); });
    if (const std::optional<MemoryView>& out = arrays.back().out_memory; out && out->gpu()) {
      culprits.push_back(name_in(options, index));
    }
  }
  throw_if_any(culprits, "some outputs are on a GPU", "Give arrays in host memory.");
  std::vector<bool> is_replaced = check_outputs(
      arrays, [inputs](std::size_t index) { return array_form(inputs[index]); }, options);
  if (!std::ranges::all_of(arrays,
                           [](const Operands& each) { return source_of(each).is_on_gpu(); })) {
    require_inputs_intact(
        arrays, [&](std::size_t index) { return source_of(arrays[index]); }, options);
  }
  return is_replaced;
}

void download_run(JobSeries& series, const DeviceRun& run, DType to, Sink& sink) {
  const Output output(sink);
  JobRequest request = request_for(series, run.arrays);
  request.output = &output;
  Job job(series.runtime(), request);
  require_sound(job, run.arrays);
  if (request.memory.writes_pinned) {  // The host writes that.
    job.catch_up_with_caller();
  }
  std::vector<const MemoryView*> views;
  views.reserve(run.arrays.size());
  for (const Operands* array : run.arrays) {
    views.push_back(&source_of(*array));
  }
  ArraySegments segments(*job.device().device, run.list, std::move(views));
  const ArrayInfo info{run.from, {static_cast<std::int64_t>(run.list.bytes() / size_of(run.from))}};
  if (run.from != to || !try_one_gather(job, segments, info, sink)) {
    job.set_input({segments, info});
    std::ignore = run_transfer(job, {.dtype = to});
  }
  series.finish(job);
}

std::vector<HostArray> run_download_many(const std::shared_ptr<Runtime>& runtime,
                                         std::span<const Input> inputs,
                                         std::optional<std::span<const Output>> outputs,
                                         const ManyOptions& options, const CallOptions& call) {
  std::vector<HostArray> results;
  std::vector<Output> made;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    name_errors(options, index, [&] {
      ArrayInfo info = array_form(inputs[index]);
      if (!outputs) {
        info.dtype = dtype_in_tree(info.dtype, options.dtype);
        results.push_back(
            make_host_array(runtime->host_result(byte_count(info.shape, info.dtype)), info));
        made.emplace_back(results.back());
      }
    });
  }
  JobSeries series(runtime, "download_many", call);
  Downloader(series, inputs, outputs.value_or(made), options).run();
  if (inputs.empty()) {  // The report still names a device.
    Job job(runtime, series.request(Place::host));
    series.finish(job);
  }
  series.publish();
  return results;
}

}  // namespace gpuferry::detail
