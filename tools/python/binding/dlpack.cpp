#include "tools/python/binding/dlpack.hpp"

#include <dlpack/dlpack.h>
#include <fmt/format.h>

#include "engine/core/dtype_traits.hpp"
#include "tools/python/binding/gil.hpp"

namespace gpuferry::python {
namespace {

template <class Managed>
constexpr const char* capsule_name =
    std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";

/// Null unless the capsule holds such a tensor, not yet consumed.
template <class Managed>
Managed* held_by(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, capsule_name<Managed>) == 0) {
    return nullptr;
  }
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, capsule_name<Managed>));
}

DLDataType to_dlpack(DType dtype) {
  return {.code = detail::traits_of(detail::shared_dtype(dtype)).dlpack_code,
          .bits = static_cast<std::uint8_t>(8 * size_of(dtype)),
          .lanes = 1};
}

DType from_dlpack(DLDataType type) {
  for (const detail::DTypeTraits& row : detail::dtype_table) {
    // Packed values count where they fill a byte, as in PyTorch's float4_e2m1fn_x2.
    const std::size_t bits = 8 * size_of(row.dtype);
    if (row.dlpack_code == type.code && std::cmp_equal(type.bits * type.lanes, bits) &&
        (row.packed_bits != 0 ? type.bits == row.packed_bits : type.lanes == 1)) {
      return row.dtype;
    }
  }
  throw nb::type_error(
      fmt::format("the array's elements are {} of {} bits, and gpuferry takes bool, integers, "
                  "floats of 8 to 64 bits and complex64. Convert it first.",
                  type.code == kDLComplex ? "complex numbers" : "values", type.bits * type.lanes)
          .c_str());
}

/// A view with no strides costs the engine less to copy and to check.
bool has_row_strides(const DLTensor& tensor) {
  std::int64_t dense = 1;
  for (int axis = tensor.ndim - 1; tensor.strides != nullptr && axis >= 0; --axis) {
    if (tensor.strides[axis] != dense ||
        __builtin_mul_overflow(dense, tensor.shape[axis], &dense)) {
      return false;
    }
  }
  return true;
}

ImportedTensor read_tensor(const DLTensor& tensor, bool writable) {
  const DLDeviceType device = tensor.device.device_type;
  const bool on_gpu = device == kDLCUDA || device == kDLCUDAManaged;
  if (!on_gpu && device != kDLCPU && device != kDLCUDAHost) {
    throw nb::value_error("the array is neither in host memory nor on a CUDA GPU.");
  }
  HostView view{.data = static_cast<const std::byte*>(tensor.data) + tensor.byte_offset,
                .dtype = from_dlpack(tensor.dtype),
                .shape = Shape(tensor.shape, tensor.shape + tensor.ndim)};
  if (!has_row_strides(tensor)) {
    view.strides.assign(tensor.strides, tensor.strides + tensor.ndim);
    for (std::int64_t& stride : view.strides) {
      stride *= static_cast<std::int64_t>(size_of(view.dtype));
    }
  }
  return {std::move(view), on_gpu ? tensor.device.device_id : -1, writable};
}

template <class Managed>
struct Export {
  Export(std::shared_ptr<DeviceArray> shared, [[maybe_unused]] bool copied)
      : array(std::move(shared)),
        shape(array->shape()),
        strides(dense_strides(shape, DType::uint8, array->layout())) {
    const auto [device_type, device_number] = dlpack_device(*array);
    managed.dl_tensor = {.data = array->size() == 0 ? nullptr : array->data(),
                         .device = {static_cast<DLDeviceType>(device_type), device_number},
                         .ndim = static_cast<std::int32_t>(shape.size()),
                         .dtype = to_dlpack(array->dtype()),
                         .shape = shape.data(),
                         .strides = strides.data(),
                         .byte_offset = 0};
    managed.manager_ctx = this;
    managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->manager_ctx); };
    if constexpr (std::is_same_v<Managed, DLManagedTensorVersioned>) {
      managed.version = {.major = 1, .minor = 0};
      managed.flags = copied ? DLPACK_FLAG_BITMASK_IS_COPIED : 0;
    }
  }

  Shared<DeviceArray> array;
  Shape shape;
  Strides strides;  ///< In elements.
  Managed managed;
};

template <class Managed>
nb::object make_capsule(std::shared_ptr<DeviceArray> array, bool copied) {
  auto owned = std::make_unique<Export<Managed>>(std::move(array), copied);

  PyObject* capsule = PyCapsule_New(&owned->managed, capsule_name<Managed>, [](PyObject* self) {
    if (auto* unconsumed = held_by<Managed>(self)) {
      unconsumed->deleter(unconsumed);
    }
  });
  if (capsule == nullptr) {
    throw nb::python_error();
  }
  std::ignore = owned.release();
  return nb::steal(capsule);
}

/// Null if the class has none that this version of DLPack can use. The GIL guards the last answer.
const DLPackExchangeAPI* exchange_api_of(nb::handle type) {
  static constinit PyObject* last_type = nullptr;
  static constinit const DLPackExchangeAPI* last_api = nullptr;
  if (type.ptr() != last_type) {
    constexpr const char* name = "dlpack_exchange_api";
    const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
    if (PyCapsule_IsValid(capsule.ptr(), name) == 0) {
      return nullptr;
    }
    last_api = static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), name));
    Py_XDECREF(std::exchange(last_type, type.inc_ref().ptr()));
  }
  const bool is_usable = last_api->header.version.major == DLPACK_MAJOR_VERSION &&
                         last_api->dltensor_from_py_object_no_sync != nullptr;
  return is_usable ? last_api : nullptr;
}

}  // namespace

bool has_exchange_api(nb::handle type) { return exchange_api_of(type) != nullptr; }

std::optional<ImportedTensor> try_exchange_api(nb::handle object) {
  try {
    return has_exchange_api(object.type()) ? std::optional(import_dlpack(object)) : std::nullopt;
  } catch (const nb::python_error&) {
    return std::nullopt;
  } catch (const nb::builtin_exception&) {
    return std::nullopt;
  }
}

ImportedTensor import_dlpack(nb::handle object) {
  if (const DLPackExchangeAPI* api =
          PyCapsule_CheckExact(object.ptr()) ? nullptr : exchange_api_of(object.type())) {
    DLTensor tensor;
    if (api->dltensor_from_py_object_no_sync(object.ptr(), &tensor) != 0) {
      throw nb::python_error();
    }
    return read_tensor(tensor, true);
  }
  const nb::handle capsule = object;
  if (const auto* legacy = held_by<DLManagedTensor>(capsule.ptr())) {
    return read_tensor(legacy->dl_tensor, true);
  }
  const auto* versioned = held_by<DLManagedTensorVersioned>(capsule.ptr());
  if (versioned == nullptr || versioned->version.major != 1) {
    throw nb::type_error("__dlpack__ did not return a fresh capsule of DLPack 0 or 1.");
  }
  constexpr auto not_for_writing = DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED;
  return read_tensor(versioned->dl_tensor, (versioned->flags & not_for_writing) == 0);
}

nb::object export_dlpack(std::shared_ptr<DeviceArray> array, ExportForm form) {
  return form.versioned ? make_capsule<DLManagedTensorVersioned>(std::move(array), form.copied)
                        : make_capsule<DLManagedTensor>(std::move(array), form.copied);
}

nb::object marked_as_copied(nb::object capsule) {
  if (auto* versioned = held_by<DLManagedTensorVersioned>(capsule.ptr())) {
    versioned->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
  }
  return capsule;
}

DlpackDevice dlpack_device(const DeviceArray& array) {
  return array.ordinal() < 0 ? dlpack_cpu : DlpackDevice{kDLCUDA, array.ordinal()};
}

}  // namespace gpuferry::python
