#include "engine/ops/rows/copy_rows.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/ops/rows/gpu_rows.hpp"
#include "engine/ops/transfer/many_arrays.hpp"
#include "engine/ops/transfer/transfer.hpp"
#include "gpuferry/error.hpp"
#include "kernels/copy_segments/kernel.hpp"

namespace gpuferry::detail {
namespace {

/// From this size on, a copy for each row keeps the link as busy as one kernel does.
constexpr std::int64_t min_row_for_copy_engine = 1 << 20;

[[noreturn]] void throw_bad_rows(const std::string& message) {
  throw Error(ErrorKind::argument, message);
}

/// Returns the bytes of a row.
std::int64_t check_arrays(const Operands& input, const Operands& output) {
  if (!input.input.value().memory || !output.out_memory) {
    throw_bad_rows("copy_rows takes arrays in memory, and was given a file or a table.");
  }
  const MemoryView& source = source_of(input);
  const MemoryView& out = *output.out_memory;
  if (source.shape().empty() || source.shape().size() != out.shape().size() ||
      !std::equal(out.shape().begin() + 1, out.shape().end(), source.shape().begin() + 1)) {
    throw_bad_rows(fmt::format("the source is {} and out is {}. Give both rows of one shape.",
                               to_string(source.shape()), to_string(out.shape())));
  }
  if (source.dtype() != out.dtype() ||
      source.host_view().byte_swapped != out.host_view().byte_swapped) {
    throw_bad_rows(fmt::format("the source is {} and out is {}. Give both one type and byte order.",
                               name_of(source.dtype()), name_of(out.dtype())));
  }
  if (source.gpu() && out.gpu() && source.gpu() != out.gpu()) {
    throw_bad_rows(fmt::format("the source is on cuda:{} and out on cuda:{}. Go through the host.",
                               *source.gpu(), *out.gpu()));
  }
  return static_cast<std::int64_t>(
      byte_count(Shape(out.shape().begin() + 1, out.shape().end()), out.dtype()));
}

class RowCopier {
 public:
  RowCopier(JobSeries& series, const Input& source, const Output& out, const RowIndices& rows)
      : series_(series),
        runtime_(*series.runtime()),
        input_(runtime_, &source, nullptr),
        output_(runtime_, nullptr, &out),
        row_bytes_(check_arrays(input_, output_)),
        source_list_(series, "source_rows", rows.source, source_of(input_),
                     output_.out_memory.value()),
        out_list_(series, "out_rows", rows.out, output_.out_memory.value(),
                  output_.out_memory.value()),
        source_{source_of(input_), source_list_},
        out_{output_.out_memory.value(), out_list_},
        gpu_(source_.memory.gpu() ? source_.memory.gpu() : out_.memory.gpu()) {
    if (source_list_.count() != out_list_.count()) {
      throw_bad_rows(fmt::format("{} has {} rows and {} has {}. Give as many on both sides.",
                                 rows.source ? "source_rows" : "the source", source_list_.count(),
                                 rows.out ? "out_rows" : "out", out_list_.count()));
    }
    bytes_ = static_cast<std::int64_t>(byte_count({out_list_.count(), row_bytes_}, DType::uint8));
    series.expect_bytes(size());
  }

  void run() {
    const bool on_gpu = gpu_ && bytes_ != 0;
    const bool reads = on_gpu && gpu_reaches(source_);
    const bool writes = on_gpu && gpu_reaches(out_);
    is_non_blocking_ = series_.call().non_blocking && writes && !output_.has_managed_output &&
                       !input_.input.value().is_managed;
    const auto is_left_to_gpu = [&](const RowList& list) {
      // A call that waits can still list the culprits, so it may leave a long check to the GPU.
      return writes && (list.is_readable_by(gpu_.value(), reads && is_non_blocking_) ||
                        (!is_non_blocking_ && list.is_long_on_host()));
    };
    if (!reads || !is_left_to_gpu(source_list_)) {
      source_list_.check_on_host();
    }
    if (!is_left_to_gpu(out_list_)) {
      out_list_.check_on_host();
    }
    const WriteAnnouncer announcer(runtime_, {&output_, 1});
    try {
      if (reads && writes) {
        copy_on_gpu();
      } else if (on_gpu) {
        writes ? upload() : download();
      } else {
        copy_on_host();
      }
    } catch (const Error& error) {
      // The GPU knows one bad index. The host finds them all.
      if (error.kind() == ErrorKind::argument && !is_non_blocking_) {
        source_list_.check_on_host();
        out_list_.check_on_host();
      }
      throw;
    }
  }

 private:
  [[nodiscard]] std::size_t size() const noexcept { return static_cast<std::size_t>(bytes_); }

  [[nodiscard]] bool gpu_reaches(const IndexedRows& rows) const {
    return rows.memory.gpu() ||
           (rows.memory.can_be_mapped() && runtime_.gpu(gpu_.value()).device->info().reads_pinned);
  }

  [[nodiscard]] static RowSide on_host(const IndexedRows& rows) {
    return rows.side(rows.list.on_host());
  }

  [[nodiscard]] JobRequest described(JobRequest request) const {
    source_list_.describe(request.memory);
    out_list_.describe(request.memory);
    input_.describe(request.memory, runtime_.platform());
    output_.describe(request.memory, runtime_.platform());
    return request;
  }

  [[nodiscard]] JobRequest gpu_request() const {
    JobRequest request = described(
        series_.request(out_.memory.gpu() || is_non_blocking_ ? Place::device : Place::host));
    request.memory.input_gpu = gpu_;
    request.queueing = is_non_blocking_ ? Queueing::non_blocking : Queueing::none;
    return request;
  }

  // Where the arrays overlap, all rows are read before any is written, as in NumPy.
  void copy_on_host() {
    if (bytes_ == 0) {  // The report still names a device.
      Job job(series_.runtime(), series_.request_on_cpu());
      series_.finish(job);
      return;
    }
    Job job(series_.runtime(), described(series_.request_on_cpu()));
    job.await_caller();
    job.tick();
    Executor& executor = runtime_.workers();
    RowSide from = on_host(source_);
    std::shared_ptr<std::byte> between;
    if (source_.memory.may_overlap(out_.memory)) {
      between = runtime_.host_result(size());
      const RowSide dense = dense_rows(between.get(), row_bytes_);
      cpu::copy_rows(executor, {std::exchange(from, dense), dense, row_bytes_, 0, bytes_});
    }
    cpu::copy_rows(executor, {from, on_host(out_), row_bytes_, 0, bytes_});
    job.report().add_pass({}, size());
    series_.finish(job);
  }

  void copy_on_gpu() {
    Job job(series_.runtime(), gpu_request());
    job.require_sound_input(input_);
    job.tick();
    const bool crosses = !source_.memory.gpu() || !out_.memory.gpu();
    if (!crosses || !try_copy_engine(job)) {
      GpuRows rows(job, &source_, &out_, row_bytes_);
      const Stream stream = job.pending().stream(StreamRole::compute);
      if (source_.memory.may_overlap(out_.memory)) {
        const std::shared_ptr<DeviceBuffer> between = runtime_.device_result(job.device(), size());
        job.pending().keep(between);
        rows.gather(0, {between->data(), size()}, stream);
        rows.scatter(0, {between->data(), size()}, stream);
      } else {
        rows.copy_across(bytes_, stream);
      }
      rows.report_bad_index();
    }
    job.settle();
    if (crosses) {
      job.report().record_path(Path::pinned);
    }
    job.report().add_pass({.wire_bytes = crosses ? size() : 0}, size());
    finish(job);
  }

  bool try_copy_engine(Job& job) {
    const RowSide from = on_host(source_);
    const RowSide to = on_host(out_);
    if (row_bytes_ < min_row_for_copy_engine || from.axes + to.axes != 0 ||
        source_list_.needs_check() || out_list_.needs_check()) {
      return false;
    }
    std::vector<SegmentCopy> copies;
    copies.reserve(static_cast<std::size_t>(out_list_.count()));
    for (std::int64_t position = 0; position < out_list_.count(); ++position) {
      copies.push_back({to.address_of(position, 0), from.address_of(position, 0),
                        static_cast<std::size_t>(row_bytes_)});
    }
    const bool up = out_.memory.gpu().has_value();
    copy_segments(*job.device().device,
                  job.pending().stream(up ? StreamRole::upload : StreamRole::download), copies,
                  up ? Direction::upload : Direction::download);
    return true;
  }

  void upload() {
    HostSegments gathered(DType::uint8, 1);
    TunedLoop loop(runtime_.loops(), {.work = "copy_rows", .fills = true, .bytes = size()});
    gathered.add(size(),
                 [&, from = on_host(source_)](std::size_t offset, std::span<std::byte> ring) {
                   cpu::gather_rows(from, row_bytes_, offset, ring, loop);
                 });
    const Input input(gathered);
    JobRequest request = gpu_request();
    request.input = &input;
    Job job(series_.runtime(), request);
    job.input().fill_loop = loop;
    job.await_caller();
    loop.restart();
    GpuRows rows(job, nullptr, &out_, row_bytes_);
    std::ignore = run_transfer(job, {}, &rows);
    loop.finish();
    rows.report_bad_index();
    if (job.pending().queueing() == Queueing::non_blocking) {
      std::ignore = job.pending().stream(StreamRole::compute);  // So that the report is heard.
    } else {
      job.pending().await();
    }
    finish(job);
  }

  void download() {
    SegmentList run;
    run.add(size());
    TunedLoop loop(runtime_.loops(), {.work = "copy_rows", .drains = true, .bytes = size()});
    SegmentSink sink(run, DType::uint8,
                     [&, to = on_host(out_)](std::size_t /*segment*/, std::size_t offset,
                                             std::span<const std::byte> dense) {
                       cpu::copy_rows(from_dense(to, row_bytes_, offset, dense), out_of_ring(loop));
                     });
    const Output output(sink);
    JobRequest request = gpu_request();
    request.output = &output;
    Job job(series_.runtime(), request);
    job.require_sound_input(input_);
    if (request.memory.writes_pinned) {  // The host writes that.
      job.catch_up_with_caller();
    }
    loop.restart();
    GpuRows rows(job, &source_, nullptr, row_bytes_);
    job.set_input({rows, {DType::uint8, {bytes_}}});
    std::ignore = run_transfer(job, {});
    loop.finish();
    finish(job);
  }

  void finish(Job& job) {
    job.pending().keep(input_.release_host_memory());
    job.pending().keep(output_.release_host_memory());
    job.record_result(out_.memory.span());
    series_.finish(job);
  }

  JobSeries& series_;
  Runtime& runtime_;
  Operands input_;
  Operands output_;
  std::int64_t row_bytes_;
  RowList source_list_;
  RowList out_list_;
  IndexedRows source_;
  IndexedRows out_;
  std::optional<int> gpu_;
  std::int64_t bytes_ = 0;
  bool is_non_blocking_ = false;
};

}  // namespace

void run_copy_rows(const std::shared_ptr<Runtime>& runtime, const Input& source, const Output& out,
                   const RowIndices& rows, const CallOptions& call) {
  JobSeries series(runtime, "copy_rows", call);
  RowCopier(series, source, out, rows).run();
  series.publish();
}

}  // namespace gpuferry::detail
