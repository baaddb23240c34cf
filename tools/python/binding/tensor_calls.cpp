// The short path of `gpuferry.torch`, for plain tensors in row order with no options. Python would
// take several times as long over each tensor as a small copy does. A call returns None for
// anything else, a caller's mistake included, before it has changed anything. The general path then
// takes it.

#include <nanobind/stl/pair.h>

#include <algorithm>
#include <array>
#include <vector>

#include "tools/python/binding/call.hpp"
#include "tools/python/binding/checkpoint.hpp"
#include "tools/python/binding/device_array.hpp"
#include "tools/python/binding/module.hpp"
#include "tools/python/binding/task.hpp"
#include "tools/python/binding/tensor_list.hpp"

namespace gpuferry::python {
namespace {

/// What `gpuferry.torch._placement.named_device` returns: the engine's name for the device, and its
/// GPU, which is -1 for the CPU and unset for PyTorch's current one.
using NamedDevice = std::pair<std::string_view, std::optional<int>>;

/// PyTorch rounds a pinned block up to a power of two, and keeps it for good.
constexpr std::size_t max_pinned_bytes = std::size_t{1} << 30U;

/// A call on so few bytes has ended before the GPU's clock would be asked for its report.
constexpr std::size_t max_unreported_bytes = std::size_t{2} << 20U;

/// The GPU of a call whose operands are on `operands_gpu`. Nothing if it names another.
std::optional<int> gpu_for(const NamedDevice& named, int operands_gpu) {
  if (operands_gpu < 0) {
    return named.second ? *named.second : current_torch_gpu();
  }
  return named.second.value_or(operands_gpu) == operands_gpu ? std::optional(operands_gpu)
                                                             : std::nullopt;
}

/// A tensor or a flat tree of them, and the tensors that it is copied to.
class TensorTransfer {
 public:
  TensorTransfer(nb::handle data, nb::handle out)
      : is_tree(TensorList::is_tree(data)), data_(data), out_(out) {}

  /// Returns the call's GPU if the short path takes it. The targets are then there. A download that
  /// `is_queued` needs a GPU.
  std::optional<int> prepare(Place to, const NamedDevice& named, bool is_queued = false) {
    if (!sources.add_all(data_) || !(out_.is_none() ? can_rebuild() : add_outputs())) {
      return std::nullopt;
    }
    const bool is_upload = to == Place::device;
    const std::optional<int> gpu = gpu_for(named, is_upload ? targets.gpu : sources.gpu);
    const int targets_gpu = is_upload ? gpu.value_or(-1) : -1;
    if (!gpu || (is_queued && *gpu < 0) || sources.gpu != (is_upload ? -1 : *gpu) ||
        (!out_.is_none() && targets.gpu != targets_gpu)) {
      return std::nullopt;
    }
    if (out_.is_none()) {
      has_pinned_results = is_queued && sources.bytes() <= max_pinned_bytes;
      targets.add_new_like(sources, {targets_gpu, has_pinned_results, !named.second.has_value()});
    } else {
      mark_overwritten(targets.objects);
    }
    return gpu;
  }

  [[nodiscard]] nb::object result() const {
    if (!out_.is_none()) {
      return nb::borrow(out_);
    }
    if (!TensorList::is_dict(data_)) {
      return is_tree ? data_.type()(targets.objects) : targets.objects[0];
    }
    nb::dict tree;
    std::size_t index = 0;
    for (const auto [key, source] : nb::borrow<nb::dict>(data_)) {
      tree[key] = targets.objects[index++];
    }
    return tree;
  }

  /// `name_of(data, index)` is a Python function, which only an error calls.
  [[nodiscard]] ManyOptions named_by(nb::handle name_of) const {
    return {.name_of = named_in_python(
                [this, name_of](std::size_t index) { return name_of(data_, index); })};
  }

  bool is_tree;
  bool has_pinned_results = false;
  TensorList sources;
  TensorList targets;

 private:
  [[nodiscard]] bool can_rebuild() const {
    return (!TensorList::is_dict(data_) || PyDict_CheckExact(data_.ptr())) &&
           !sources.may_be_tied();
  }

  /// The outputs of a tree may have other types, to which it is converted.
  bool add_outputs() {
    return targets.add_matching(out_, data_) &&
           std::ranges::equal(sources.views, targets.views, [this](auto& source, auto& target) {
             return source.shape == target.shape && (is_tree || source.dtype == target.dtype);
           });
  }

  nb::handle data_;
  nb::handle out_;
};

nb::object transfer_tensors(PyEngine& self, nb::handle data, nb::handle out, std::string_view to,
                            const NamedDevice& named, bool non_blocking, nb::handle name_of) {
  TensorTransfer transfer(data, out);
  const Place place = parse_place(to);
  const std::optional<int> gpu = transfer.prepare(place, named);
  if (!gpu) {
    return nb::none();
  }
  nb::object result = transfer.result();
  Call call(self, torch_options(named.first, *gpu), non_blocking);
  TensorList& sources = transfer.sources;
  TensorList& targets = transfer.targets;
  sources.lend_to(call);
  if (sources.bytes() <= max_unreported_bytes) {
    call.leave_no_report();
  }
  call.run([&](Engine& engine, const CallOptions& how) {
    if (!transfer.is_tree) {
      engine.copy(sources.input(0), targets.output(0), {}, how);
    } else if (place == Place::device) {
      engine.upload_many(sources.all(&TensorList::input), targets.all(&TensorList::output),
                         transfer.named_by(name_of), how);
    } else {
      engine.download_many(sources.all(&TensorList::input), targets.all(&TensorList::output),
                           transfer.named_by(name_of), how);
    }
  });
  return result;
}

/// Returns the task, its result, and whether the GPU does all that is left to do.
nb::object download_tensors_async(PyEngine& self, nb::handle data, nb::handle out,
                                  const NamedDevice& named, nb::handle name_of) {
  TensorTransfer transfer(data, out);
  const std::optional<int> gpu = transfer.prepare(Place::host, named, true);
  if (!gpu) {
    return nb::none();
  }
  const nb::object result = transfer.result();
  Call call(self, torch_options(named.first, *gpu), false);
  call.expect_work_in_flight();
  TensorList& sources = transfer.sources;
  TensorList& targets = transfer.targets;
  targets.lend_to(call);
  PyTask task = call.queue([&](Engine& engine, const CallOptions& how) {
    return transfer.is_tree ? engine.download_many_async(sources.all(&TensorList::input),
                                                         targets.all(&TensorList::output),
                                                         transfer.named_by(name_of), how)
                            : engine.download_async(sources.input(0), targets.output(0), {}, how);
  });
  return nb::make_tuple(std::move(task), result, transfer.has_pinned_results);
}

nb::object transform_tensor(PyEngine& self, const Scaler& scaler, nb::handle data, nb::handle out,
                            bool inverse, const NamedDevice& named, bool non_blocking) {
  TensorList source;
  TensorList target;
  if (!source.add(data) || (!out.is_none() && (!target.add(out) || target.gpu != source.gpu)) ||
      gpu_for(named, source.gpu) != source.gpu) {
    return nb::none();
  }
  if (!out.is_none()) {
    mark_overwritten(target.objects);
  }
  NewTensors made(source.gpu < 0 ? Place::host : Place::device, nb::none());
  Call call(self, torch_options(named.first, source.gpu), non_blocking);
  if (source.bytes() <= max_unreported_bytes) {
    call.leave_no_report();
  }
  call.run([&](Engine& engine, const CallOptions& how) {
    const Output output = out.is_none() ? Output(made.factory(), made.place()) : target.output(0);
    if (inverse) {
      engine.inverse_transform(scaler, source.input(0), output, {}, how);
    } else {
      engine.transform(scaler, source.input(0), output, {}, how);
    }
  });
  return out.is_none() ? made.made()[0] : nb::borrow(out);
}

nb::object copy_tensor_rows(PyEngine& self, nb::handle source, nb::handle out,
                            nb::handle source_rows, nb::handle out_rows, bool non_blocking) {
  const std::array objects{source, out, source_rows, out_rows};
  std::array<TensorList, objects.size()> sides;
  for (std::size_t index = 0; index < objects.size(); ++index) {
    if ((index < 2 || !objects[index].is_none()) && !sides[index].add(objects[index])) {
      return nb::none();
    }
  }
  auto& [from, to, from_list, to_list] = sides;
  mark_overwritten(to.objects);
  Call call(self, torch_options("", std::max(from.gpu, to.gpu)), non_blocking);
  for (const TensorList& side : sides) {
    side.lend_to(call);
  }
  const auto indices = [](TensorList& list) {
    return list.views.empty() ? std::nullopt : std::optional(list.input(0));
  };
  call.run([&](Engine& engine, const CallOptions& how) {
    engine.copy_rows(from.input(0), to.output(0), {indices(from_list), indices(to_list)}, how);
  });
  return nb::borrow(out);
}

/// A copy of an array in row order, which is queued on the current stream of its GPU.
nb::object to_tensor(PyEngine& self, const PyDeviceArray& array) {
  const int gpu = array->ordinal();
  HostView form{.dtype = array->dtype(), .shape = array->shape()};
  nb::object tensor = new_tensor(torch_dtype(form.dtype), form, {gpu});
  const Output output = gpu < 0 ? Output(recast<MutableHostView>(std::move(form)))
                                : Output(recast<MutableDeviceView>(std::move(form)));
  Call call(self, torch_options("cpu", gpu), true);
  call.leave_no_report();
  call.run([&](Engine& engine, const CallOptions& how) { engine.copy(*array, output, {}, how); });
  return tensor;
}

nb::object load_tensors(PyEngine& self, const nb::list& paths, nb::handle out,
                        const Selection& selection, bool strict, const NamedDevice& named) {
  TensorList targets;
  if (!TensorList::is_dict(out) || !targets.add_all(out) ||
      gpu_for(named, targets.gpu) != targets.gpu) {
    return nb::none();
  }
  std::vector<NamedOutput> outputs;
  outputs.reserve(targets.views.size());
  for (const nb::handle key : out) {
    std::string name;
    if (!PyUnicode_CheckExact(key.ptr()) || !nb::try_cast(key, name)) {
      return nb::none();
    }
    outputs.push_back({std::move(name), targets.output(outputs.size())});
  }
  const Paths files = paths_of(paths);
  const LoadOptions options = load_options(selection, strict);
  mark_overwritten(targets.objects);
  Call(self, torch_options(named.first, targets.gpu), false)
      .run([&](Engine& engine, const CallOptions& how) {
        engine.load(files, outputs, options, how);
      });
  return nb::borrow(out);
}

}  // namespace

void bind_tensor_calls(nb::module_& module, nb::class_<PyEngine>& engine) {
  using namespace nb::literals;
  module.attr("max_pinned_bytes") = max_pinned_bytes;
  module.def(
      "is_plain_tensor", [](nb::handle data) { return read_plain_tensor(data).has_value(); },
      "data"_a.none());
  nb::class_<NewTensors>(module, "NewTensors", nb::is_final())
      .def(
          "__init__",
          [](NewTensors* self, std::string_view to, nb::object like) {
            new (self) NewTensors(parse_place(to), std::move(like));
          },
          "to"_a, "like"_a.none())
      .def_prop_ro("made", &NewTensors::made);
  engine
      .def("transfer_tensors", transfer_tensors, "data"_a.none(), "out"_a.none(), "to"_a,
           "device"_a, "non_blocking"_a, "name_of"_a)
      .def("download_tensors_async", download_tensors_async, "data"_a.none(), "out"_a.none(),
           "device"_a, "name_of"_a)
      .def("transform_tensor", transform_tensor, "scaler"_a, "data"_a.none(), "out"_a.none(),
           "inverse"_a, "device"_a, "non_blocking"_a)
      .def("copy_tensor_rows", copy_tensor_rows, "source"_a.none(), "out"_a.none(),
           "source_rows"_a.none(), "out_rows"_a.none(), "non_blocking"_a)
      .def("to_tensor", to_tensor, "array"_a)
      .def("load_tensors", load_tensors, "paths"_a, "out"_a, "selection"_a, "strict"_a, "device"_a);
}

}  // namespace gpuferry::python
