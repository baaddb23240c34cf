#include "tools/python/binding/operand.hpp"

#include <nanobind/stl/vector.h>

#include <algorithm>

#include "tools/python/binding/call.hpp"
#include "tools/python/binding/device_array.hpp"
#include "tools/python/binding/dlpack.hpp"
#include "tools/python/binding/numpy.hpp"
#include "tools/python/binding/parquet.hpp"

namespace gpuferry::python {
namespace {

/// The views of the last call, kept for their memory: allocating the shapes of many small arrays
/// takes about as long as sending them. The GIL guards it.
std::vector<HostView> spare_views;
constexpr std::size_t max_spare_views = 1 << 16;

}  // namespace

// Only tensors come as objects of a class with that API, which is slow to find missing.
bool is_tensor(nb::handle operand) {
  return !is_ndarray(operand) && !nb::isinstance<nb::tuple>(operand) &&
         !PyCapsule_CheckExact(operand.ptr()) && !nb::type_check(operand.type()) &&
         has_exchange_api(operand.type());
}

std::filesystem::path path_of(nb::handle name) {
  const auto bytes = nb::cast<nb::bytes>(name);
  return std::string(bytes.c_str(), bytes.size());
}

Paths paths_of(const nb::list& names) {
  std::vector<std::filesystem::path> paths;
  for (const nb::handle name : names) {
    paths.push_back(path_of(name));
  }
  return paths;
}

Operand::Operand(nb::handle object) {
  if (is_ndarray(object)) {
    describe_ndarray(object, view_);
    writable_ = is_writable_ndarray(object);
  } else if (PyCapsule_CheckExact(object.ptr()) || is_tensor(object)) {
    ImportedTensor tensor = import_dlpack(object);
    view_ = std::move(tensor.view);
    on_gpu_ = tensor.gpu >= 0;
    writable_ = tensor.writable;
  } else if (nb::isinstance<NewTensors>(object)) {
    new_ = &nb::cast<NewTensors&>(object);
  } else if (nb::isinstance<PyDeviceArray>(object)) {
    array_ = &*nb::cast<const PyDeviceArray&>(object);
    view_ = {array_->data(), array_->dtype(), array_->shape()};
    on_gpu_ = array_->ordinal() >= 0;
  } else if (nb::isinstance<PySource>(object)) {
    source_ = nb::cast<const PySource&>(object).pointer();
  } else if (nb::isinstance<PyPacked>(object)) {
    packed_ = &*nb::cast<const PyPacked&>(object);
  } else if (nb::isinstance<nb::bytes>(object)) {
    path_ = path_of(object);
  } else if (nb::isinstance<nb::tuple>(object)) {
    view_ = {.data = reinterpret_cast<const void*>(nb::cast<std::uintptr_t>(object[0])),
             .dtype = parse_dtype(nb::cast<std::string>(object[1])),
             .shape = nb::cast<Shape>(object[2]),
             .strides = nb::cast<Strides>(object[3])};
    on_gpu_ = true;
    writable_ = nb::cast<bool>(object[4]);
  } else {
    throw nb::type_error("__dlpack__ did not return a fresh capsule of DLPack 0 or 1.");
  }
}

bool Operand::is_table() const noexcept {
  return source_ && dynamic_cast<const IndexedSource*>(source_.get()) == nullptr &&
         dynamic_cast<const SerialSource*>(source_.get()) == nullptr;
}

Input Operand::input() const {
  if (source_) {
    return source_;
  }
  if (packed_ != nullptr) {
    return *packed_;
  }
  if (array_ != nullptr) {
    return *array_;
  }
  return on_gpu_ ? Input(recast<DeviceView>(view_)) : Input(view_);
}

ArrayInfo Operand::info() const {
  if (packed_ != nullptr) {
    return packed_->info();
  }
  return source_ ? source_->info() : ArrayInfo{view_.dtype, view_.shape};
}

bool Operand::can_be_read_twice() const { return !source_ || source_->can_be_read_twice(); }

Output Operand::output(const Operand& in) const {
  if (!writable_) {
    throw Error(ErrorKind::argument, "out is read-only. Give an array that can be written.");
  }
  if (new_ != nullptr) {
    return Output(new_->factory(), new_->place());
  }
  if (path_) {
    return create(*path_, {.like = in.source_.get(), .parquet = pyarrow_backend()});
  }
  if (array_ != nullptr) {
    return *array_;
  }
  return on_gpu_ ? Output(recast<MutableDeviceView>(view_))
                 : Output(recast<MutableHostView>(view_));
}

const HostView& Operand::host_view() const {
  if (on_gpu_ || !is_array()) {
    throw Error(ErrorKind::argument,
                std::string("this call takes arrays in host memory, and was given ") +
                    (on_gpu_ ? "one on a GPU." : "a file, a table or packed data."));
  }
  return view_;
}

MutableHostView Operand::mutable_host_view() const { return recast<MutableHostView>(host_view()); }

HostViews::HostViews(nb::handle arrays, nb::handle convert)
    : originals(arrays), views(std::exchange(spare_views, {})) {
  views.resize(originals.size());
  const auto item = [this, last = std::ssize(views) - 1](Py_ssize_t index) {
    return PyTuple_GetItem(originals.ptr(), std::min(index, last));
  };
  Py_ssize_t index = 0;
  for (HostView& view : views) {
    // Cache misses would take most of the time. An array's object spans two lines.
    __builtin_prefetch(reinterpret_cast<const char*>(item(index + 16)) + 64);
    prefetch_ndarray(item(index + 8));
    const nb::handle array = item(index++);
    if (is_exact_ndarray(array)) {
      describe_ndarray(array, view);
    } else {
      const nb::object operand = convert(array);
      converted.append(operand);
      view = Operand(operand).host_view();
    }
  }
}

HostViews::~HostViews() {
  if (views.capacity() > spare_views.capacity() && views.capacity() <= max_spare_views) {
    spare_views = std::move(views);
  }
}

}  // namespace gpuferry::python
