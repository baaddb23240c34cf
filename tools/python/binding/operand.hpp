#pragma once

#include <nanobind/nanobind.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "gpuferry/files.hpp"
#include "gpuferry/operand.hpp"
#include "gpuferry/packed.hpp"
#include "tools/python/binding/gil.hpp"
#include "tools/python/binding/tensors.hpp"

namespace gpuferry::python {

/// What `gf.open` returns.
using PySource = Shared<Source>;

/// What `gf.pack` returns.
using PyPacked = Shared<Packed>;

/// The same elements as another kind of view.
template <class To>
[[nodiscard]] To recast(HostView view) {
  return {const_cast<void*>(view.data), view.dtype, std::move(view.shape), std::move(view.strides),
          view.byte_swapped};
}

/// Whether an operand is a PyTorch tensor itself.
[[nodiscard]] bool is_tensor(nb::handle operand);

/// `name` is bytes.
[[nodiscard]] std::filesystem::path path_of(nb::handle name);
[[nodiscard]] Paths paths_of(const nb::list& names);

/// A call's input or output, in one of the forms that `gpuferry._operands` gives: a DeviceArray, a
/// NumPy array, a PyTorch tensor, a DLPack capsule, the fields of a CUDA array interface, a Source
/// or Packed to read, NewTensors, or as bytes a path to write. It borrows that object. Only making
/// it needs the GIL.
class Operand {
 public:
  explicit Operand(nb::handle object);

  [[nodiscard]] bool on_gpu() const noexcept { return on_gpu_; }
  [[nodiscard]] bool on_device() const noexcept {
    return on_gpu_ || array_ != nullptr || (new_ != nullptr && new_->place() == Place::device);
  }
  [[nodiscard]] bool is_array() const noexcept {
    return !source_ && packed_ == nullptr && !path_ && new_ == nullptr;
  }
  [[nodiscard]] bool is_writable() const noexcept { return writable_; }

  /// A table's type and length are known only to the job that reads it.
  [[nodiscard]] bool is_table() const noexcept;

  [[nodiscard]] Input input() const;
  [[nodiscard]] ArrayInfo info() const;
  [[nodiscard]] bool can_be_read_twice() const;

  /// For a job that reads `in`. Throws if it is read-only.
  [[nodiscard]] Output output(const Operand& in) const;

  /// The elements, in whichever memory they are. Only of an array.
  [[nodiscard]] const HostView& view() const noexcept { return view_; }

  /// Throws unless it is an array in host memory.
  [[nodiscard]] const HostView& host_view() const;
  [[nodiscard]] MutableHostView mutable_host_view() const;

 private:
  HostView view_;
  bool on_gpu_ = false;
  bool writable_ = true;
  DeviceArray* array_ = nullptr;
  const Packed* packed_ = nullptr;
  NewTensors* new_ = nullptr;
  std::optional<std::filesystem::path> path_;
  std::shared_ptr<Source> source_;  ///< Never the last owner, as the object is one.
};

/// Views of many host arrays, and what keeps their memory alive.
struct HostViews {
  /// `convert` turns any item that is not a plain NumPy array into an operand.
  HostViews(nb::handle arrays, nb::handle convert);
  HostViews(const HostViews&) = delete;
  HostViews& operator=(const HostViews&) = delete;
  ~HostViews();

  nb::tuple originals;
  nb::list converted;
  std::vector<HostView> views;
};

}  // namespace gpuferry::python
