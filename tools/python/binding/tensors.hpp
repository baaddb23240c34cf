#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "gpuferry/operand.hpp"
#include "tools/python/binding/dlpack.hpp"

// Reads and allocates PyTorch's tensors through its Python objects, so with no link against it.
// All of it needs the GIL, except where it says otherwise.
namespace gpuferry::python {

namespace nb = nanobind;

/// Nothing unless the object is a **plain tensor**: a `Tensor` or `Parameter` whose memory holds
/// its values, with strides, in a known type, on the CPU or a GPU. PyTorch needs DLPack's C
/// exchange API.
[[nodiscard]] std::optional<ImportedTensor> read_plain_tensor(nb::handle object);

/// Where a new tensor goes.
struct TensorPlace {
  int gpu = -1;  ///< -1 for host memory.
  bool is_pinned = false;
  bool is_current_gpu = false;  ///< It is known to be, which spares asking.
};

/// Packed values are allocated as bytes.
[[nodiscard]] nb::handle torch_dtype(DType dtype);

/// A tensor from PyTorch's allocator, for its current stream, with the shape and strides of `form`.
/// `form.data` is set to its memory.
[[nodiscard]] nb::object new_tensor(nb::handle dtype, HostView& form, const TensorPlace& place);

[[nodiscard]] int current_torch_gpu();

/// Tells autograd that each of the tensors is changed in place.
void mark_overwritten(nb::handle tensors);

/// An output whose tensors are allocated once the call knows their types and shapes.
class NewTensors {
 public:
  /// A result that has the shape of the tensor `like` gets its memory format too. It may be None.
  NewTensors(Place to, nb::object like) : to_(to), like_(std::move(like)) {}

  [[nodiscard]] Place place() const noexcept { return to_; }
  /// It borrows this object, and takes the GIL itself.
  [[nodiscard]] OutputFactory factory();
  /// In the order of the factory's calls.
  [[nodiscard]] const nb::list& made() const noexcept { return made_; }

 private:
  MutableDeviceView allocate(const ArrayInfo& result, int gpu);

  Place to_;
  nb::object like_;
  nb::list made_;
};

}  // namespace gpuferry::python
