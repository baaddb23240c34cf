#include "tools/python/binding/module.hpp"

#include "engine/core/dtype_traits.hpp"
#include "tools/python/binding/call.hpp"
#include "tools/python/binding/numpy.hpp"

namespace gpuferry::python {
namespace {

PyObject* exception_type(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::argument:
    case ErrorKind::data:
      return PyExc_ValueError;
    case ErrorKind::io:
      return PyExc_OSError;
    case ErrorKind::memory:
      return PyExc_MemoryError;
    default:
      return PyExc_RuntimeError;
  }
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    nb::object arguments = to_text(printable(error.message().text(Caller::python)));
    if (error.kind() == ErrorKind::io && error.system_code() != 0) {
      // Given the number, OSError becomes FileNotFoundError or the like.
      arguments = nb::make_tuple(error.system_code(), arguments);
    }
    PyErr_SetObject(exception_type(error.kind()), arguments.ptr());
  }
}

void bind(nb::module_& module) {
  // Arrays that a framework or a daemon thread still holds at exit are no fault.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  import_numpy();
  module.attr("version") = version();
  nb::list dtype_names;
  for (const detail::DTypeTraits& row : detail::dtype_table) {
    dtype_names.append(row.name);
  }
  module.attr("dtype_names") = nb::tuple(dtype_names);
  bind_device_array(module);
  bind_arrow(module);
  bind_stats(module);
  nb::class_<PyEngine> engine = bind_engine(module);
  bind_task(module);
  bind_transfers(engine);
  bind_map_chunks(engine);
  bind_prefetch(module, engine);
  bind_files(module);
  bind_checkpoint(module, engine);
  bind_scaler(module, engine);
  bind_tensor_calls(module, engine);
  bind_parts(module, engine);
  bind_frames(module);
  bind_batcher(module);
  bind_batches(module, engine);
  bind_packed(module, engine);
  bind_memory(module, engine);
  bind_mirror(module, engine);
  bind_diagnostics(module, engine);
}

}  // namespace
}  // namespace gpuferry::python

NB_MODULE(_core, module) { gpuferry::python::bind(module); }
