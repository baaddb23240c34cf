#include "engine/ops/checkpoint/load.hpp"

#include <fmt/format.h>

#include <map>
#include <set>
#include <utility>

#include "engine/exec/prepare_input.hpp"
#include "engine/io/array/file_source.hpp"
#include "engine/ops/checkpoint/name_match.hpp"
#include "engine/ops/checkpoint/selection.hpp"
#include "engine/ops/transfer/many_arrays.hpp"
#include "engine/ops/transfer/transfer.hpp"
#include "engine/ops/transfer/upload_many.hpp"

namespace gpuferry::detail {
namespace {

CallOptions blocking(CallOptions call) {
  call.non_blocking = false;
  return call;
}

class FileLoader {
 public:
  FileLoader(const std::shared_ptr<Runtime>& runtime, const Paths& paths,
             const LoadOptions& options, const CallOptions& call)
      : options_(options),
        call_(blocking(call)),
        series_(runtime, "load", call_),
        contents_(read_contents(paths, options.open)) {}

  std::vector<NamedArray> load() {
    std::vector<NamedArray> results;
    if (is_one_array()) {
      results.push_back({std::nullopt, load_one_array(nullptr).device()});
      return results;
    }
    const std::vector<SelectedArray> arrays = select_arrays(contents_.files, members(), options_);
    const std::vector<UploadItem> items = untied_items(arrays);
    std::vector<DeviceArray> uploaded = upload_items(series_, {.items = items, .options = {}});
    results.reserve(arrays.size());
    auto next = uploaded.begin();
    for (const SelectedArray& array : arrays) {
      results.push_back({array.stored.member->name, array.tied_to
                                                        ? results[*array.tied_to].array.share()
                                                        : std::move(*next++)});
    }
    finish(contents_.opened.notes);
    return results;
  }

  std::vector<NamedAllocation> load(const OutputFactory& allocate) {
    if (is_one_array()) {
      const Output output(allocate);
      std::ignore = load_one_array(&output);
      return {{}};
    }
    const std::vector<SelectedArray> arrays = select_arrays(contents_.files, members(), options_);
    const DeviceRequest wanted{.affinity = Affinity::gpu_if_usable};
    const int gpu = choose_device(*series_.runtime(), call_, wanted).device->info().ordinal;
    std::vector<NamedAllocation> results;
    std::vector<Output> outputs;
    std::vector<std::string_view> names;
    for (const SelectedArray& array : arrays) {
      const std::string& name = array.stored.member->name;
      results.push_back({name, array.tied_to ? results[*array.tied_to].index : outputs.size()});
      if (!array.tied_to) {
        outputs.emplace_back(allocate({array.dtype, array.shape}, gpu));
        names.emplace_back(name);
      }
    }
    const std::vector<UploadItem> items = untied_items(arrays);
    const ManyOptions named{.name_of = [&](std::size_t item) { return in_quotes(names[item]); }};
    std::ignore = upload_items(series_, {.items = items, .outputs = outputs, .options = named});
    finish(contents_.opened.notes);
    return results;
  }

  void load_into(std::span<const NamedOutput> outputs) {
    if (options_.dtype) {
      throw Error(ErrorKind::argument, "each output keeps its own type. Leave dtype out.");
    }
    const ManyOptions names{
        .name_of = [outputs](std::size_t index) { return in_quotes(outputs[index].name); }};
    std::vector<Operands> located;
    located.reserve(outputs.size());
    for (const NamedOutput& output : outputs) {
      name_errors(names, located.size(),
                  [&] { located.emplace_back(*series_.runtime(), nullptr, &output.array); });
    }
    NameMatch match = match_names(members(), outputs, located);
    match.require_enough(name_of_all(contents_.files), options_.strict);
    const std::vector<SelectedArray> arrays =
        select_arrays(contents_.files, match.members, options_);

    std::vector<Operands> matched;
    matched.reserve(match.outputs.size());
    std::map<std::optional<int>, std::vector<std::size_t>> by_gpu;
    for (const std::size_t output : match.outputs) {
      by_gpu[located[output].out_memory.value().gpu()].push_back(matched.size());
      matched.push_back(std::move(located[output]));
    }
    const auto name_of = [&](std::size_t array) { return names.name_of(match.outputs[array]); };
    if (by_gpu.size() > 1) {  // Each upload checks only its own outputs before it writes.
      const auto form_of = [&](std::size_t array) {
        return ArrayInfo{arrays[array].whole->info().dtype, arrays[array].shape};
      };
      std::ignore = check_outputs(matched, form_of, {.name_of = name_of});
    }

    for (const auto& [gpu, indices] : by_gpu) {
      std::vector<UploadItem> items;
      std::vector<Output> targets;
      std::vector<Operands> theirs;
      items.reserve(indices.size());
      targets.reserve(indices.size());
      theirs.reserve(indices.size());
      for (const std::size_t array : indices) {
        items.push_back(item_of(arrays[array]));
        targets.push_back(outputs[match.outputs[array]].array);
        theirs.push_back(std::move(matched[array]));
      }
      const ManyOptions named{.name_of = [&](std::size_t item) { return name_of(indices[item]); }};
      std::ignore = upload_items(series_, {.items = items,
                                           .outputs = targets,
                                           .located = theirs,
                                           .options = named,
                                           .is_on_cpu = !gpu});
    }
    finish(contents_.opened.notes);
    if (call_.report != nullptr) {
      call_.report->missing = std::move(match.missing);
      call_.report->unexpected = std::move(match.unexpected);
    }
  }

 private:
  [[nodiscard]] bool is_one_array() const {
    return !has_named_arrays(contents_, options_) && options_.slices.empty();
  }

  [[nodiscard]] std::vector<NamedMember> members() const {
    if (!has_named_arrays(contents_, options_)) {
      throw Error(ErrorKind::argument,
                  fmt::format("{} is one array or table, and slices and outputs go by the names of "
                              "an npz or safetensors file. Load it whole.",
                              name_of_all(contents_.files)));
    }
    return named_members(contents_.files, options_.columns);
  }

  Array load_one_array(const Output* output) {
    const std::shared_ptr<Source> source = join_contents(std::move(contents_), options_.open.array);
    watch(*source);
    const Input input(source);
    JobRequest request = series_.request(Place::device);
    request.input = &input;
    request.output = output;
    Job job(series_.runtime(), request);
    Array array = run_transfer(job, {.dtype = options_.dtype, .columns = options_.columns});
    series_.finish(job);
    finish({});
    return array;
  }

  std::vector<UploadItem> untied_items(std::span<const SelectedArray> arrays) {
    std::vector<UploadItem> items;
    for (const SelectedArray& array : arrays) {
      if (!array.tied_to) {
        items.push_back(item_of(array));
      }
    }
    return items;
  }

  UploadItem item_of(const SelectedArray& array) {
    watch(*array.whole);
    if (!array.part) {
      return {.source = array.whole, .to = array.dtype};
    }
    if (array.stored.file->is_shard) {
      return {.source = sliced_source(JobInput(array.whole).indexed, *array.part),
              .to = array.dtype};
    }
    // An npz array may be compressed, and its checksum covers all of it.
    const Input input(array.whole);
    JobRequest request = series_.request_on_cpu();
    request.input = &input;
    Job job(series_.runtime(), request);
    spill_input(job);
    return {.source = sliced_source(job.input().indexed, *array.part), .to = array.dtype};
  }

  /// No result is used before the call ends, so one check for changes serves all reads of a file.
  void watch(Source& source) {
    if (auto* file = dynamic_cast<FileSource*>(&source)) {
      watched_.insert(file->defer_checks());
    }
  }

  void finish(const std::vector<Message>& notes) {
    for (const auto& file : watched_) {
      file->require_unchanged(file->size());
    }
    series_.publish(notes);
  }

  const LoadOptions& options_;
  CallOptions call_;
  JobSeries series_;
  Contents contents_;
  std::set<std::shared_ptr<const InputFile>> watched_;
};

}  // namespace

std::vector<NamedArray> run_load(const std::shared_ptr<Runtime>& runtime, const Paths& paths,
                                 const LoadOptions& options, const CallOptions& call) {
  return FileLoader(runtime, paths, options, call).load();
}

std::vector<NamedAllocation> run_load(const std::shared_ptr<Runtime>& runtime, const Paths& paths,
                                      const OutputFactory& allocate, const LoadOptions& options,
                                      const CallOptions& call) {
  return FileLoader(runtime, paths, options, call).load(allocate);
}

void run_load_into(const std::shared_ptr<Runtime>& runtime, const Paths& paths,
                   std::span<const NamedOutput> outputs, const LoadOptions& options,
                   const CallOptions& call) {
  FileLoader(runtime, paths, options, call).load_into(outputs);
}

}  // namespace gpuferry::detail
