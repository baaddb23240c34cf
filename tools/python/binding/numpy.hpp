#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "gpuferry/array.hpp"

namespace gpuferry::python {

namespace nb = nanobind;

/// Needed once, before anything else here.
void import_numpy();

[[nodiscard]] bool is_ndarray(nb::handle object) noexcept;
[[nodiscard]] bool is_exact_ndarray(nb::handle object) noexcept;
[[nodiscard]] bool is_writable_ndarray(nb::handle array) noexcept;

/// Overwrites `view`, in the memory that it has. Throws a TypeError for elements that the engine
/// has no type for.
void describe_ndarray(nb::handle array, HostView& view);

/// Starts loading the part of an array's description that lies outside its object. Does nothing for
/// another object.
void prefetch_ndarray(nb::handle object) noexcept;

/// Nothing for bfloat16 and the 8-bit floats, unless ml_dtypes is installed. Packed values are
/// bytes.
[[nodiscard]] std::optional<nb::object> numpy_dtype(DType dtype);

/// The same, or else the type's name.
[[nodiscard]] nb::object dtype_or_name(DType dtype);

/// An array over dense rows, which keeps `owner` alive.
[[nodiscard]] nb::object make_ndarray(void* data, DType dtype, const Shape& shape,
                                      nb::handle owner);

/// An array that owns the elements, which are not copied.
[[nodiscard]] nb::object to_python(HostArray array);

/// A new array of one dimension, with a copy of the elements.
[[nodiscard]] nb::object copy_to_ndarray(const void* data, DType dtype, std::size_t size);

}  // namespace gpuferry::python
