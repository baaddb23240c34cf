#include "tools/python/binding/numpy.hpp"

// NumPy's own interface, as the buffer protocol costs several times as much and has no bfloat16.
#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#include <fmt/format.h>
#include <numpy/arrayobject.h>

#include <array>
#include <string>

#include "engine/core/dtype_traits.hpp"
#include "tools/python/binding/gil.hpp"

namespace gpuferry::python {
namespace {

static_assert(std::is_same_v<npy_intp, Shape::value_type>);

PyArrayObject* fields_of(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

/// The element type of each of NumPy's built-in type numbers.
constexpr auto dtype_by_number = [] {
  std::array<std::optional<DType>, NPY_NTYPES_LEGACY> dtypes{};
  for (const detail::DTypeTraits& row : detail::dtype_table) {
    if (row.numpy_number >= 0) {
      dtypes.at(static_cast<std::size_t>(row.numpy_number)) = row.dtype;
    }
  }
  dtypes[NPY_LONGLONG] = DType::int64;
  dtypes[NPY_ULONGLONG] = DType::uint64;
  return dtypes;
}();

DType dtype_of_descriptor(PyArray_Descr* descriptor) {
  if (const auto number = static_cast<std::size_t>(descriptor->type_num);
      number < dtype_by_number.size()) {
    if (const std::optional<DType> dtype = dtype_by_number[number]) {
      return *dtype;
    }
  }
  const nb::handle type(reinterpret_cast<PyObject*>(descriptor->typeobj));
  const std::optional<DType> named =
      detail::find_dtype(&detail::DTypeTraits::name, nb::str(type.attr("__name__")).c_str());
  // ml_dtypes gives each of its 6- and 4-bit values a byte of its own.
  if (named && detail::shared_dtype(*named) == *named) {
    return *named;
  }
  const nb::str name(nb::handle(reinterpret_cast<PyObject*>(descriptor)));
  throw nb::type_error(fmt::format("the array's dtype is {}, and gpuferry takes bool, integers, "
                                   "floats of 8 to 64 bits and complex64. Convert it with astype.",
                                   name.c_str())
                           .c_str());
}

std::optional<nb::object> ml_dtype(DType dtype) {
  try {
    const nb::object type =
        nb::module_::import_("ml_dtypes").attr(std::string(name_of(dtype)).c_str());
    return nb::module_::import_("numpy").attr("dtype")(type);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ImportError)) {
      throw;
    }
    return std::nullopt;
  }
}

nb::object checked(PyObject* object) {
  if (object == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(object);
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) {
    throw nb::python_error();
  }
}

bool is_ndarray(nb::handle object) noexcept { return PyArray_Check(object.ptr()) != 0; }

bool is_exact_ndarray(nb::handle object) noexcept { return PyArray_CheckExact(object.ptr()); }

bool is_writable_ndarray(nb::handle array) noexcept {
  return PyArray_ISWRITEABLE(fields_of(array));
}

void describe_ndarray(nb::handle array, HostView& view) {
  PyArrayObject* fields = fields_of(array);
  const int dimensions = PyArray_NDIM(fields);
  view.data = PyArray_DATA(fields);
  view.dtype = dtype_of_descriptor(PyArray_DESCR(fields));
  view.byte_swapped = PyArray_ISBYTESWAPPED(fields);
  view.shape.assign(PyArray_DIMS(fields), PyArray_DIMS(fields) + dimensions);
  view.strides.clear();
  if (!PyArray_IS_C_CONTIGUOUS(fields)) {
    view.strides.assign(PyArray_STRIDES(fields), PyArray_STRIDES(fields) + dimensions);
  }
}

void prefetch_ndarray(nb::handle object) noexcept {
  if (is_exact_ndarray(object)) {
    __builtin_prefetch(PyArray_DIMS(fields_of(object)));
  }
}

std::optional<nb::object> numpy_dtype(DType dtype) {
  const int number = detail::traits_of(detail::shared_dtype(dtype)).numpy_number;
  if (number < 0) {
    return ml_dtype(dtype);
  }
  return checked(reinterpret_cast<PyObject*>(PyArray_DescrFromType(number)));
}

nb::object dtype_or_name(DType dtype) {
  const std::string_view name = name_of(dtype);
  return numpy_dtype(dtype).value_or(nb::str(name.data(), name.size()));
}

nb::object make_ndarray(void* data, DType dtype, const Shape& shape, nb::handle owner) {
  std::optional<nb::object> descriptor = numpy_dtype(dtype);
  if (!descriptor) {
    throw nb::type_error(
        fmt::format("NumPy has no {} of its own. Install ml_dtypes, or ask for dtype=\"float32\".",
                    name_of(dtype))
            .c_str());
  }
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr*>(descriptor->release().ptr()),
      static_cast<int>(shape.size()), shape.data(), nullptr, data, NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(fields_of(array), owner.inc_ref().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
}

nb::object to_python(HostArray array) {
  Shared<HostArray> shared(std::move(array));
  HostArray& owned = *shared;
  return make_ndarray(owned.data(), owned.dtype(), owned.shape(), owner_of(std::move(shared)));
}

nb::object copy_to_ndarray(const void* data, DType dtype, std::size_t size) {
  const Shape shape{static_cast<std::int64_t>(size)};
  return make_ndarray(const_cast<void*>(data), dtype, shape, nb::none()).attr("copy")();
}

}  // namespace gpuferry::python
