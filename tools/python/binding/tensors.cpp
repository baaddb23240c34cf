#include "tools/python/binding/tensors.hpp"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include "engine/core/dtype_traits.hpp"
#include "tools/python/binding/gil.hpp"

namespace gpuferry::python {
namespace {

using namespace nb::literals;

/// Looked up once, since a small call has only microseconds. None of it is ever released.
struct Torch {
  nb::handle module;
  nb::handle tensor;
  nb::handle parameter;
  nb::handle is_neg;
  nb::handle is_conj;
  nb::handle data_ptr;
  nb::handle current_gpu;  ///< Null in a build for the CPU.

  /// What PyTorch's compiled models allocate with, which skips its argument parser and
  /// dispatcher. Each may be null.
  nb::handle empty_on_cpu;
  nb::handle empty_pinned;
  nb::handle empty_on_gpu;

  nb::handle increment_version;
  std::array<nb::handle, std::size(detail::dtype_table)> dtypes{};
};

nb::handle find(nb::handle object, std::initializer_list<const char*> path) {
  for (const char* name : path) {
    object = object ? nb::getattr(object, name, nb::handle()).release() : object;
  }
  return object;
}

/// Null until the program has imported all of PyTorch.
Torch* imported_torch() {
  static constinit Torch* known = nullptr;
  if (known != nullptr) {
    return known;
  }
  const nb::handle torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  if (const nb::handle parameter = find(torch, {"nn", "Parameter"})) {
    const nb::handle tensor = find(torch, {"Tensor"});
    const nb::handle guards = find(torch, {"_C", "_dynamo", "guards"});
    known = new Torch{.module = torch.inc_ref(),
                      .tensor = tensor,
                      .parameter = parameter,
                      .is_neg = find(tensor, {"is_neg"}),
                      .is_conj = find(tensor, {"is_conj"}),
                      .data_ptr = find(tensor, {"data_ptr"}),
                      .current_gpu = find(torch, {"_C", "_cuda_getDevice"}),
                      .empty_on_cpu = find(guards, {"_empty_strided_cpu"}),
                      .empty_pinned = find(guards, {"_empty_strided_cpu_pinned"}),
                      .empty_on_gpu = find(guards, {"_empty_strided_cuda"}),
                      .increment_version = find(torch, {"_C", "_increment_version"})};
  }
  return known;
}

Torch& pytorch() {
  Torch* torch = imported_torch();
  return torch != nullptr ? *torch : throw nb::import_error("this call needs PyTorch.");
}

nb::object device_of(int gpu) { return gpu < 0 ? nb::object(nb::str("cpu")) : nb::int_(gpu); }

const void* address_of(nb::handle tensor) {
  return reinterpret_cast<const void*>(nb::cast<std::uintptr_t>(pytorch().data_ptr(tensor)));
}

nb::object new_tuple(std::size_t size) {
  PyObject* tuple = PyTuple_New(static_cast<Py_ssize_t>(size));
  return tuple != nullptr ? nb::steal(tuple) : throw nb::python_error();
}

}  // namespace

std::optional<ImportedTensor> read_plain_tensor(nb::handle object) {
  const Torch* torch = imported_torch();
  const nb::handle type = object.type();
  if (torch == nullptr || !(type.is(torch->tensor) || type.is(torch->parameter))) {
    return std::nullopt;
  }
  std::optional<ImportedTensor> tensor = try_exchange_api(object);
  if (!tensor || torch->is_neg(object).is(Py_True) ||
      (tensor->view.dtype == DType::complex64 && torch->is_conj(object).is(Py_True))) {
    return std::nullopt;
  }
  return tensor;
}

nb::handle torch_dtype(DType dtype) {
  dtype = detail::shared_dtype(dtype);
  nb::handle& known = pytorch().dtypes.at(static_cast<std::size_t>(dtype));
  if (!known) {
    known = nb::getattr(pytorch().module, nb::cast(name_of(dtype))).release();
  }
  return known;
}

nb::object new_tensor(nb::handle dtype, HostView& form, const TensorPlace& place) {
  const nb::object shape = new_tuple(form.shape.size());
  const nb::object strides = new_tuple(form.shape.size());
  std::int64_t dense = 1;
  for (Py_ssize_t axis = std::ssize(form.shape) - 1; axis >= 0; --axis) {
    const auto index = static_cast<std::size_t>(axis);
    const std::int64_t stride =
        form.strides.empty() ? dense
                             : form.strides[index] / static_cast<std::int64_t>(size_of(form.dtype));
    PyTuple_SetItem(shape.ptr(), axis, nb::int_(form.shape[index]).release().ptr());
    PyTuple_SetItem(strides.ptr(), axis, nb::int_(stride).release().ptr());
    dense *= std::max<std::int64_t>(form.shape[index], 1);
  }
  const Torch& torch = pytorch();
  nb::handle quick = place.is_pinned ? torch.empty_pinned : torch.empty_on_cpu;
  if (place.gpu >= 0) {
    quick = place.is_current_gpu || place.gpu == current_torch_gpu() ? torch.empty_on_gpu
                                                                     : nb::handle();
  }
  nb::object tensor = quick ? quick(shape, strides, dtype)
                            : torch.module.attr("empty_strided")(shape, strides, "dtype"_a = dtype,
                                                                 "device"_a = device_of(place.gpu),
                                                                 "pin_memory"_a = place.is_pinned);
  form.data = address_of(tensor);
  return tensor;
}

int current_torch_gpu() {
  const nb::handle current = pytorch().current_gpu;
  return current ? nb::cast<int>(current()) : -1;
}

void mark_overwritten(nb::handle tensors) { pytorch().increment_version(tensors); }

OutputFactory NewTensors::factory() {
  return [this](const ArrayInfo& result, int gpu) {
    MutableDeviceView view;
    with_gil([&] { view = allocate(result, gpu); });
    return view;
  };
}

MutableDeviceView NewTensors::allocate(const ArrayInfo& result, int gpu) {
  HostView form{.dtype = result.dtype, .shape = result.shape};
  if (!like_.is_none() && nb::cast<Shape>(like_.attr("shape")) == result.shape) {
    const nb::object tensor = pytorch().module.attr("empty_like")(
        like_, "dtype"_a = torch_dtype(result.dtype), "device"_a = device_of(gpu));
    made_.append(tensor);
    form.data = address_of(tensor);
    form.strides = nb::cast<Strides>(tensor.attr("stride")());
    for (std::int64_t& stride : form.strides) {
      stride *= static_cast<std::int64_t>(size_of(result.dtype));
    }
  } else {
    made_.append(new_tensor(torch_dtype(result.dtype), form, {gpu}));
  }
  return {const_cast<void*>(form.data), form.dtype, std::move(form.shape), std::move(form.strides)};
}

}  // namespace gpuferry::python
