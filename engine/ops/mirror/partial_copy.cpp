#include "engine/ops/mirror/partial_copy.hpp"

#include <algorithm>
#include <cstring>

#include "engine/exec/access.hpp"
#include "engine/exec/matrices.hpp"
#include "engine/exec/pass/pass.hpp"
#include "engine/exec/segments.hpp"
#include "engine/io/array/host_view_io.hpp"
#include "engine/memory/copy_loop.hpp"
#include "engine/memory/sizes.hpp"
#include "engine/pipeline/waiting.hpp"
#include "engine/trace/nvtx.hpp"
#include "gpuferry/sink.hpp"
#include "kernels/masked_copy/kernel.hpp"
#include "kernels/masked_copy/rule.hpp"

namespace gpuferry::detail {
namespace {

/// A shorter copy does not repay the fence after non-temporal stores.
constexpr std::size_t min_streamed = 4 * kib;

void copy_range(std::byte* target, const std::byte* source, std::size_t bytes) {
  if (bytes >= min_streamed) {
    copy_by(CopyLoop::streaming, target, source, bytes);
  } else {
    std::memcpy(target, source, bytes);
  }
}

/// Calls `visit(element, part)` for each contiguous range in `dense`, whose first element is
/// number `first` among the selected ones.
template <class Byte, class Visit>
void for_each_host_range(MaskedElements selected, std::size_t element_size, std::int64_t first,
                         std::span<Byte> dense, Visit visit) {
  selected.position += first;
  selected.count = static_cast<std::int64_t>(dense.size() / element_size);
  cpu::for_each_contiguous_range(
      selected, [&](std::int64_t element, std::int64_t done, std::int64_t count) {
        visit(element, dense.subspan(static_cast<std::size_t>(done) * element_size,
                                     static_cast<std::size_t>(count) * element_size));
      });
}

class MaskedSource final : public IndexedSource {
 public:
  MaskedSource(const MemoryView& array, const MaskedElements& selected)
      : data_(array.data()), dtype_(array.dtype()), selected_(selected) {
    if (!array.is_plain(Layout::rows)) {
      strided_ = host_view_source(array.host_view(), Layout::rows);
    }
  }

  [[nodiscard]] ArrayInfo info() const override { return {dtype_, {selected_.count}}; }

  void read(std::int64_t first, std::span<std::byte> target) const override {
    const std::size_t size = size_of(dtype_);
    for_each_host_range(selected_, size, first, target, [&](std::int64_t element, auto part) {
      if (strided_) {
        strided_->read(element, part);
      } else {
        copy_range(part.data(), data_ + (static_cast<std::size_t>(element) * size), part.size());
      }
    });
  }

 private:
  const std::byte* data_;
  DType dtype_;
  MaskedElements selected_;
  std::shared_ptr<IndexedSource> strided_;
};

/// Writes the selected elements of a host array, from a dense array of one dimension.
class MaskedSink final : public Sink {
 public:
  MaskedSink(const MemoryView& array, const MaskedElements& selected)
      : data_(array.data()), size_(size_of(array.dtype())), selected_(selected) {
    if (!array.is_plain(Layout::rows)) {
      strided_ = host_view_sink(array.host_view(), Layout::rows);
    }
  }

  [[nodiscard]] SinkTraits traits() const override { return {.takes_offsets = true}; }
  void begin(const ArrayInfo& /*info*/) override {}

  void write(std::int64_t first, std::span<const std::byte> data) override {
    for_each_host_range(selected_, size_, first, data, [&](std::int64_t element, auto part) {
      if (strided_) {
        strided_->write(element, part);
      } else {
        copy_range(data_ + (static_cast<std::size_t>(element) * size_), part.data(), part.size());
      }
    });
  }

 private:
  std::byte* data_;
  std::size_t size_;
  MaskedElements selected_;
  std::shared_ptr<Sink> strided_;
};

std::shared_ptr<Sink> masked_sink(const MemoryView& array, const MaskedElements& selected) {
  return std::make_shared<MaskedSink>(array, selected);
}

// A range with a pass of its own needs no kernel, and from pinned memory no ring. But each pass
// has to start and end, which takes this many bytes to repay.
constexpr std::size_t bytes_per_straight_pass = 4 * mib;
constexpr std::size_t bytes_per_staged_pass = 128 * mib;

/// Bounds the list that a pass keeps on the device.
constexpr std::size_t max_list_bytes = 2 * mib;

MaskedElements all_selected_by(std::span<const MaskedRun> runs) {
  return {runs.data(), std::ssize(runs) - 1, runs.front().position,
          runs.back().position - runs.front().position};
}

struct ElementRange {
  std::int64_t element;
  std::int64_t position;
  std::int64_t count;
};

/// The runs as contiguous ranges, or none if that takes more than `max_ranges`.
std::vector<ElementRange> few_ranges(std::span<const MaskedRun> runs, std::size_t max_ranges) {
  std::vector<ElementRange> ranges;
  for (std::size_t index = 0; index + 1 < runs.size(); ++index) {
    const MaskedElements run = all_selected_by(runs.subspan(index, 2));
    if (runs[index].mask != full_mask && run.count > count_bits(runs[index].mask)) {
      return {};
    }
    cpu::for_each_contiguous_range(
        run, [&](std::int64_t element, std::int64_t done, std::int64_t count) {
          if (!ranges.empty() && ranges.back().element + ranges.back().count == element) {
            ranges.back().count += count;
          } else {
            ranges.push_back({element, run.position + done, count});
          }
        });
    if (ranges.size() > max_ranges) {
      return {};
    }
  }
  return ranges;
}

/// The twin's elements that a list of runs selects.
class TwinSegments final : public DeviceSegments {
 public:
  TwinSegments(Device& device, DeviceArray& twin, std::span<const MaskedRun> runs)
      : device_(device),
        twin_(static_cast<std::byte*>(twin.data()), twin.bytes()),
        element_size_(size_of(twin.dtype())),
        runs_(runs) {}

  [[nodiscard]] std::size_t list_bytes() const override { return runs_.size_bytes(); }
  void upload_list(std::byte* memory, Stream stream) override {
    device_.copy(memory, runs_.data(), runs_.size_bytes(), Direction::upload, stream);
    runs_on_device_ = reinterpret_cast<const MaskedRun*>(memory);
  }

  void gather(std::size_t offset, std::span<std::byte> dense, Stream stream) override {
    masked_copy(device_, stream, range(offset, dense.size()), element_size_, {.from = true}, twin_,
                dense);
  }
  void scatter(std::size_t offset, std::span<const std::byte> dense, Stream stream) override {
    masked_copy(device_, stream, range(offset, dense.size()), element_size_, {.to = true}, dense,
                twin_);
  }
  /// Fills every selected element from the same places of a pinned array of the twin's size.
  void copy_from(const std::byte* array, Stream stream) {
    MaskedElements all = all_selected_by(runs_);
    all.runs = runs_on_device_;
    masked_copy(device_, stream, all, element_size_, {.from = true, .to = true},
                {array, twin_.size()}, twin_);
  }

 private:
  [[nodiscard]] MaskedElements range(std::size_t offset, std::size_t bytes) const {
    return {runs_on_device_, std::ssize(runs_) - 1,
            runs_.front().position + static_cast<std::int64_t>(offset / element_size_),
            static_cast<std::int64_t>(bytes / element_size_)};
  }

  Device& device_;
  std::span<std::byte> twin_;
  std::size_t element_size_;
  std::span<const MaskedRun> runs_;
  const MaskedRun* runs_on_device_ = nullptr;
};

/// One sync or pull. A few long ranges each get a pass. Otherwise a kernel gathers or scatters
/// them.
class PartialCopy {
 public:
  PartialCopy(Job& job, const MemoryView& host, DeviceArray& twin, std::span<const MaskedRun> runs,
              Place to)
      : job_(job), host_(host), twin_(twin), runs_(runs), to_(to) {}

  void run() {
    const std::vector<ElementRange> ranges = few_ranges(
        runs_, 1 + (bytes_ / (is_straight() ? bytes_per_straight_pass : bytes_per_staged_pass)));
    for (const ElementRange& range : ranges) {
      copy(range);
    }
    const std::size_t list_bytes = std::min(max_list_bytes, job_.device().budget->limit() / 8);
    const std::size_t max_runs = std::max<std::size_t>(list_bytes / sizeof(MaskedRun), 1);
    for (std::size_t done = 0; ranges.empty() && done + 1 < runs_.size(); done += max_runs) {
      copy_gathered(runs_.subspan(done, std::min(max_runs + 1, runs_.size() - done)));
    }
  }

 private:
  [[nodiscard]] bool uploads_dense_array() const {
    return to_ == Place::device && job_.device().is_gpu() && host_.is_plain(Layout::rows);
  }

  [[nodiscard]] bool is_straight() const {
    return uploads_dense_array() && host_.kind() == MemoryKind::pinned;
  }

  [[nodiscard]] ArrayInfo info_of(const MaskedElements& elements) const {
    return {twin_.dtype(), {elements.count}};
  }
  [[nodiscard]] std::byte* address_in(void* array, std::int64_t element) const {
    return static_cast<std::byte*>(array) + byte_count({element}, twin_.dtype());
  }

  void copy(const ElementRange& range) {
    Platform& platform = job_.runtime().platform();
    const MaskedElements selected{runs_.data(), std::ssize(runs_) - 1, range.position, range.count};
    const MemoryView in_twin(
        MutableDeviceView{address_in(twin_.data(), range.element), twin_.dtype(), {selected.count}},
        platform, "twin", location_of(Access::buffer(twin_)).value_or(Location{}));
    if (to_ == Place::host) {
      transfer(JobInput(in_twin), JobOutput(masked_sink(host_, selected), info_of(selected)));
    } else if (uploads_dense_array()) {
      const HostView part{address_in(host_.data(), range.element), host_.dtype(), {selected.count}};
      transfer(JobInput(MemoryView(part, platform, "input")), JobOutput(in_twin));
    } else {
      transfer(JobInput(masked_source(host_, selected)), JobOutput(in_twin));
    }
  }

  void copy_gathered(std::span<const MaskedRun> runs) {
    Device& device = *job_.device().device;
    const MaskedElements selected = all_selected_by(runs);
    TwinSegments in_twin(device, twin_, runs);
    if (to_ == Place::host) {
      transfer(JobInput(in_twin, info_of(selected)),
               JobOutput(masked_sink(host_, selected), info_of(selected)));
    } else if (is_straight() && device.info().reads_pinned) {
      read_pinned(in_twin, byte_count({selected.count}, twin_.dtype()));
    } else {
      transfer(JobInput(masked_source(host_, selected)), JobOutput(in_twin, info_of(selected)));
    }
    if (job_.device().is_gpu()) {
      job_.report().add_pass({.wire_bytes = runs.size_bytes()}, 0);
    }
  }

  void transfer(const JobInput& input, const JobOutput& target) {
    const Matrix matrix = flat_matrix(input.info);
    job_.report().expect_bytes(bytes_);
    run_pass(job_, {.name = to_ == Place::host ? "pull pass" : "sync pass",
                    .input = input,
                    .matrix = matrix,
                    .target = &target,
                    .out_matrix = matrix,
                    .compress = false});
  }

  /// One kernel reads the elements over the link, so there are no chunks for a pass to move.
  void read_pinned(TwinSegments& in_twin, std::size_t bytes) {
    const TraceRange range("sync pass", static_cast<std::int64_t>(bytes));
    DeviceState& gpu = job_.device();
    job_.report().expect_bytes(bytes_);
    job_.tick();
    const MemoryNeed need{&gpu, round_up(in_twin.list_bytes(), device_alignment)};
    const Workspace workspace(job_, {&need, 1});
    const Clock::time_point start = Clock::now();
    Streams::Lease stream(gpu.streams, StreamRole::compute);
    job_.follow_caller(stream);
    in_twin.upload_list(workspace[0].block, stream);
    StreamTimer timer(job_.timing(gpu), Track::compute, stream);
    timer.time("sync pass", bytes, [&] { in_twin.copy_from(host_.data(), stream); });
    wait_until([&] { return gpu.device->is_idle(stream); }, [this] { job_.tick(); });
    stream.settle();
    timer.collect();
    const double seconds = to_seconds(Clock::now() - start);
    job_.report().record_path(Path::pinned);
    job_.report().add_pass({.wire_bytes = bytes,
                            .upload_seconds = seconds,
                            .link_seconds = seconds,
                            .pass_seconds = seconds},
                           bytes);
  }

  Job& job_;
  const MemoryView& host_;
  DeviceArray& twin_;
  std::span<const MaskedRun> runs_;
  Place to_;
  std::size_t bytes_ = byte_count({runs_.back().position}, twin_.dtype());
};

}  // namespace

std::shared_ptr<IndexedSource> masked_source(const MemoryView& array,
                                             const MaskedElements& selected) {
  return std::make_shared<MaskedSource>(array, selected);
}

void run_partial_copy(Job& job, const MemoryView& host, DeviceArray& twin,
                      std::span<const MaskedRun> runs, Place to) {
  PartialCopy(job, host, twin, runs, to).run();
}

}  // namespace gpuferry::detail
