#include "tools/python/binding/streams.hpp"

#include "tools/python/binding/gil.hpp"

namespace gpuferry::python {
namespace {

constexpr std::uintptr_t legacy_stream = 1;

/// `owner` is None for a stream that may be destroyed, and True for one that never is.
std::shared_ptr<const void> owner_from(nb::handle owner) {
  if (owner.is_none()) {
    return nullptr;
  }
  if (owner.is(Py_True)) {
    return {std::shared_ptr<void>(), Py_True};
  }
  return hold(owner);
}

nb::handle streams_module() {
  // Set under the GIL. An initializer would hold a lock of its own while the import releases that.
  static constinit PyObject* module = nullptr;
  if (module == nullptr) {
    module = nb::module_::import_("gpuferry._arguments").release().ptr();
  }
  return module;
}

/// A library with a current stream for each thread and GPU. Every call asks it, so this is not in
/// Python. The GIL guards it.
struct Library {
  const char* module_name;  ///< As `gpuferry._arguments` has it.
  const char* function_name;
  PyObject* name = nullptr;
  PyObject* function = nullptr;

  /// Null until the program has imported the library, and in a build of PyTorch for the CPU.
  nb::handle current_stream() {
    if (function == nullptr) {
      name = name != nullptr ? name : nb::str(module_name).release().ptr();
      if (PyObject* module = PyDict_GetItem(PyImport_GetModuleDict(), name)) {
        function = nb::getattr(module, function_name, nb::handle()).release().ptr();
      }
    }
    return function;
  }

  [[nodiscard]] bool is_among(nb::handle producers) const {
    return PyObject_IsTrue(producers.ptr()) == 1 && PySequence_Contains(producers.ptr(), name) == 1;
  }
};

constinit Library torch_library{"torch._C", "_cuda_getCurrentRawStream"};
constinit Library cupy_library{"cupy.cuda.stream", "get_current_stream"};

}  // namespace

std::vector<LibraryStream> library_streams(nb::handle producers) {
  std::vector<LibraryStream> streams;
  if (PyObject_IsTrue(producers.ptr()) == 1) {
    for (const nb::handle producer : nb::tuple(producers)) {
      if (nb::isinstance<nb::int_>(producer)) {
        streams.push_back({stream_at(nb::cast<std::uintptr_t>(producer)), nullptr, true});
      }
    }
  }
  const nb::handle of_torch = torch_library.current_stream();
  const nb::handle of_cupy = cupy_library.current_stream();
  const int gpus = of_torch || of_cupy ? started_gpus() : 0;
  for (int gpu = 0; gpu < gpus; ++gpu) {
    const auto add = [&](const Library& library, nb::handle handle, const auto& find_owner) {
      const Stream stream = stream_at(nb::cast<std::uintptr_t>(handle));
      if (const bool owns = library.is_among(producers); owns || stream != nullptr) {
        streams.push_back(
            {stream, stream != nullptr ? owner_from(find_owner()) : nullptr, owns, gpu});
      }
    };
    if (of_torch) {
      add(torch_library, of_torch(gpu),
          [gpu] { return streams_module().attr("current_torch_owner")(gpu); });
    }
    if (of_cupy) {
      const nb::object current = of_cupy(gpu);
      static constinit PyObject* ptr = nullptr;
      ptr = ptr != nullptr ? ptr : PyUnicode_InternFromString("ptr");
      add(cupy_library, current.attr(ptr),
          [&] { return streams_module().attr("owner_of")(current); });
    }
  }
  return streams;
}

Stream current_torch_stream(int gpu) {
  const auto handle = nb::cast<std::uintptr_t>(torch_library.current_stream()(gpu));
  return stream_at(handle != 0 ? handle : legacy_stream);
}

std::vector<LibraryStream> streams_beside_torch(int gpu) {
  if (gpu == 0 && started_gpus() == 1 && !cupy_library.current_stream()) {
    return {};
  }
  std::ignore = torch_library.current_stream();  // It sets the name.
  return library_streams(nb::make_tuple(nb::handle(torch_library.name)));
}

std::function<std::vector<LibraryStream>()> live_library_streams(nb::handle call) {
  return [held = hold(call)] {
    std::vector<LibraryStream> streams;
    with_gil([&] { streams = library_streams(nb::handle(held.get())[2]); });
    return streams;
  };
}

void record_export(const DeviceArray& array, std::optional<std::uintptr_t> stream) {
  array.record_export();
  if (array.ordinal() < 0 || (stream && *stream <= legacy_stream)) {
    return;
  }
  bool is_current = false;
  for (const LibraryStream& current : library_streams(nb::tuple())) {
    if (stream ? current.stream == stream_at(*stream) : current.gpu == array.ordinal()) {
      array.record_export(current);
      is_current = true;
    }
  }
  if (stream && !is_current) {
    array.record_export({stream_at(*stream)});
  }
}

void record_stream(const DeviceArray& array, nb::handle stream) {
  const nb::handle streams = streams_module();
  const auto handle =
      stream.is_none() ? 0 : nb::cast<std::uintptr_t>(streams.attr("handle_of")(stream));
  const std::shared_ptr<const void> owner = owner_from(streams.attr("owner_of")(stream));
  if (handle <= legacy_stream) {
    array.record_stream({});
  } else if (owner) {
    array.record_stream(stream_at(handle), owner);
  } else {
    array.record_all_streams();
  }
}

}  // namespace gpuferry::python
