#pragma once

#include <nanobind/nanobind.h>

namespace gpuferry::python {

namespace nb = nanobind;

struct PyEngine;

void bind_device_array(nb::module_& module);
void bind_arrow(nb::module_& module);
void bind_files(nb::module_& module);
void bind_task(nb::module_& module);
void bind_stats(nb::module_& module);
void bind_frames(nb::module_& module);
void bind_batcher(nb::module_& module);

[[nodiscard]] nb::class_<PyEngine> bind_engine(nb::module_& module);
void bind_transfers(nb::class_<PyEngine>& engine);
void bind_tensor_calls(nb::module_& module, nb::class_<PyEngine>& engine);
void bind_map_chunks(nb::class_<PyEngine>& engine);
void bind_prefetch(nb::module_& module, nb::class_<PyEngine>& engine);
void bind_checkpoint(nb::module_& module, nb::class_<PyEngine>& engine);
void bind_scaler(nb::module_& module, nb::class_<PyEngine>& engine);
void bind_parts(nb::module_& module, nb::class_<PyEngine>& engine);
void bind_batches(nb::module_& module, nb::class_<PyEngine>& engine);
void bind_packed(nb::module_& module, nb::class_<PyEngine>& engine);
void bind_memory(nb::module_& module, nb::class_<PyEngine>& engine);
void bind_mirror(nb::module_& module, nb::class_<PyEngine>& engine);
void bind_diagnostics(nb::module_& module, nb::class_<PyEngine>& engine);

}  // namespace gpuferry::python
