#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "gpuferry/array.hpp"

// What `gpuferry._arguments` knows of PyTorch's and CuPy's streams, in the engine's types. Each of
// these needs the GIL.
namespace gpuferry::python {

namespace nb = nanobind;

[[nodiscard]] inline Stream stream_at(std::uintptr_t handle) {
  return reinterpret_cast<CUstream_st*>(handle);
}

/// The calling thread's current streams, less the default ones that produced no operand, and the
/// streams that operands named. `producers` is a call's set of those.
[[nodiscard]] std::vector<LibraryStream> library_streams(nb::handle producers);

/// PyTorch's current stream on this GPU, as a call's `stream`.
[[nodiscard]] Stream current_torch_stream(int gpu);

/// `library_streams` for a call on tensors that names that stream. `gpu` is -1 if it names none.
[[nodiscard]] std::vector<LibraryStream> streams_beside_torch(int gpu);

/// For a loader: a function that looks again each time, on any thread, and takes the GIL for that.
/// It keeps `call`, a call's tuple, and with it the object of the call's stream.
[[nodiscard]] std::function<std::vector<LibraryStream>()> live_library_streams(nb::handle call);

/// Declares that a framework takes the array, on this stream or with none on a current one.
void record_export(const DeviceArray& array, std::optional<std::uintptr_t> stream);

/// `stream` is what a user may give as `stream=`.
void record_stream(const DeviceArray& array, nb::handle stream);

}  // namespace gpuferry::python
