#include "engine/ops/transfer/upload_many.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <unordered_map>
#include <utility>

#include "engine/exec/access.hpp"
#include "engine/exec/call.hpp"
#include "engine/exec/job_output.hpp"
#include "engine/exec/split_result.hpp"
#include "engine/ops/transfer/many_arrays.hpp"
#include "engine/ops/transfer/transfer.hpp"
#include "engine/pipeline/tuning.hpp"
#include "gpuferry/error.hpp"
#include "kernels/copy_segments/kernel.hpp"

namespace gpuferry::detail {
namespace {

/// Arrays that cross in one pass, which converts all from one type to another.
struct Bundle {
  /// The arrays are padded so that each is aligned once it is converted.
  Bundle(DType from_type, DType to_type)
      : from(from_type),
        to(to_type),
        stored(from, device_alignment / size_of(to) * size_of(from)) {}

  [[nodiscard]] const SegmentList& results() const {
    return from == to ? stored.list() : converted;
  }

  DType from;
  DType to;
  HostSegments stored;
  SegmentList converted{device_alignment};
  std::vector<std::size_t> members;  ///< The items' indices.
  bool may_be_pinned = false;
  bool has_long_view = false;
};

class Uploader {
 public:
  Uploader(JobSeries& series, const ManyUpload& upload)
      : series_(series),
        runtime_(*series.runtime()),
        upload_(upload),
        items_(upload.items),
        results_(upload.outputs ? 0 : items_.size()) {}

  std::vector<DeviceArray> run() {
    const std::vector<bool> is_replaced = locate_outputs();
    const DeviceRequest wanted{.affinity = Affinity::gpu_if_usable, .data_gpu = out_gpu_};
    device_ =
        upload_.is_on_cpu ? &runtime_.cpu() : &choose_device(runtime_, series_.call(), wanted);
    require_outputs_on_device();
    if (!device_->is_gpu() || std::ranges::any_of(items_, &UploadItem::resident)) {
      require_inputs_intact(outputs_, std::bind_front(&Uploader::memory_of, this), upload_.options);
    }
    for (std::size_t index = 0; index < items_.size(); ++index) {
      if (outputs_.empty() || !is_replaced[index]) {
        choose_way(index);
      }
    }
    if (items_.empty()) {  // The report still names a device.
      bundles_.emplace_back(HostSegments::words, HostSegments::words);
    }

    const WriteAnnouncer announcer(runtime_, outputs_);
    queue_copies();
    for (Bundle& bundle : bundles_) {
      const bool only_copies = !device_->is_gpu() && bundle.from == bundle.to;
      only_copies ? copy_bundle(bundle) : upload_bundle(bundle);
    }
    for (const std::size_t index : apart_) {
      upload_alone(index, input_of(index));
    }
    for (const auto& [index, first] : repeats_) {
      upload_alone(index, outputs_.empty() ? Input(results_[first]) : Input(written_view(first)));
    }
    return std::move(results_);
  }

 private:
  [[nodiscard]] ArrayInfo form_of(std::size_t index) const {
    const UploadItem& item = items_[index];
    if (item.view != nullptr) {
      return {item.view->dtype, item.view->shape};
    }
    return item.source ? item.source->info() : array_form(*item.resident);
  }
  [[nodiscard]] Input input_of(std::size_t index) const {
    const UploadItem& item = items_[index];
    if (item.view != nullptr) {
      return *item.view;
    }
    return item.source ? Input(item.source) : *item.resident;
  }
  /// Nothing for a source. Throws for an array on another GPU.
  [[nodiscard]] std::optional<MemoryView> memory_of(std::size_t index) const {
    const UploadItem& item = items_[index];
    if (item.source) {
      return std::nullopt;
    }
    if (item.view != nullptr) {  // Whether it is pinned does not matter here.
      return MemoryView(*item.view, runtime_.platform(), "input", Location());
    }
    const JobInput located(*item.resident, runtime_.platform());
    if (const DeviceInfo& device = device_->device->info();
        located.gpu().value_or(device.ordinal) != device.ordinal) {
      throw Error(
          ErrorKind::argument,
          fmt::format("{} is on another GPU than its output, which is on {}. Download it first.",
                      name_in(upload_.options, index), device.name));
    }
    return located.memory;
  }
  [[nodiscard]] const MemoryView& output(std::size_t index) const {
    return outputs_[index].out_memory.value();
  }
  [[nodiscard]] DeviceView written_view(std::size_t index) const {
    return output(index).device_view(Layout::rows);
  }
  [[nodiscard]] DType result_dtype(std::size_t index) const {
    return outputs_.empty() ? items_[index].to : output(index).dtype();
  }
  [[nodiscard]] bool does_not_wait() const {
    return series_.call().non_blocking && device_->is_gpu() && !has_managed_output_;
  }

  std::vector<bool> locate_outputs() {
    if (!upload_.outputs) {
      return {};
    }
    require_one_each(items_.size(), upload_.outputs->size());
    outputs_.reserve(items_.size());
    for (const Output& given : *upload_.outputs) {
      if (upload_.located.empty()) {
        name_errors(upload_.options, outputs_.size(),
                    [&] { outputs_.emplace_back(runtime_, nullptr, &given); });
      } else {
        outputs_.push_back(std::move(upload_.located[outputs_.size()]));
      }
      const Operands& located = outputs_.back();
      out_gpu_ = out_gpu_ || !located.out_memory ? out_gpu_ : located.out_memory->gpu();
      has_managed_output_ = has_managed_output_ || located.has_managed_output;
    }
    return check_outputs(outputs_, std::bind_front(&Uploader::form_of, this), upload_.options);
  }

  void require_outputs_on_device() const {
    const DeviceInfo& device = device_->device->info();
    std::vector<std::string> culprits;
    for (std::size_t index = 0; index < outputs_.size(); ++index) {
      if (output(index).span().bytes != 0 && output(index).gpu().value_or(-1) != device.ordinal) {
        culprits.push_back(name_in(upload_.options, index));
      }
    }
    throw_if_any(culprits, fmt::format("some outputs are not on {}", device.name),
                 "Make a call for each device.");
  }

  void choose_way(std::size_t index) {
    const UploadItem& item = items_[index];
    // On the CPU device an output may be any host view, which kernels cannot write.
    const bool is_odd =
        !outputs_.empty() && !device_->is_gpu() && !output(index).is_plain(Layout::rows);
    if (item.view != nullptr) {
      const std::size_t bytes = byte_count(item.view->shape, item.view->dtype);
      series_.expect_bytes(bytes);
      return is_odd ? apart_.push_back(index) : choose_way_of_view(index, bytes);
    }
    const ArrayInfo info = form_of(index);
    series_.expect_bytes(byte_count(info.shape, info.dtype));
    const auto indexed = std::dynamic_pointer_cast<IndexedSource>(item.source);
    if (is_odd || !indexed || (info.layout != Layout::rows && !has_one_order(info.shape))) {
      apart_.push_back(index);
    } else {
      add_to_bundle(index, info.dtype, indexed);
    }
  }

  void choose_way_of_view(std::size_t index, std::size_t bytes) {
    const HostView& view = *items_[index].view;
    const bool is_large = device_->is_gpu() && bytes >= large_array;
    if (is_large && repeats_earlier(index)) {
      return;
    }
    if (!is_large && !does_not_wait()) {
      add_to_bundle(index, view.dtype, view).may_be_pinned = true;
      return;
    }
    // The claim comes first, so that memory which is found to be pinned stays so.
    PinRegistry::Claim claim = runtime_.process().pins().use(span_of(view, "input"));
    const MemoryView memory(view, runtime_.platform(), "input");
    if (memory.kind() == MemoryKind::pageable) {
      add_to_bundle(index, view.dtype, view).has_long_view |= is_large;
    } else if (can_copy_directly(memory, index)) {
      direct_.push_back(index);
      claims_->push_back(std::move(claim));
    } else {
      apart_.push_back(index);
    }
  }

  [[nodiscard]] bool can_copy_directly(const MemoryView& memory, std::size_t index) const {
    return memory.can_be_mapped() && device_->device->info().reads_pinned &&
           memory.is_plain(Layout::rows) && memory.dtype() == result_dtype(index) &&
           (outputs_.empty() || output(index).is_plain(Layout::rows));
  }

  /// A tied array crosses once, and is then copied on the GPU.
  bool repeats_earlier(std::size_t index) {
    const HostView& view = *items_[index].view;
    const auto [found, is_new] = first_at_.try_emplace(view.data, index);
    const HostView& first = *items_[found->second].view;
    if (is_new || view.dtype != first.dtype || view.shape != first.shape ||
        view.strides != first.strides || view.byte_swapped != first.byte_swapped ||
        result_dtype(index) != result_dtype(found->second)) {
      return false;
    }
    repeats_.emplace_back(index, found->second);
    return true;
  }

  template <class Elements>
  Bundle& add_to_bundle(std::size_t index, DType from, const Elements& elements) {
    DType to = result_dtype(index);
    if (from == to) {
      from = to = HostSegments::words;
    }
    const auto found = std::ranges::find_if(
        bundles_, [&](const Bundle& bundle) { return bundle.from == from && bundle.to == to; });
    Bundle& bundle = found != bundles_.end() ? *found : bundles_.emplace_back(from, to);
    if (bundles_.size() == 1 && bundle.members.empty()) {  // Mostly it gets all the items.
      bundle.stored.reserve(items_.size());
      bundle.members.reserve(items_.size());
    }
    bundle.stored.add(elements);
    if (from != to) {
      bundle.converted.add(bundle.stored.list()[bundle.members.size()].bytes * size_of(to) /
                           size_of(from));
    }
    bundle.members.push_back(index);
    return bundle;
  }

  [[nodiscard]] JobRequest request() const {
    JobRequest request =
        upload_.is_on_cpu ? series_.request_on_cpu() : series_.request(Place::device);
    request.memory.input_gpu = out_gpu_;
    request.queueing = does_not_wait() ? Queueing::non_blocking : Queueing::none;
    if (upload_.consumers != nullptr) {
      request.memory.earlier = *upload_.consumers;
      request.in_capture = InCapture::goes_on;
    }
    return request;
  }

  void describe_outputs(std::span<const std::size_t> indices, CallerMemory& memory) const {
    for (const std::size_t index : outputs_.empty() ? indices.first(0) : indices) {
      outputs_[index].describe(memory, runtime_.platform());
    }
  }

  void describe(const Bundle& bundle, CallerMemory& memory) const {
    describe_outputs(bundle.members, memory);
    if (bundle.may_be_pinned) {
      memory.has_pinned_part = [this, &bundle] {
        return std::ranges::any_of(bundle.members, [this](std::size_t index) {
          const HostView* view = items_[index].view;
          return view != nullptr &&
                 runtime_.platform().locate(span_of(*view, "input")).kind != MemoryKind::pageable;
        });
      };
    }
  }

  /// Calls `fill` with the bundle's outputs, which it allocates unless they are the caller's.
  void fill_results(Job& job, const Bundle& bundle,
                    const std::function<void(ResultSegments&)>& fill) {
    if (!outputs_.empty()) {
      std::vector<const MemoryView*> arrays;
      arrays.reserve(bundle.members.size());
      for (const std::size_t index : bundle.members) {
        arrays.push_back(&output(index));
      }
      ArraySegments segments(*job.device().device, bundle.results(), std::move(arrays));
      fill(segments);
      return;
    }
    const auto make_array = [&](std::size_t member, const auto& buffer, std::byte* data) {
      const std::size_t index = bundle.members[member];
      const UploadItem& item = items_[index];
      results_[index] = Access::make<DeviceArray>(
          buffer, data, item.to, item.view != nullptr ? item.view->shape : form_of(index).shape,
          Layout::rows);
    };
    SplitResult split(job, bundle.results(), make_array);
    fill(split);
    split.finish();
  }

  /// One job with no pass, for the direct copies and a small bundle.
  void queue_copies() {
    const auto small = std::ranges::find_if(bundles_, [this](const Bundle& bundle) {
      const std::size_t bytes = bundle.stored.list().bytes();
      return device_->is_gpu() && bundle.from == bundle.to && bytes != 0 &&
             bytes <= tuning.staged_call;
    });
    if (direct_.empty() && small == bundles_.end()) {
      return;
    }
    JobRequest wanted = request();
    wanted.memory.reads_pinned = !direct_.empty();
    describe_outputs(direct_, wanted.memory);
    if (small != bundles_.end()) {
      describe(*small, wanted.memory);
    }
    Job job(series_.runtime(), wanted);
    job.tick();
    std::size_t bytes = queue_direct_copies(job);
    if (small != bundles_.end() && try_staging(job, *small)) {
      bytes += small->stored.list().bytes();
      bundles_.erase(small);
    }
    job.settle();
    job.report().add_pass({.wire_bytes = bytes}, bytes);
    series_.finish(job);
  }

  std::size_t queue_direct_copies(Job& job) {
    std::vector<SegmentCopy> copies;
    std::size_t total = 0;
    for (const std::size_t index : direct_) {
      const HostView& view = *items_[index].view;
      if (outputs_.empty()) {
        results_[index] =
            make_device_array(runtime_, job.device(), {view.dtype, view.shape}, job.stream());
        job.pending().writes(Access::buffer(results_[index]));
      }
      void* to = outputs_.empty() ? results_[index].data() : output(index).data();
      copies.push_back({static_cast<std::byte*>(to), static_cast<const std::byte*>(view.data),
                        byte_count(view.shape, view.dtype)});
      total += copies.back().bytes;
    }
    if (!copies.empty()) {
      job.pending().keep(std::move(claims_));
      copy_segments(*job.device().device, job.pending().stream(StreamRole::upload), copies,
                    Direction::upload);
      job.report().record_path(Path::pinned);
    }
    return total;
  }

  bool try_staging(Job& job, const Bundle& bundle) {
    const std::size_t bytes = bundle.stored.list().bytes();
    const std::shared_ptr<HostBlock> block = job.pending().stage(bytes);
    if (!block) {
      return false;
    }
    if (bundle.may_be_pinned) {
      job.await_caller();
    }
    const std::span staged(block->data(), bytes);
    job.device().device->declare({staged.data(), bytes}, HostAccess::write);
    bundle.stored.read(0, staged);
    fill_results(job, bundle, [&](ResultSegments& results) {
      if (std::shared_ptr<DeviceBuffer> allocation = results.only_block()) {
        job.pending().writes(std::move(allocation));
      }
      results.scatter(0, staged, job.pending().stream(StreamRole::upload));
    });
    job.report().record_path(Path::staged);
    return true;
  }

  /// On the CPU device the workers write the results themselves. A pass would copy them twice.
  void copy_bundle(const Bundle& bundle) {
    JobRequest wanted = request();
    describe(bundle, wanted.memory);
    Job job(series_.runtime(), wanted);
    job.await_caller();
    job.tick();
    fill_results(job, bundle, [](ResultSegments& /*results*/) {});
    const SegmentList& list = bundle.stored.list();
    const auto copy = [&](const SegmentList::Overlap& part) {
      const std::size_t index = bundle.members[part.index];
      void* to = outputs_.empty() ? results_[index].data() : output(index).data();
      const std::size_t first = (list[part.index].start + part.in_segment) / size_of(bundle.from);
      bundle.stored.read(static_cast<std::int64_t>(first),
                         {static_cast<std::byte*>(to) + part.in_segment, part.bytes});
    };
    job.report().add_source_time(for_each_part(job, list, copy));
    job.report().add_pass({}, list.bytes());
    series_.finish(job);
  }

  void upload_bundle(Bundle& bundle) {
    const Input input(bundle.stored);
    JobRequest wanted = request();
    wanted.input = &input;
    describe(bundle, wanted.memory);
    try {
      Job job(series_.runtime(), wanted);
      job.await_caller();
      std::optional<TunedLoop> loop;
      if (bundle.has_long_view) {
        loop.emplace(runtime_.loops(),
                     TransferKind{.work = job.name(), .fills = true, .bytes = job.input().bytes()});
        bundle.stored.copy_by(job.input().fill_loop.emplace(*loop));
      }
      fill_results(job, bundle, [&](ResultSegments& results) {
        std::ignore = run_transfer(job, {.dtype = bundle.to, .compress = false}, &results);
      });
      if (loop) {
        loop->finish();
      }
      series_.finish(job);
    } catch (const Error& error) {
      if (bundle.from != bundle.to && error.kind() == ErrorKind::data) {
        find_bad_value(bundle);
      }
      throw;
    }
  }

  /// A value that does not fit is found again, to name its array and its place there.
  void find_bad_value(const Bundle& bundle) const {
    for (const std::size_t index : bundle.members) {
      const Input input = input_of(index);
      JobRequest wanted = request();
      wanted.input = &input;
      wanted.queueing = Queueing::none;
      with_name(index, [&] {
        Job job(series_.runtime(), wanted);
        std::ignore = run_job(TransferCall{wanted.name, {.dtype = bundle.to}, Place::device}, job);
      });
    }
  }

  void upload_alone(std::size_t index, const Input& input) {
    series_.tick();
    JobRequest wanted = request();
    wanted.input = &input;
    wanted.output = outputs_.empty() ? nullptr : &(*upload_.outputs)[index];
    Job job(series_.runtime(), wanted);
    with_name(index, [&] {
      Array result =
          run_job(TransferCall{wanted.name, {.dtype = result_dtype(index)}, Place::device}, job);
      if (outputs_.empty()) {
        results_[index] = std::move(result).device();
      }
    });
    series_.finish(job);
  }

  /// A source names itself.
  void with_name(std::size_t index, const std::function<void()>& code) const {
    return items_[index].source ? code() : name_errors(upload_.options, index, code);
  }

  JobSeries& series_;
  Runtime& runtime_;
  const ManyUpload& upload_;
  std::span<const UploadItem> items_;
  std::vector<DeviceArray> results_;
  std::vector<Operands> outputs_;  ///< Empty where the results are returned.
  std::optional<int> out_gpu_;
  bool has_managed_output_ = false;
  DeviceState* device_ = nullptr;

  std::list<Bundle> bundles_;
  std::vector<std::size_t> direct_;
  std::shared_ptr<std::vector<PinRegistry::Claim>> claims_ =
      std::make_shared<std::vector<PinRegistry::Claim>>();
  std::vector<std::size_t> apart_;
  std::vector<std::pair<std::size_t, std::size_t>> repeats_;  ///< An item, and its first use.
  std::unordered_map<const void*, std::size_t> first_at_;
};

}  // namespace

std::vector<DeviceArray> upload_items(JobSeries& series, const ManyUpload& upload) {
  return Uploader(series, upload).run();
}

std::vector<DeviceArray> run_upload_many(const std::shared_ptr<Runtime>& runtime,
                                         std::span<const HostView> inputs, ManyUpload upload,
                                         const CallOptions& call) {
  std::vector<UploadItem> items;
  items.reserve(inputs.size());
  for (const HostView& view : inputs) {
    items.push_back({.view = &view, .to = dtype_in_tree(view.dtype, upload.options.dtype)});
  }
  upload.items = items;
  JobSeries series(runtime, "upload_many", call);
  std::vector<DeviceArray> arrays = upload_items(series, upload);
  series.publish();
  return arrays;
}

void run_upload_many(const std::shared_ptr<Runtime>& runtime, std::span<const Input> inputs,
                     std::span<const Output> outputs, const ManyOptions& options,
                     const CallOptions& call) {
  std::vector<UploadItem> items;
  items.reserve(inputs.size());
  for (const Input& input : inputs) {
    const auto* view = std::get_if<HostView>(&Access::data(input));
    if (view == nullptr) {
      name_errors(options, items.size(), [&] { std::ignore = array_form(input); });
    }
    items.push_back({.view = view, .resident = view == nullptr ? &input : nullptr});
  }
  JobSeries series(runtime, "upload_many", call);
  std::ignore = upload_items(series, {.items = items, .outputs = outputs, .options = options});
  series.publish();
}

}  // namespace gpuferry::detail
